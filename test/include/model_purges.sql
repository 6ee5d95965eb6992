-- The part of the model that recomputes windows from the source, unless that would lose purged rows.  model.sql includes it.

-- What a stream knows of rows that have gone unseen.  "lost" is for all keys, and so is a partition that is away.
CREATE TABLE model_marks (mark text, key int, times int4range, is_new boolean DEFAULT true);
CREATE TABLE model_away (partition text, times int4range);

-- Notes for the current step.
CREATE TABLE model_returning (times int4range);                         -- partitions that have been attached again
CREATE TABLE model_behind (key int, window_start int, window_end int);  -- windows that could not take their revisions
CREATE TABLE model_refused (number int, is_old boolean);                -- images that a window has refused
CREATE TABLE model_were_late (number int);                              -- changes to count in rows_late

-- The last step's records for whole partitions.  Their rows were either "queued" or "returning".
CREATE TABLE model_bulk_late (cause text, reason text, PRIMARY KEY (cause, reason));

CREATE FUNCTION is_marked(marks text[], of_key int, start int, stop int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM model_marks WHERE mark = ANY (marks) AND times && int4range(start, stop)
                                             AND (mark = 'lost' OR key IS NOT DISTINCT FROM of_key))
        OR ('lost' = ANY (marks) AND EXISTS (SELECT FROM model_away WHERE times && int4range(start, stop)));
END $$;

CREATE FUNCTION is_returning(start int, stop int) RETURNS boolean STABLE
    RETURN EXISTS (SELECT FROM model_returning WHERE times && int4range(start, stop));

-- The times that have the same windows as one.
CREATE FUNCTION pane_of(kind text, micros int) RETURNS int4range IMMUTABLE RETURN (
    SELECT int4range(micros / width * width, micros / width * width + width)
    FROM (SELECT CASE kind WHEN 'tumble' THEN 10 WHEN 'hop' THEN 2 WHEN 'cumulate' THEN 4 ELSE 1 END) widths (width));

-- The times of the rows that make a window what it is.
CREATE FUNCTION extent(kind text, start int, stop int) RETURNS int4range IMMUTABLE RETURN CASE kind
    WHEN 'session' THEN int4range(start, stop - 4) WHEN 'sliding' THEN int4range(start - 1, stop + 1) ELSE int4range(start, stop) END;

CREATE FUNCTION is_marked(marks text[], of_key int, times int4range) RETURNS boolean STABLE
    RETURN is_marked(marks, of_key, lower(times), upper(times));

CREATE FUNCTION source_list(of_key int, times int4range) RETURNS int[] STABLE
    RETURN ARRAY(SELECT value FROM source WHERE key IS NOT DISTINCT FROM of_key AND times @> micros ORDER BY value);

--
-- Open windows
--

-- A partition that comes back is late for its final windows as one event, or repairs them.
CREATE PROCEDURE judge_returning(options settings) LANGUAGE plpgsql AS $$
BEGIN
    IF options.on_late = 'repair' THEN
        INSERT INTO model_repairs
        SELECT NULL, false, key, micros
        FROM model_returning, generate_series(lower(times), upper(times) - 1) micros, unnest('{0,1,2,NULL}'::int[]) key
        WHERE micros < greatest(greatest_horizon(), (SELECT max(window_end) FROM model_closed));
    ELSE
        INSERT INTO model_bulk_late
        SELECT 'returning', 'late' FROM model_returning JOIN source ON times @> micros
        WHERE lateness(source) IS NOT NULL ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Leave a window as it is.  Its revisions are refused if it could not take them.
CREATE PROCEDURE refuse(w model_windows, kind text, by_partition boolean) LANGUAGE plpgsql AS $$
BEGIN
    WITH refused AS (
        SELECT image FROM model_revisions NATURAL JOIN (SELECT key AS of_key, window_start, window_end FROM model_behind) behind
        WHERE key IS NOT DISTINCT FROM of_key
            AND (key, window_start, window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end)),
    noted AS (INSERT INTO model_refused SELECT (image).number, (image).is_old FROM refused)
    INSERT INTO model_marks
    SELECT 'uncounted', w.key, int4range((image).event.micros, (image).event.micros + 1) FROM refused WHERE NOT (image).is_old;

    IF by_partition THEN
        INSERT INTO model_bulk_late VALUES ('returning', 'purged') ON CONFLICT DO NOTHING;
        INSERT INTO model_marks
        SELECT 'uncounted', w.key, extent(kind, w.window_start, w.window_end) * range_merge(range_agg(times)) FROM model_returning;
    END IF;
    UPDATE model_windows SET has_refused = true
    WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end);
END $$;

CREATE FUNCTION is_behind(w model_windows) RETURNS boolean STABLE RETURN EXISTS (
    SELECT FROM model_behind WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end));

-- A window on a grid counts its rows in the source.  When a partition has come back, the marks decide.
CREATE PROCEDURE recompute_grid(kind text) LANGUAGE plpgsql AS $$
DECLARE
    w model_windows;
    found_list int[];
    by_partition boolean;
BEGIN
    INSERT INTO model_windows
    SELECT DISTINCT key, window_start, window_end, '{}'::int[], false, 0 FROM source, grid_windows(kind, micros)
    WHERE EXISTS (TABLE model_returning) AND is_returning(window_start, window_end) AND NOT is_final(key, window_start, window_end)
        AND (key, window_start, window_end)::text NOT IN (SELECT (key, window_start, window_end)::text FROM model_windows);

    FOR w IN SELECT * FROM model_windows WHERE NOT is_final LOOP
        by_partition := is_returning(w.window_start, w.window_end);
        CONTINUE WHEN NOT (by_partition OR is_behind(w));
        found_list := source_list(w.key, int4range(w.window_start, w.window_end));
        IF (w.list <> '{}' OR w.rows_due <> 0) AND (CASE
            WHEN by_partition THEN is_marked('{lost}', w.key, w.window_start, w.window_end)
                OR cardinality(found_list) < w.rows_due
            ELSE w.has_refused OR cardinality(found_list) < w.rows_due END)
        THEN
            CALL refuse(w, kind, by_partition);
        ELSE
            UPDATE model_windows SET list = found_list, rows_due = cardinality(found_list), has_refused = false
            WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end);
        END IF;
    END LOOP;
END $$;

-- Sessions go by the marks.  When a partition has come back all are recomputed, and those that are linked stay together.
CREATE PROCEDURE recompute_sessions() LANGUAGE plpgsql AS $$
DECLARE
    by_partition boolean := EXISTS (TABLE model_returning);
    old model_windows[] := ARRAY(SELECT w FROM model_windows w WHERE NOT is_final AND (by_partition OR is_behind(w)));
    new model_windows[] := ARRAY(
        SELECT (key, window_start, window_end, list, false, NULL, false)::model_windows FROM windows_of('session', ARRAY(
            SELECT source FROM source
            WHERE (by_partition AND micros >= horizon_of(source.key)) OR EXISTS (
                SELECT FROM unnest(old) o
                WHERE o.key IS NOT DISTINCT FROM source.key AND extent('session', window_start, window_end) @> micros))));
    run record;
    w model_windows;
BEGIN
    FOR run IN SELECT key, unnest(range_agg(numrange(window_start, window_end, '[]'))) AS span FROM unnest(old || new) GROUP BY key LOOP
        IF EXISTS (SELECT FROM unnest(old) WHERE key IS NOT DISTINCT FROM run.key AND run.span @> window_start::numeric
                                             AND (list <> '{}' OR rows_due <> 0) AND is_marked('{lost}', key, extent('session', window_start, window_end))) THEN
            FOR w IN SELECT * FROM unnest(old) WHERE key IS NOT DISTINCT FROM run.key AND run.span @> window_start::numeric LOOP
                CALL refuse(w, 'session', by_partition);
            END LOOP;
            INSERT INTO model_marks
            SELECT 'uncounted', key, extent('session', window_start, window_end) * (SELECT range_merge(range_agg(times)) FROM model_returning)
            FROM unnest(new) WHERE by_partition AND key IS NOT DISTINCT FROM run.key AND run.span @> window_start::numeric;
        ELSE
            DELETE FROM model_windows WHERE NOT is_final AND key IS NOT DISTINCT FROM run.key AND run.span @> window_start::numeric;
            INSERT INTO model_windows SELECT * FROM unnest(new) WHERE key IS NOT DISTINCT FROM run.key AND run.span @> window_start::numeric;
        END IF;
    END LOOP;
END $$;

CREATE PROCEDURE recompute_open_windows(kind text) LANGUAGE plpgsql AS $$
BEGIN
    CASE kind
        WHEN 'session' THEN CALL recompute_sessions();
        WHEN 'sliding' THEN NULL;
        ELSE CALL recompute_grid(kind);
    END CASE;
END $$;

--
-- Final windows
--

-- The runs of sessions, old or new, and of late rows.  One with a purged row in it, or within a gap of it, stays as it is.
CREATE FUNCTION linked_sessions(computed model_windows[]) RETURNS TABLE (key int, span numrange, is_refused boolean) STABLE BEGIN ATOMIC
    SELECT key, span, is_marked('{lost,deleted}', key, lower(span)::int - 6, upper(span)::int + 2)
    FROM (SELECT key, unnest(range_agg(span)) AS span
          FROM (SELECT key, numrange(window_start, window_end, '[]') FROM unnest(computed || ARRAY(SELECT w FROM model_windows w))
                UNION ALL SELECT key, lone_session(micros) FROM model_repairs WHERE number IS NOT NULL) spans (key, span)
          GROUP BY key) runs;
END;

-- The windows that the rows in model_repairs touch, as they are or would be, and whether each may have purged rows.
CREATE FUNCTION touched_windows(options settings, computed model_windows[])
RETURNS TABLE (key int, window_start int, window_end int, is_refused boolean) STABLE BEGIN ATOMIC
    WITH known AS (
        SELECT key, window_start, window_end, bool_or(is_stored) AS is_stored
        FROM (SELECT key, window_start, window_end, false FROM unnest(computed)
              UNION ALL SELECT key, window_start, window_end, true FROM model_windows
              UNION ALL SELECT key, window_start, window_end, true FROM model_closed WHERE window_end > horizon_of(key))
            windows (key, window_start, window_end, is_stored)
        GROUP BY 1, 2, 3),

    -- A session is touched through any run of sessions, old or new, that leads to the row.
    runs AS (
        SELECT key, unnest(range_agg(span)) AS span
        FROM (SELECT key, numrange(window_start, window_end, '[]') FROM known
              UNION ALL SELECT key, lone_session(micros) FROM model_repairs) spans (key, span)
        WHERE options.kind = 'session' GROUP BY key),
    linked AS (SELECT * FROM linked_sessions(computed) WHERE options.kind = 'session')

    SELECT key, window_start, window_end, CASE options.kind
        WHEN 'session' THEN (
            SELECT is_refused FROM linked
            WHERE linked.key IS NOT DISTINCT FROM known.key AND span @> window_start::numeric)
        ELSE is_marked('{lost,deleted}', key, extent(options.kind, window_start, window_end))
            AND (is_stored OR options.kind = 'sliding' OR options.having_clause IS NOT NULL) END
    FROM known
    WHERE (options.kind = 'session' OR has_passed(options.kind, old_horizon_of(key), window_end)
           OR (options.close_when IS NOT NULL AND is_final(key, window_start, window_end)))
        AND EXISTS (
            SELECT FROM model_repairs late WHERE late.key IS NOT DISTINCT FROM known.key AND CASE options.kind
                WHEN 'session' THEN EXISTS (
                    SELECT FROM runs WHERE runs.key IS NOT DISTINCT FROM known.key AND span @> micros::numeric
                        AND span @> window_start::numeric)
                ELSE extent(options.kind, window_start, window_end) @> micros END);
END;

CREATE FUNCTION windows_of_source(kind text) RETURNS model_windows[] STABLE RETURN ARRAY(
    SELECT (key, window_start, window_end, list, is_final(key, window_start, window_end), cardinality(list), false)::model_windows
    FROM windows_of(kind, ARRAY(SELECT source FROM source)));

-- Does the table, the source or the stream's own state tell of a window?
CREATE FUNCTION is_visible(options settings, of_key int, start int, stop int, computed model_windows[]) RETURNS boolean STABLE RETURN
    EXISTS (SELECT FROM unnest(computed) WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (of_key, start, stop))
    OR NOT EXISTS (SELECT FROM model_windows WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (of_key, start, stop)
                                               AND is_final AND NOT passes(options.having_clause, list));

-- A late row is also recorded if its own partition has just gone, or if HAVING may hide a window of purged rows near it.
CREATE FUNCTION may_be_unseen(options settings, of_key int, micros int) RETURNS boolean STABLE RETURN
    EXISTS (SELECT FROM model_marks WHERE mark = 'lost' AND is_new AND times @> micros)
    OR EXISTS (SELECT FROM model_away WHERE times @> micros)
    OR (options.having_clause IS NOT NULL AND options.kind <> 'session' AND is_marked('{lost,deleted}', of_key, CASE options.kind
        WHEN 'sliding' THEN int4range(micros - 7, micros + 8)
        ELSE (SELECT int4range(min(window_start),
                               least(max(window_end), greatest(greatest_old_horizon(), (SELECT max(window_end) FROM model_closed))))
              FROM grid_windows(options.kind, micros)) END));

-- Make the windows that late rows have touched match the source.  Returns the earliest start among them.
CREATE FUNCTION repair_late_rows(options settings) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    computed model_windows[] := windows_of_source(options.kind);
    earliest int;
BEGIN
    WITH touched AS (SELECT * FROM touched_windows(options, computed)),
    linked AS MATERIALIZED (SELECT * FROM linked_sessions(computed)),
    repaired AS (SELECT (key, window_start, window_end)::text FROM touched WHERE NOT is_refused),
    removed AS (DELETE FROM model_windows WHERE (key, window_start, window_end)::text IN (TABLE repaired)),
    added AS (INSERT INTO model_windows SELECT * FROM unnest(computed) WHERE (key, window_start, window_end)::text IN (TABLE repaired)),
    refused AS (
        SELECT number, is_old FROM model_repairs late
        WHERE EXISTS (SELECT FROM touched WHERE is_refused AND touched.key IS NOT DISTINCT FROM late.key
                                            AND extent(options.kind, window_start, window_end) @> micros
                                            AND is_visible(options, key, window_start, window_end, computed))
            OR (number IS NOT NULL AND options.kind = 'session' AND EXISTS (
                SELECT FROM linked WHERE is_refused AND linked.key IS NOT DISTINCT FROM late.key AND span @> micros::numeric))
            OR (number IS NOT NULL AND may_be_unseen(options, key, micros))),
    noted AS (INSERT INTO model_refused SELECT * FROM refused WHERE number IS NOT NULL),
    in_bulk AS (INSERT INTO model_bulk_late SELECT 'returning', 'purged' FROM refused WHERE number IS NULL ON CONFLICT DO NOTHING)
    SELECT min(window_start) INTO earliest FROM touched;
    UPDATE model_state SET has_repaired = true;
    RETURN earliest;
END $$;

-- Only this takes purged rows out.  Returns the earliest start of any window.
CREATE FUNCTION repair_everything(kind text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    earliest int := (SELECT min(window_start) FROM model_windows);
BEGIN
    DELETE FROM model_windows;
    INSERT INTO model_windows SELECT * FROM unnest(windows_of_source(kind));
    DELETE FROM model_recent;
    INSERT INTO model_recent SELECT source FROM source;
    DELETE FROM model_marks;
    UPDATE model_away SET times = 'empty';
    UPDATE model_state SET has_repaired = true;
    RETURN least(earliest, (SELECT min(window_start) FROM model_windows));
END $$;

-- A change that a window has refused is recorded under every on_late: once, for its new row if both were refused.
CREATE PROCEDURE record_refusals(options settings) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO model_late
    SELECT DISTINCT ON (number) replace(operation, 'MOVE', 'UPDATE'), (event).id, (event).micros, 'purged'
    FROM model_refused JOIN model_queue USING (number), LATERAL (SELECT CASE WHEN is_old THEN old_row ELSE new_row END) e (event)
    WHERE operation <> 'ATTACH' ORDER BY number, is_old;
    INSERT INTO model_marks
    SELECT 'deleted', (old_row).key, pane_of('session', (old_row).micros) FROM model_refused JOIN model_queue USING (number)
    WHERE is_old AND options.kind = 'session';
    INSERT INTO model_bulk_late
    SELECT 'queued', 'purged' FROM model_refused JOIN model_queue USING (number) WHERE operation = 'ATTACH' ON CONFLICT DO NOTHING;

    UPDATE model_state SET rows_late = rows_late + (
        SELECT count(*) FROM (
            TABLE model_were_late UNION SELECT number FROM model_refused JOIN model_queue USING (number) WHERE operation <> 'ATTACH') late);
END $$;
