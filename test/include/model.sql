-- A model of a stream in plain SQL.  It follows the manual, and uses nothing of the extension.
--
-- Times are whole microseconds after 2025-01-01, so that rows often fall exactly on a bound.  The model reads its options
-- from "settings".  Tests include model_driver.sql, which includes this file and explains a trial.

-- The streams read "ts", and the model reads the same time from "micros".  No one reads "unread".
CREATE TABLE source (id serial, key int, micros int, ts timestamptz, value int, unread int) PARTITION BY RANGE (ts);
CREATE INDEX ON source (ts);

-- The changes that no step has taken yet.  A MOVE is the first half of an update from one partition to another.
CREATE TABLE model_queue (number serial, operation text, old_row source, new_row source);

-- Every window, even if it is hidden or has expired.  "list" has the values of its rows in order, purged ones included.
-- An open one on a grid also knows how many rows the source should have, and if it has refused a change.
CREATE TABLE model_windows (
    key int, window_start int, window_end int, list int[], is_final boolean, rows_due int, has_refused boolean DEFAULT false);

-- The rows that open sliding windows are made of.
CREATE TABLE model_recent (event source);

-- The windows that close_when has made final.
CREATE TABLE model_closed (key int, window_start int, window_end int);

-- What the late table should hold, retention aside.
CREATE TABLE model_late (operation text, id int, micros int, reason text);

-- The clock of each value of clock_by, which is never NULL here.  "old_horizon" is that from before the step.
CREATE TABLE model_clocks (value text PRIMARY KEY, clock int, horizon int DEFAULT 0, old_horizon int DEFAULT 0);

-- One row.  Every time in a trial is above zero, which therefore stands for "not yet".
CREATE TABLE model_state (
    clock int DEFAULT 0,
    horizon int DEFAULT 0,                      -- the clock less the grace, except that it never goes back
    least_clock int DEFAULT 0,                  -- if each key has its own, these are for one that has had no row
    least_horizon int DEFAULT 0,
    old_least_horizon int DEFAULT 0,
    rows_late int DEFAULT 0,
    recomputes_all boolean DEFAULT true,        -- the next step is the first load
    has_repaired boolean DEFAULT false,
    has_attached boolean DEFAULT false,
    may_expire int DEFAULT 0,                   -- retention may have deleted the final windows behind this,
    must_expire int DEFAULT 0,                  -- and has to have deleted those behind this
    chain_horizon int DEFAULT 0,                -- the downstream windows that end by this are final
    highest_chain_horizon int DEFAULT 0,
    chain_unknown int4multirange DEFAULT '{}'); -- downstream times that were repaired after they may have lost rows

-- Notes for the current step: the images that are late and to be repaired, those that count, and what each of those does
-- to its windows.  An "effect" is an arrival, which a window always takes, or else an addition or a removal.
CREATE TABLE model_repairs (number int, is_old boolean, key int, micros int);
CREATE TABLE model_counted (number int, is_old boolean, event source, effect text, is_doubtful boolean);
CREATE TABLE model_revisions (key int, window_start int, window_end int, image model_counted);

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

-- The result of a trial's other aggregate, by PostgreSQL's own.
CREATE FUNCTION other_of(aggregate text, list int[]) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT (%s)::text FROM unnest($1) value', (SELECT coalesce(in_plain_sql, call) FROM aggregates WHERE name = aggregate))
        INTO result USING list;
    RETURN result;
END $$;

CREATE FUNCTION changed_list(list int[], added int[], removed int[] = '{}') RETURNS int[] IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(list || added) EXCEPT ALL SELECT unnest(removed) ORDER BY 1);
END $$;

-- Does it take a window's other rows to tell what removing some values does?
CREATE FUNCTION needs_other_rows(list int[], removed int[]) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
    other aggregates := (SELECT aggregates FROM aggregates JOIN settings ON name = aggregate);
    left_over int[] := changed_list(list, '{}', removed);
BEGIN
    RETURN removed <> '{}' AND left_over <> '{}' AND other.subtracts <> 'with all the others' AND (
        (SELECT max(value) FROM unnest(list) value) IS DISTINCT FROM (SELECT max(value) FROM unnest(left_over) value)
        OR other.subtracts = 'never'
        OR (other.subtracts = 'unless it changes' AND other_of(other.name, list) IS DISTINCT FROM other_of(other.name, left_over)));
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

-- Test close_when on the open windows.  One that HAVING hides has no columns to test.  One that an update or a delete has
-- reached, or that is to be recomputed, is tested only after the step.
CREATE PROCEDURE close_windows(in_mid_step boolean) LANGUAGE plpgsql AS $$
BEGIN
    WITH closed AS (
        UPDATE model_windows w SET is_final = true FROM settings
        WHERE NOT is_final AND holds(close_when, list) AND passes(having_clause, list)
            AND NOT (in_mid_step AND (is_returning(window_start, window_end) OR EXISTS (
                SELECT FROM model_revisions r
                WHERE (r.key, r.window_start, r.window_end) IS NOT DISTINCT FROM (w.key, w.window_start, w.window_end))))
        RETURNING key, window_start, window_end)
    INSERT INTO model_closed TABLE closed;
END $$;

--
-- Clocks
--

CREATE FUNCTION is_by_key() RETURNS boolean STABLE RETURN (SELECT clock_by IS NOT DISTINCT FROM 'key' FROM settings);

CREATE FUNCTION clock_of(key int) RETURNS int STABLE RETURN (
    SELECT CASE WHEN is_by_key() THEN greatest(least_clock, (SELECT clock FROM model_clocks WHERE value = quote_nullable(key)))
                ELSE clock END FROM model_state);

CREATE FUNCTION horizon_of(key int) RETURNS int STABLE RETURN (
    SELECT CASE WHEN is_by_key() THEN greatest(least_horizon, (SELECT horizon FROM model_clocks WHERE value = quote_nullable(key)))
                ELSE horizon END FROM model_state);

CREATE FUNCTION old_horizon_of(key int) RETURNS int STABLE RETURN (
    SELECT greatest(old_least_horizon, (SELECT old_horizon FROM model_clocks WHERE value = quote_nullable(key) AND is_by_key()))
    FROM model_state);

CREATE FUNCTION greatest_horizon() RETURNS int STABLE RETURN (SELECT max(horizon_of(key)) FROM unnest('{0,1,2,NULL}'::int[]) key);
CREATE FUNCTION greatest_old_horizon() RETURNS int STABLE RETURN (SELECT max(old_horizon_of(key)) FROM unnest('{0,1,2,NULL}'::int[]) key);

-- What windowing.streams shows.  A key that starts behind the others takes it back.
CREATE FUNCTION slowest_clock() RETURNS int STABLE RETURN (
    SELECT least(clock, (SELECT greatest(least_clock, min(clock)) FROM model_clocks HAVING is_by_key() AND count(*) > 0))
    FROM model_state);

CREATE FUNCTION slowest_horizon() RETURNS int STABLE RETURN (
    SELECT CASE WHEN is_by_key() THEN greatest(least_horizon, least(horizon, slowest_clock() - grace)) ELSE horizon END
    FROM model_state, settings);

-- Without clock_by, all rows have the same value.
CREATE PROCEDURE move_clocks(options settings, advance_to int) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE model_state SET old_least_horizon = CASE WHEN is_by_key() THEN least_horizon ELSE horizon END;
    UPDATE model_clocks SET old_horizon = horizon;
    INSERT INTO model_clocks AS known
    SELECT quote_nullable(CASE options.clock_by WHEN 'key' THEN (new_row).key WHEN 'value % 2' THEN (new_row).value % 2 END),
           max((new_row).micros)
    FROM model_queue WHERE (new_row).micros IS NOT NULL GROUP BY 1
    ON CONFLICT (value) DO UPDATE SET clock = greatest(known.clock, excluded.clock);
    UPDATE model_clocks SET horizon = greatest(horizon, clock - options.grace);

    UPDATE model_state SET clock = greatest(clock, advance_to, (SELECT min(clock) FROM model_clocks)),
                           least_clock = greatest(least_clock, advance_to);
    UPDATE model_state SET horizon = greatest(horizon, clock - options.grace),
                           least_horizon = greatest(least_horizon, least_clock - options.grace);
END $$;

--
-- Late rows
--

CREATE FUNCTION is_final(of_key int, start int, stop int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT has_passed(kind, horizon_of(of_key), stop) FROM settings)
        OR EXISTS (SELECT FROM model_closed WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (of_key, start, stop));
END $$;

-- Why a row is late, or NULL if it is not.  The horizon and the sessions are as the last step left them.
CREATE FUNCTION lateness(event source) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    kind text := (SELECT kind FROM settings);
    horizon int := horizon_of(event.key);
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
    old source := change.old_row;
    new_reason text := CASE WHEN change.operation NOT IN ('DELETE', 'MOVE') THEN lateness(change.new_row) END;
    old_reason text := CASE WHEN old.id IS NOT NULL THEN nullif(lateness(old), 'no_time') END;
    late_row source := CASE WHEN new_reason IS NOT NULL THEN change.new_row ELSE old END;
BEGIN
    IF old_reason IS NOT NULL AND change.operation = 'DELETE' AND NOT options.late_deletes THEN
        INSERT INTO model_marks VALUES ('deleted', old.key, pane_of(options.kind, old.micros));
        RETURN;
    ELSIF new_reason IS NULL AND old_reason IS NULL THEN
        RETURN;
    END IF;

    IF options.on_late = 'repair' THEN
        INSERT INTO model_repairs
        SELECT change.number, false, (change.new_row).key, (change.new_row).micros WHERE new_reason <> 'no_time'
        UNION ALL
        SELECT change.number, true, old.key, old.micros WHERE old_reason IS NOT NULL;
    END IF;
    IF change.operation = 'ATTACH' THEN
        INSERT INTO model_bulk_late VALUES ('queued', 'late') ON CONFLICT DO NOTHING;
        RETURN;
    END IF;
    INSERT INTO model_were_late VALUES (change.number);
    IF options.on_late = 'record' OR (options.on_late = 'repair' AND new_reason = 'no_time') THEN
        INSERT INTO model_late
        VALUES (replace(change.operation, 'MOVE', 'UPDATE'), late_row.id, late_row.micros, coalesce(new_reason, old_reason));
    END IF;
END $$;

--
-- A step
--

-- An update that changes no column of the query is ignored.  change_source() says when it is making an update.
CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (OLD.id, OLD.key, OLD.micros, OLD.value) IS DISTINCT FROM (NEW.id, NEW.key, NEW.micros, NEW.value) THEN
        INSERT INTO model_queue (operation, old_row, new_row)
        VALUES (CASE WHEN TG_OP = 'DELETE' AND current_setting('model.updating', true) = 'true' THEN 'MOVE' ELSE TG_OP END,
                OLD::text::source, NEW::text::source);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER enqueue AFTER INSERT OR UPDATE OR DELETE ON source FOR EACH ROW EXECUTE FUNCTION enqueue();

-- The first load sees the rows only as they now are.
CREATE PROCEDURE model_create() LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE model_queue, model_windows, model_recent, model_closed, model_late, model_state, model_marks, model_returning;
    TRUNCATE model_clocks;
    INSERT INTO model_state DEFAULT VALUES;
    INSERT INTO model_queue (operation, new_row) SELECT 'INSERT', source FROM source ORDER BY id;
END $$;

-- The images of a change that are in time for some window, and what each does there.
CREATE FUNCTION counted_images(change model_queue, kind text) RETURNS SETOF model_counted STABLE LANGUAGE plpgsql AS $$
DECLARE
    new source := change.new_row;
    old source := change.old_row;
    may_be_back boolean := change.operation = 'ATTACH' AND is_marked('{lost}', new.key, new.micros, new.micros + 1);
BEGIN
    IF new.micros IS NOT NULL AND (kind <> 'session' OR lateness(new) IS NULL) THEN
        RETURN NEXT (change.number, false, new,
                     CASE WHEN change.operation = 'UPDATE' OR may_be_back THEN 'addition' ELSE 'arrival' END, may_be_back);
    END IF;
    IF old.micros IS NOT NULL AND (kind <> 'session' OR lateness(old) IS NULL) THEN
        RETURN NEXT (change.number, true, old, 'removal'::text,
                     is_marked('{uncounted}', old.key, old.micros, old.micros + 1)
                     OR (kind = 'session' AND (new.key, new.micros) IS DISTINCT FROM (old.key, old.micros)));
    END IF;
END $$;

-- On a grid, a new row joins its open windows at once.  Other changes wait for the end of the step.
CREATE PROCEDURE reach_grid(image model_counted, kind text) LANGUAGE plpgsql AS $$
DECLARE
    event source := image.event;
    arrived int[] := CASE WHEN image.effect = 'arrival' THEN ARRAY[event.value] ELSE '{}' END;
BEGIN
    INSERT INTO model_revisions
    SELECT event.key, window_start, window_end, image FROM grid_windows(kind, event.micros)
    WHERE image.effect <> 'arrival' AND NOT is_final(event.key, window_start, window_end);

    MERGE INTO model_windows w
    USING (SELECT * FROM grid_windows(kind, event.micros) WHERE NOT is_final(event.key, window_start, window_end)) reached
        ON (w.key, w.window_start, w.window_end) IS NOT DISTINCT FROM (event.key, reached.window_start, reached.window_end)
    WHEN MATCHED THEN UPDATE SET list = changed_list(w.list, arrived), rows_due = rows_due + cardinality(arrived)
    WHEN NOT MATCHED THEN
        INSERT VALUES (event.key, reached.window_start, reached.window_end, arrived, false, cardinality(arrived));
END $$;

-- Join the open sessions and the rows that count, old images included, and give each session its new rows.
CREATE PROCEDURE reach_sessions() LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM model_windows WHERE NOT is_final RETURNING *),
    parts (key, span, list) AS (
        SELECT key, numrange(window_start, window_end, '[]'), list FROM old
        UNION ALL
        SELECT (event).key, lone_session((event).micros), CASE WHEN effect = 'arrival' THEN ARRAY[(event).value] END
        FROM model_counted)
    INSERT INTO model_windows
    SELECT key, lower(run), upper(run),
           ARRAY(SELECT unnest(list) FROM parts WHERE parts.key IS NOT DISTINCT FROM runs.key AND span <@ run ORDER BY 1), false, 0
    FROM (SELECT key, unnest(range_agg(span)) AS run FROM parts GROUP BY key) runs;

    INSERT INTO model_revisions
    SELECT key, window_start, window_end, image FROM model_windows JOIN model_counted image
        ON (event).key IS NOT DISTINCT FROM key AND (event).micros BETWEEN window_start AND window_end
    WHERE NOT is_final AND effect <> 'arrival';
END $$;

-- A sliding stream keeps its own rows, so no purge reaches its open windows.
CREATE PROCEDURE reach_sliding() LANGUAGE plpgsql AS $$
DECLARE
    horizon int := (SELECT CASE WHEN is_by_key() THEN least_horizon ELSE horizon END FROM model_state);
    kept_from int := horizon - 7;
    renewed int4multirange := (
        SELECT range_agg(int4range(CASE WHEN lower(times) <= horizon THEN kept_from ELSE lower(times) END, upper(times) + 1))
        FROM model_returning WHERE upper(times) > kept_from);
BEGIN
    INSERT INTO model_bulk_late
    SELECT 'queued', 'purged' FROM model_counted
    WHERE NOT is_old AND is_doubtful AND (event).micros >= horizon_of((event).key) - 7 ON CONFLICT DO NOTHING;
    INSERT INTO model_recent SELECT event FROM model_counted WHERE NOT is_old AND NOT is_doubtful;
    WITH old AS (DELETE FROM model_recent RETURNING event)
    INSERT INTO model_recent
    SELECT (id, key, micros, NULL, value, NULL)::source FROM (
        SELECT (event).id, (event).key, (event).micros, (event).value FROM old
        EXCEPT ALL
        SELECT (event).id, (event).key, (event).micros, (event).value FROM model_counted WHERE is_old) left_over;

    DELETE FROM model_recent WHERE renewed @> (event).micros AND NOT is_marked('{lost}', NULL, (event).micros, (event).micros + 1);
    INSERT INTO model_recent SELECT source FROM source WHERE renewed @> micros AND NOT is_marked('{lost}', NULL, micros, micros + 1);
    INSERT INTO model_bulk_late
    SELECT 'returning', 'purged' FROM unnest(renewed) times
    WHERE is_marked('{lost}', NULL, lower(times), upper(times)) ON CONFLICT DO NOTHING;

    DELETE FROM model_windows WHERE NOT is_final;
    INSERT INTO model_windows
    SELECT *, false FROM windows_of('sliding', ARRAY(TABLE model_recent)) WHERE NOT is_final(key, window_start, window_end);
END $$;

-- Give each window its updates and deletes, if it can take them all.  Those that cannot are left in model_behind.
CREATE PROCEDURE revise_windows() LANGUAGE plpgsql AS $$
DECLARE
    revised record;
    stored model_windows;
    is_behind boolean;
BEGIN
    FOR revised IN
        SELECT key, window_start, window_end, bool_or((image).is_doubtful) AS is_doubtful,
               coalesce(array_agg((image).event.value) FILTER (WHERE NOT (image).is_old), '{}') AS added,
               coalesce(array_agg((image).event.value) FILTER (WHERE (image).is_old), '{}') AS removed
        FROM model_revisions GROUP BY 1, 2, 3
    LOOP
        DELETE FROM model_windows
        WHERE (key, window_start, window_end) IS NOT DISTINCT FROM (revised.key, revised.window_start, revised.window_end)
        RETURNING * INTO stored;
        stored.rows_due := stored.rows_due + cardinality(revised.added) - cardinality(revised.removed);
        is_behind := revised.is_doubtful OR needs_other_rows(stored.list || revised.added, revised.removed);
        IF is_behind THEN
            INSERT INTO model_behind VALUES (stored.key, stored.window_start, stored.window_end);
        ELSE
            stored.list := changed_list(stored.list, revised.added, revised.removed);
        END IF;
        INSERT INTO model_windows SELECT stored.*;
    END LOOP;
END $$;

\ir model_purges.sql

-- The downstream stream tumbles the upstream windows' starts by 20 microseconds.
CREATE FUNCTION chain_start(micros int) RETURNS int IMMUTABLE RETURN micros / 20 * 20;

-- A downstream window is final while no upstream window that starts before its end is open, or could yet be opened.
-- It is open again if a session is, by a repair or through a new key.  A new key's other windows only repair it.
CREATE PROCEDURE move_chain_horizon(kind text) LANGUAGE plpgsql AS $$
DECLARE
    yet_to_open int := least((SELECT min(window_start) FROM grid_windows(kind, slowest_horizon())),
                             slowest_horizon() - CASE kind WHEN 'session' THEN 5 WHEN 'sliding' THEN 6 END);
    open_session int := (SELECT min(window_start) FROM model_windows WHERE NOT is_final AND kind = 'session' AND window_start < yet_to_open);
BEGIN
    UPDATE model_state SET chain_horizon = least(greatest(chain_horizon, chain_start(yet_to_open)), chain_start(open_session));
    UPDATE model_state SET highest_chain_horizon = greatest(highest_chain_horizon, chain_horizon);
END $$;

-- Retention may wait for the horizon to pass a window that was closed early, and for the chain to pass a window's end.
CREATE PROCEDURE move_retention(options settings) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE model_state SET
        may_expire = greatest(may_expire, slowest_clock() - options.retention),
        must_expire = greatest(must_expire,
                               least(slowest_clock() - options.retention, slowest_horizon(), CASE WHEN options.chained THEN chain_horizon END))
    WHERE options.retention IS NOT NULL;
END $$;

-- What windowing.refresh() does.  The arguments make it windowing.advance(), or a windowing.repair() of all time.
CREATE PROCEDURE model_step(advance_to int = 0, repair_all boolean = false) LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    before model_state := (SELECT model_state FROM model_state);
    change model_queue;
    image model_counted;
    repaired_from int;
BEGIN
    DELETE FROM model_bulk_late;
    FOR change IN SELECT * FROM model_queue ORDER BY number LOOP
        CALL judge(change, options);
        FOR image IN INSERT INTO model_counted SELECT * FROM counted_images(change, options.kind) RETURNING * LOOP
            CALL reach_grid(image, options.kind);
        END LOOP;
        IF options.close_when IS NOT NULL AND options.combines AND NOT before.recomputes_all THEN
            CALL close_windows(in_mid_step => true);
        END IF;
    END LOOP;
    CALL judge_returning(options);
    CASE options.kind
        WHEN 'session' THEN CALL reach_sessions();
        WHEN 'sliding' THEN CALL reach_sliding();
        ELSE NULL;
    END CASE;
    CALL revise_windows();
    CALL recompute_open_windows(options.kind);
    DELETE FROM model_windows WHERE list = '{}';
    CALL close_windows(in_mid_step => false);

    -- Only now does the clock move, so the rows of one step never make each other late.
    CALL move_clocks(options, advance_to);
    UPDATE model_state SET recomputes_all = false;
    UPDATE model_windows SET is_final = true WHERE NOT is_final AND is_final(key, window_start, window_end);

    IF EXISTS (TABLE model_repairs) THEN
        repaired_from := repair_late_rows(options);
    END IF;
    CALL record_refusals(options);
    IF repair_all THEN
        repaired_from := repair_everything(options.kind);
        CALL close_windows(in_mid_step => false);

        -- A repair clears the late rows that it takes in, which it cannot where the windows have expired.
        DELETE FROM model_late WHERE micros > before.may_expire;
    END IF;
    CALL move_chain_horizon(options.kind);
    CALL move_retention(options);

    -- A final downstream window that has lost rows to retention can no longer follow a repair.
    UPDATE model_state
    SET chain_unknown = chain_unknown
        + int4multirange(int4range(chain_start(repaired_from), least(may_expire, before.highest_chain_horizon)))
    WHERE chain_start(repaired_from) < least(may_expire, before.highest_chain_horizon);

    DELETE FROM model_queue;
    DELETE FROM model_repairs;
    DELETE FROM model_counted;
    DELETE FROM model_revisions;
    DELETE FROM model_behind;
    DELETE FROM model_refused;
    DELETE FROM model_were_late;
    DELETE FROM model_returning;
    UPDATE model_marks SET is_new = false WHERE is_new;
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
           other_of(aggregate, list) AS other,
           is_final,
           w AS whole_window,
           passes(having_clause, list) AS passes_having,
           is_final OR emit = 'continuous' OR (emit = 'on_time' AND clock_of(key) >= window_end)
               OR (emit = 'current' AND clock_of(key) >= window_end - CASE kind WHEN 'tumble' THEN 10 ELSE 4 END) AS is_due,
           is_final AND has_passed(kind, may_expire, window_end)
               AND (NOT chained OR window_start < highest_chain_horizon) AS may_be_gone,
           is_final AND has_passed(kind, must_expire, window_end) AS must_be_gone
    FROM model_windows w, settings, model_state;
