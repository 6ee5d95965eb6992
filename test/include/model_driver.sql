-- Trials of streams against a model.  Include this after setup.sql.
--
-- A trial draws its settings from a seed, and makes streams with them.  It then changes the source and the options at
-- random, and after each step checks the streams against the model.  To run one, in "make shell":
--
--     \i test/include/setup.sql
--     \i test/include/model_driver.sql
--     SELECT trial(17);
--     SELECT trial(17, '{"chained": false, "alters": null}');     -- with some settings fixed, to narrow a failure down
--
-- A trial stops at the first step that fails, and leaves its streams and the model's tables to be looked at.  All that
-- it knows is in tables, so it can also be run in parts, with a dump and restore between them.

DO 'BEGIN PERFORM allow_cache_discards(false); END';
SET jit = off;

\ir model_settings.sql
\ir model.sql
\ir model_streams.sql
\ir model_changes.sql
\ir model_checks.sql

-- One row.  Step 0 is the first load.
CREATE TABLE trial_progress (step int, first_settings jsonb);

-- Each part of a trial has random numbers of its own, so they do not depend on what the session has done before.
CREATE PROCEDURE seed_random(seed int, part int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed((seed * 1000::bigint + part) / 1e13);
END $$;

CREATE PROCEDURE start_trial(seed int, fixed jsonb = '{}') LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    CALL drop_streams();
    TRUNCATE source, settings, feeds, history, failures, trial_progress RESTART IDENTITY;
    TRUNCATE seen_rows, seen_feed, seen_late, earlier_rows, earlier_late, unfed_rows;

    CALL seed_random(seed, -1);
    CALL draw_settings(seed, fixed);
    INSERT INTO trial_progress SELECT 0, jsonb_strip_nulls(to_jsonb(settings)) FROM settings;
    CALL seed_random(seed, 0);
    CALL make_partitions();
    FOR change IN 1 .. (SELECT first_load FROM settings) LOOP
        CALL change_source(90 + change / 2, 1);
    END LOOP;

    -- A new key cannot start behind what has expired, and the model cannot tell just when that does.
    INSERT INTO source (key, micros, ts, value)
    SELECT key, 96, instant(96), 1 FROM settings, unnest('{0,1,2,NULL}'::int[]) key WHERE is_by_key() AND retention IS NOT NULL;
    CALL create_streams();
    CALL model_create();
END $$;

-- The queued rows of the keys that have had nothing but inserts.
CREATE VIEW plain_inserts AS
    SELECT new_row FROM model_queue queued
    WHERE operation = 'INSERT' AND NOT EXISTS (TABLE model_returning) AND NOT EXISTS (
        SELECT FROM model_queue other, unnest(ARRAY[other.old_row, other.new_row]) changed
        WHERE other.operation <> 'INSERT' AND changed.key IS NOT DISTINCT FROM (queued.new_row).key);

-- Refresh the streams and the model, and compare them.  One step of each trial may flush the caches.
CREATE PROCEDURE take_step(step int) LANGUAGE plpgsql AS $$
DECLARE
    new_rows source[] := ARRAY(TABLE plain_inserts);
    stream text := end_of_chain('result');
BEGIN
    PERFORM allow_cache_discards(step = 5);
    PERFORM windowing.refresh(stream);
    PERFORM allow_cache_discards(false);
    PERFORM windowing.refresh(twin.stream) FROM trial_streams twin WHERE twin.stream <> 'result';
    CALL model_step();
    CALL check_streams(is_first_load => step = 0, new_rows => new_rows);
END $$;

-- Take some steps.  Each is followed by the changes for the next, so rows are left queued.
CREATE PROCEDURE run_steps(steps int) LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    seed int := (SELECT seed FROM settings);
    first_step int := (SELECT step FROM trial_progress);
BEGIN
    FOR this_step IN first_step .. first_step + steps - 1 LOOP
        EXIT WHEN EXISTS (TABLE failures);
        BEGIN
            CALL take_step(this_step);
            EXIT WHEN EXISTS (TABLE failures);
            CALL seed_random(seed, this_step + 1);
            CALL make_changes(this_step + 1);
            UPDATE trial_progress SET step = this_step + 1;
        EXCEPTION WHEN OTHERS THEN
            INSERT INTO failures (report) VALUES (format('  There was an error: %s', SQLERRM));
        END;
    END LOOP;
END $$;

-- After a restore, a stream could not tell which partition had just come back, and would refuse more than the model does.
CREATE PROCEDURE prepare_for_dump() LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    IF EXISTS (TABLE model_returning) THEN
        CALL take_step(-1);
    END IF;
END $$;

-- Tell the model that the database has been dumped and restored.  A partition that is away is then as good as dropped.
CREATE PROCEDURE note_restore() LANGUAGE plpgsql AS $$
BEGIN
    WITH away AS (DELETE FROM model_away RETURNING times) INSERT INTO model_marks SELECT 'lost', NULL, times FROM away;
    INSERT INTO history SELECT step, 'dump and restore' FROM trial_progress;
END $$;

CREATE PROCEDURE advance_clock(micros int) LANGUAGE plpgsql AS $$
DECLARE
    new_clock int := (SELECT greatest(clock, (SELECT max(clock) FROM model_clocks) - 10) + micros FROM model_state);
BEGIN
    PERFORM windowing.advance(end_of_chain(stream), instant(new_clock)) FROM trial_streams;
    CALL model_step(advance_to => new_clock);
    CALL check_streams();
END $$;

CREATE PROCEDURE repair_streams() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.repair(stream, '-infinity') FROM trial_streams;
    PERFORM windowing.refresh(end_of_chain('result'));
    CALL model_step(repair_all => true);
    CALL check_streams();
    PERFORM expect('verify finds nothing after a repair', 'start, end, key, stored, expected',
                   ARRAY(SELECT difference::text FROM windowing.verify('result') difference), '{}');
END $$;

-- 'ok', or the trial's settings, what happened in it, and the rows that differ.
CREATE FUNCTION trial_report() RETURNS text STABLE RETURN CASE WHEN NOT EXISTS (TABLE failures) THEN 'ok' ELSE (
    SELECT concat_ws(E'\n', format('failed at step %s', step), format('  Settings at the start: %s', first_settings),
                     (SELECT string_agg(format('  Before step %s: %s', step, event), E'\n' ORDER BY step, event) FROM history),
                     (SELECT format('  The clock is %s, and the horizon %s.', clock, horizon) FROM model_state),
                     (SELECT string_agg(report, E'\n' ORDER BY number) FROM failures))
    FROM trial_progress) END;

-- Take the last rows, close some windows, repair all of them, and close the rest.  Returns the report.
CREATE FUNCTION finish_trial() RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    action text;
BEGIN
    FOREACH action IN ARRAY '{refresh, advance, repair, advance past every window}'::text[] LOOP
        EXIT WHEN EXISTS (TABLE failures);
        UPDATE trial_progress SET step = step + 1 WHERE action <> 'refresh';
        INSERT INTO history SELECT step, format('the trial is ending, with %s', action) FROM trial_progress;
        BEGIN
            CASE action
                WHEN 'refresh' THEN CALL take_step(-1);
                WHEN 'advance' THEN CALL advance_clock(10);
                WHEN 'repair' THEN CALL repair_streams();
                ELSE CALL advance_clock(80);
            END CASE;
        EXCEPTION WHEN OTHERS THEN
            INSERT INTO failures (report) VALUES (format('  There was an error: %s', SQLERRM));
        END;
    END LOOP;
    IF NOT EXISTS (TABLE failures) AND (SELECT count(*) FROM model_windows) < 10 AND NOT (SELECT purges FROM settings) THEN
        INSERT INTO failures (report) VALUES ('  There were too few windows to tell.');
    END IF;
    RETURN trial_report();
END $$;

-- A trial with a faster pace has fewer steps, for about as many rows.
CREATE FUNCTION steps_in_trial() RETURNS int STABLE RETURN (SELECT 8 + 48 / pace FROM settings);

CREATE FUNCTION trial(seed int, fixed jsonb = '{}') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL start_trial(seed, fixed);
    CALL run_steps(steps_in_trial());
    RETURN finish_trial();
END $$;
