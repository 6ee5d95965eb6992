-- Make a change, and show what explain() says of that kind of change beside whether rows_reread then rose.
CREATE FUNCTION try_change(name regclass, event text, change text, OUT said text, OUT reread boolean) LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    PERFORM windowing.refresh(name);
    SELECT string_agg(DISTINCT split_part(line, ': ', 2), '; '), min(rows_reread) INTO said, before
    FROM windowing.streams s, windowing.explain(s.query, on_late => s.on_late, lookups => s.lookups) line
    WHERE s.stream = try_change.name AND line LIKE '% on ' || event || ':%';
    EXECUTE change;
    PERFORM windowing.refresh(name);
    reread := rows_reread > before FROM windowing.streams s WHERE s.stream = try_change.name;
END $$;
