-- A model of a stream in plain SQL.  It follows the manual, and uses nothing of the extension.
--
-- Times are whole microseconds after 2025-01-01, so that rows often fall exactly on a bound.  The model reads its options
-- from "settings".  Tests include model_driver.sql, which includes this file and explains a trial.

-- The streams read "ts", and the model reads the same time from "micros".  No one reads "unread".
CREATE TABLE source (id serial PRIMARY KEY, key int, micros int, ts timestamptz, value int, unread int);
CREATE INDEX ON source (ts);

-- The changes that no step has taken yet.
CREATE TABLE model_queue (number serial, operation text, old_row source, new_row source);

-- Every window, even if it is hidden or has expired.  "list" has the values of its rows, in order.
CREATE TABLE model_windows (key int, window_start int, window_end int, list int[], is_final boolean);

-- The windows that close_when has made final.
CREATE TABLE model_closed (key int, window_start int, window_end int);

-- What the late table should hold, retention aside.
CREATE TABLE model_late (operation text, id int, micros int, reason text);

-- One row.  Every time in a trial is above zero, which therefore stands for "not yet".
CREATE TABLE model_state (
    clock int DEFAULT 0,
    horizon int DEFAULT 0,                      -- the clock less the grace, except that it never goes back
    rows_late int DEFAULT 0,
    recomputes_all boolean DEFAULT true,        -- the next step is the first load, or the first after a restore
    has_repaired boolean DEFAULT false,
    may_expire int DEFAULT 0,                   -- retention may have deleted the final windows behind this,
    must_expire int DEFAULT 0,                  -- and has to have deleted those behind this
    chain_horizon int DEFAULT 0,                -- the downstream windows that end by this are final
    highest_chain_horizon int DEFAULT 0,
    chain_unknown int4multirange DEFAULT '{}'); -- downstream times that were repaired after they may have lost rows

-- Notes for the current step: the late rows to repair, and the windows that an update or a delete has reached.
CREATE TABLE model_repairs (key int, micros int);
CREATE TABLE model_recomputed (key int, window_start int, window_end int);

--
-- Windows
--

-- The generator that the streams call for each kind.  The rest of this part gives the same windows in plain SQL.
CREATE FUNCTION generator(kind text) RETURNS text IMMUTABLE RETURN CASE kind
    WHEN 'tumble' THEN $$tumble(ts, '10 us')$$
    WHEN 'hop' THEN $$hop(ts, '10 us', '4 us')$$
    WHEN 'cumulate' THEN $$cumulate(ts, '12 us', '4 us')$$
    WHEN 'session' THEN $$session(ts, '5 us')$$
    WHEN 'sliding' THEN $$sliding(ts, '6 us')$$
END;

-- The windows that hold a time, if the kind is on a grid.
CREATE FUNCTION grid_windows(kind text, micros int) RETURNS TABLE (window_start int, window_end int) IMMUTABLE BEGIN ATOMIC
    SELECT micros / 10 * 10, micros / 10 * 10 + 10 WHERE kind = 'tumble' AND micros IS NOT NULL
    UNION ALL
    SELECT start, start + 10 FROM generate_series(micros / 4 * 4, micros - 9, -4) start WHERE kind = 'hop'
    UNION ALL
    SELECT micros / 12 * 12, stop FROM generate_series(micros / 12 * 12 + 12, micros + 1, -4) stop WHERE kind = 'cumulate';
END;

-- The session that a row makes alone.  Sessions that overlap or touch are one.
CREATE FUNCTION lone_session(micros int) RETURNS numrange IMMUTABLE RETURN numrange(micros, micros + 5, '[]');

-- The windows that some rows make.
CREATE FUNCTION windows_of(kind text, given source[])
RETURNS TABLE (key int, window_start int, window_end int, list int[]) IMMUTABLE BEGIN ATOMIC
    WITH events AS (SELECT key, micros, value FROM unnest(given) WHERE micros IS NOT NULL),
    bounds (key, window_start, window_end, last_micros) AS (
        SELECT key, window_start, window_end, window_end - 1 FROM events, grid_windows(kind, micros)
        UNION
        SELECT key, lower(span)::int, upper(span)::int, upper(span)::int
        FROM (SELECT key, unnest(range_agg(lone_session(micros))) AS span FROM events WHERE kind = 'session' GROUP BY key) runs
        UNION
        SELECT key, start, start + 6, start + 6 FROM events, unnest(ARRAY[micros - 6, micros + 1]) start WHERE kind = 'sliding')
    SELECT bounds.key, window_start, window_end, array_agg(value ORDER BY value)
    FROM bounds JOIN events ON events.key IS NOT DISTINCT FROM bounds.key AND micros BETWEEN window_start AND last_micros
    GROUP BY bounds.key, window_start, window_end;
END;

-- Has a mark, such as the horizon, passed a window's end?  A row at the very end still belongs to a session or a sliding window.
CREATE FUNCTION has_passed(kind text, mark int, window_end int) RETURNS boolean IMMUTABLE
    RETURN mark > window_end OR (mark = window_end AND kind NOT IN ('session', 'sliding'));

--
-- Aggregates and conditions
--

CREATE FUNCTION total_of(list int[]) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT sum(value) FROM unnest(list) value);
END $$;

-- Does a HAVING clause, or a condition on the columns, hold for a window's rows?
CREATE FUNCTION holds(condition text, list int[]) RETURNS boolean IMMUTABLE RETURN CASE condition
    WHEN 'count(*) > 1' THEN cardinality(list) > 1
    WHEN 'sum(value) < 120' THEN total_of(list) < 120
    WHEN 'n >= 3' THEN cardinality(list) >= 3
    WHEN 'total > 120' THEN total_of(list) > 120
    WHEN 'total > 60' THEN total_of(list) > 60
END IS TRUE;

CREATE FUNCTION passes(having_clause text, list int[]) RETURNS boolean IMMUTABLE
    RETURN having_clause IS NULL OR holds(having_clause, list);

-- Test close_when on the open windows.  One that HAVING hides has no columns to test.
CREATE PROCEDURE close_windows(with_recomputed boolean) LANGUAGE plpgsql AS $$
BEGIN
    WITH closed AS (
        UPDATE model_windows w SET is_final = true FROM settings
        WHERE NOT is_final AND holds(close_when, list) AND passes(having_clause, list)
            AND (with_recomputed OR NOT EXISTS (
                SELECT FROM model_recomputed r
                WHERE (r.key, r.window_start, r.window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end)))
        RETURNING key, window_start, window_end)
    INSERT INTO model_closed TABLE closed;
END $$;

--
-- Late rows
--

CREATE FUNCTION is_final(of_key int, start int, stop int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT has_passed(kind, horizon, stop) FROM settings, model_state)
        OR EXISTS (SELECT FROM model_closed WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (of_key, start, stop));
END $$;

-- Why a row is late, or NULL if it is not.  The horizon and the sessions are as the last step left them.
CREATE FUNCTION lateness(event source) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    kind text := (SELECT kind FROM settings);
    horizon int := (SELECT horizon FROM model_state);
BEGIN
    IF event.micros IS NULL THEN
        RETURN 'no_time';
    ELSIF kind = 'sliding' THEN
        RETURN CASE WHEN horizon > event.micros + 6 THEN 'late' WHEN horizon > event.micros THEN 'partly_late' END;
    ELSIF kind = 'session' THEN
        RETURN (SELECT CASE WHEN bool_or(NOT is_final AND window_start <= event.micros) THEN NULL
                            WHEN bool_or(is_final) OR horizon > event.micros + 5 THEN 'late' END
                FROM model_windows WHERE key IS NOT DISTINCT FROM event.key AND window_end >= event.micros);
    END IF;
    RETURN (SELECT CASE WHEN bool_and(missed) THEN 'late' WHEN bool_or(missed) THEN 'partly_late' END
            FROM grid_windows(kind, event.micros), is_final(event.key, window_start, window_end) missed);
END $$;

-- Count, record or note for repair a change that is late.  An update is late once, for its new row if both are.
CREATE PROCEDURE judge(change model_queue, options settings) LANGUAGE plpgsql AS $$
DECLARE
    new_reason text := CASE WHEN change.operation <> 'DELETE' THEN lateness(change.new_row) END;
    old_reason text := CASE WHEN change.operation = 'UPDATE' OR (change.operation = 'DELETE' AND options.late_deletes)
                            THEN nullif(lateness(change.old_row), 'no_time') END;
    late_row source := CASE WHEN new_reason IS NOT NULL THEN change.new_row ELSE change.old_row END;
BEGIN
    IF new_reason IS NULL AND old_reason IS NULL THEN
        RETURN;
    END IF;
    UPDATE model_state SET rows_late = rows_late + 1;
    IF options.on_late = 'record' OR (options.on_late = 'repair' AND new_reason = 'no_time') THEN
        INSERT INTO model_late VALUES (change.operation, late_row.id, late_row.micros, coalesce(new_reason, old_reason));
    END IF;
    IF options.on_late = 'repair' THEN
        INSERT INTO model_repairs
        SELECT (change.new_row).key, (change.new_row).micros WHERE new_reason <> 'no_time'
        UNION ALL
        SELECT (change.old_row).key, (change.old_row).micros WHERE old_reason IS NOT NULL;
    END IF;
END $$;

--
-- A step
--

-- An update that changes no column of the query is ignored.
CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (OLD.id, OLD.key, OLD.micros, OLD.value) IS DISTINCT FROM (NEW.id, NEW.key, NEW.micros, NEW.value) THEN
        INSERT INTO model_queue (operation, old_row, new_row) VALUES (TG_OP, OLD, NEW);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER enqueue AFTER INSERT OR UPDATE OR DELETE ON source FOR EACH ROW EXECUTE FUNCTION enqueue();

-- The first load sees the rows only as they now are.
CREATE PROCEDURE model_create() LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE model_queue, model_windows, model_closed, model_late, model_state, model_repairs, model_recomputed;
    INSERT INTO model_state DEFAULT VALUES;
    INSERT INTO model_queue (operation, new_row) SELECT 'INSERT', source FROM source ORDER BY id;
END $$;

-- Test close_when after one change.  A window that an update or a delete has reached is tested only after the step.
CREATE PROCEDURE close_after(change model_queue, kind text) LANGUAGE plpgsql AS $$
DECLARE
    event source := change.new_row;
BEGIN
    IF change.operation <> 'INSERT' THEN
        INSERT INTO model_recomputed
        SELECT key, window_start, window_end FROM unnest(ARRAY[change.old_row, change.new_row]), grid_windows(kind, micros);
        RETURN;
    END IF;
    MERGE INTO model_windows w
    USING (SELECT * FROM grid_windows(kind, event.micros) WHERE NOT is_final(event.key, window_start, window_end)) reached
        ON (w.key, w.window_start, w.window_end) IS NOT DISTINCT FROM (event.key, reached.window_start, reached.window_end)
    WHEN MATCHED THEN UPDATE SET list = ARRAY(SELECT unnest(w.list || event.value) ORDER BY 1)
    WHEN NOT MATCHED THEN INSERT VALUES (event.key, reached.window_start, reached.window_end, ARRAY[event.value], false);
    CALL close_windows(with_recomputed => false);
END $$;

-- Make the open windows afresh.  A late row is in no session, but with other kinds it counts in its windows that are open.
CREATE PROCEDURE fill_open_windows(kind text) LANGUAGE plpgsql AS $$
DECLARE
    taken source[] := ARRAY(SELECT source FROM source WHERE kind <> 'session' OR lateness(source) IS NULL);
BEGIN
    DELETE FROM model_windows WHERE NOT is_final;
    INSERT INTO model_windows
    SELECT *, false FROM windows_of(kind, taken) WHERE kind = 'session' OR NOT is_final(key, window_start, window_end);
END $$;

-- Make the windows that the rows in model_repairs touch match the source.  Returns the earliest start among them.
CREATE FUNCTION repair_windows(kind text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    all_rows source[] := ARRAY(SELECT source FROM source);
    earliest int;
BEGIN
    WITH computed AS (SELECT * FROM windows_of(kind, all_rows)),
    known AS (SELECT key, window_start, window_end FROM computed UNION SELECT key, window_start, window_end FROM model_windows),

    -- A session is touched through any run of sessions, old or new, that leads to the row.
    runs AS (
        SELECT key, unnest(range_agg(span)) AS span
        FROM (SELECT key, numrange(window_start, window_end, '[]') FROM known
              UNION ALL SELECT key, lone_session(micros) FROM model_repairs) spans (key, span)
        WHERE kind = 'session' GROUP BY key),
    touched AS (
        SELECT DISTINCT known.* FROM known JOIN model_repairs late ON late.key IS NOT DISTINCT FROM known.key
        WHERE CASE kind
            WHEN 'session' THEN EXISTS (
                SELECT FROM runs WHERE runs.key IS NOT DISTINCT FROM known.key AND span @> micros::numeric
                    AND span @> window_start::numeric)
            WHEN 'sliding' THEN micros BETWEEN window_start - 1 AND window_end
            ELSE micros BETWEEN window_start AND window_end - 1 END),
    removed AS (DELETE FROM model_windows WHERE (key, window_start, window_end)::text IN (SELECT touched::text FROM touched)),
    added AS (
        INSERT INTO model_windows
        SELECT *, is_final(key, window_start, window_end) FROM computed
        WHERE (key, window_start, window_end)::text IN (SELECT touched::text FROM touched))
    SELECT min(window_start) INTO earliest FROM touched;
    UPDATE model_state SET has_repaired = true;
    RETURN earliest;
END $$;

-- The downstream stream tumbles the upstream windows' starts by 20 microseconds.
CREATE FUNCTION chain_start(micros int) RETURNS int IMMUTABLE RETURN micros / 20 * 20;

-- A downstream window is final while no upstream window that starts before its end is open, or could yet be opened.
-- So it is open again if a repair reopens a session.
CREATE PROCEDURE move_chain_horizon(kind text) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE model_state SET chain_horizon = chain_start(least(
        (SELECT min(window_start) FROM model_windows WHERE NOT is_final),
        (SELECT min(window_start) FROM grid_windows(kind, horizon)),
        CASE kind WHEN 'session' THEN horizon - 5 WHEN 'sliding' THEN horizon - 6 END));
    UPDATE model_state SET highest_chain_horizon = greatest(highest_chain_horizon, chain_horizon);
END $$;

-- Retention may wait for the horizon to pass a window that was closed early, and for the chain to pass a window's end.
CREATE PROCEDURE move_retention(options settings) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE model_state SET
        may_expire = greatest(may_expire, clock - options.retention),
        must_expire = greatest(must_expire,
                               least(clock - options.retention, horizon, CASE WHEN options.chained THEN chain_horizon END))
    WHERE options.retention IS NOT NULL;
END $$;

-- What windowing.refresh() does.  The arguments make it windowing.advance(), or a windowing.repair() of all time.
CREATE PROCEDURE model_step(advance_to int = 0, repair_all boolean = false) LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    before model_state := (SELECT model_state FROM model_state);
    change model_queue;
    repaired_from int;
BEGIN
    FOR change IN SELECT * FROM model_queue ORDER BY number LOOP
        CALL judge(change, options);
        IF options.close_when IS NOT NULL AND options.combines AND NOT before.recomputes_all THEN
            CALL close_after(change, options.kind);
        END IF;
    END LOOP;
    CALL fill_open_windows(options.kind);
    CALL close_windows(with_recomputed => true);

    IF repair_all THEN
        INSERT INTO model_repairs
        SELECT key, micros FROM source WHERE micros IS NOT NULL UNION SELECT key, window_start FROM model_windows;

        -- A repair clears the late rows that it takes in, which it cannot where the windows have expired.
        DELETE FROM model_late WHERE micros > before.may_expire;
    END IF;
    IF EXISTS (TABLE model_repairs) THEN
        repaired_from := repair_windows(options.kind);
    END IF;

    -- Only now does the clock move, so the rows of one step never make each other late.
    UPDATE model_state SET clock = greatest(clock, advance_to, (SELECT max((new_row).micros) FROM model_queue));
    UPDATE model_state SET horizon = greatest(horizon, clock - options.grace), recomputes_all = false;
    UPDATE model_windows SET is_final = true WHERE NOT is_final AND is_final(key, window_start, window_end);
    CALL move_chain_horizon(options.kind);
    CALL move_retention(options);

    -- A final downstream window that has lost rows to retention can no longer follow a repair.
    UPDATE model_state
    SET chain_unknown = chain_unknown
        + int4multirange(int4range(chain_start(repaired_from), least(may_expire, before.highest_chain_horizon)))
    WHERE chain_start(repaired_from) < least(may_expire, before.highest_chain_horizon);

    DELETE FROM model_queue;
    DELETE FROM model_repairs;
    DELETE FROM model_recomputed;
END $$;

--
-- What a user should see
--

-- The windows as rows of the stream's table.  A bound that the query does not group by is NULL.
CREATE VIEW model_rows AS
    SELECT key,
           CASE WHEN bounds <> 'end' THEN window_start END AS window_start,
           CASE WHEN bounds <> 'start' THEN window_end END AS window_end,
           cardinality(list)::bigint AS n, total_of(list) AS total, (SELECT max(value) FROM unnest(list) value) AS high,
           CASE WHEN NOT combines THEN list END AS list,
           is_final,
           w AS whole_window,
           passes(having_clause, list) AS passes_having,
           is_final OR emit = 'continuous' OR (emit = 'on_time' AND clock >= window_end) AS is_due,
           is_final AND has_passed(kind, may_expire, window_end)
               AND (NOT chained OR window_start < highest_chain_horizon) AS may_be_gone,
           is_final AND has_passed(kind, must_expire, window_end) AS must_be_gone
    FROM model_windows w, settings, model_state;
