-- All that the streams show, as lines that start with a stream's name.
--
-- Left out is what two equal runs need not share: the time of a step, and the numbers
-- that order one window's records among those of other windows.
CREATE FUNCTION pg_temp.lines_of(name text, changes text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$SELECT 'row '::text || to_jsonb(r) FROM %I r ORDER BY 1$q$, name);

    IF to_regclass(name || '_late') IS NOT NULL THEN
        RETURN QUERY EXECUTE format($q$
            SELECT 'late '::text || jsonb_build_array(operation, event_time, reason, data, old_data) FROM %I ORDER BY 1$q$, name || '_late');
        RETURN QUERY EXECUTE format($q$SELECT 'repeated late_id ' || late_id FROM %I GROUP BY late_id HAVING count(*) > 1$q$, name || '_late');
    END IF;

    IF changes IS NOT NULL THEN
        RETURN QUERY EXECUTE format($q$
            SELECT 'feed '::text || (change - 'emission_id' - 'emission_time') FROM %I c, to_jsonb(c) change
            ORDER BY change->'shop', change->'level', change->'window_start', change->'window_end', emission_id$q$, name || '_changes');
        RETURN QUERY EXECUTE format($q$SELECT 'repeated emission_id ' || emission_id FROM %I GROUP BY emission_id HAVING count(*) > 1$q$, name || '_changes');
    END IF;
END $$;

-- On processing time the clock is the server's.
SELECT name, line
FROM windowing.streams, LATERAL (
    SELECT 0, 'options '::text || jsonb_build_array(source, grace, on_late, late_deletes, idle, emit, early, close_when, changes,
                                              since, retention, min_interval, paused)
    UNION ALL
    SELECT 1, 'status '::text || jsonb_build_array(state, last_error, pending_rows, rows_late, rows_in,
                                             CASE WHEN name NOT LIKE 'arrived%' THEN clock END)
    UNION ALL
    SELECT 1 + number, line FROM pg_temp.lines_of(name, changes) WITH ORDINALITY l (line, number)) l (number, line)
ORDER BY name, number;
