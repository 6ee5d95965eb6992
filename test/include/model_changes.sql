-- The random changes that a trial makes between steps: to the source's rows and partitions, and to the streams' options.

-- The partitions that the source has or may have, each of 12 microseconds.  A "hole" has never had one.
CREATE TABLE slots (name text, times int4range, status text);

CREATE FUNCTION has_partition(micros int) RETURNS boolean STABLE RETURN
    micros IS NULL OR NOT (SELECT purges FROM settings) OR EXISTS (SELECT FROM slots WHERE times @> micros AND status = 'attached');

CREATE FUNCTION bounds_of(slot slots) RETURNS text STABLE
    RETURN format('FOR VALUES FROM (%L) TO (%L)', instant(lower(slot.times)), instant(upper(slot.times)));

-- Without purges, the default partition has all the rows.
CREATE PROCEDURE make_partitions() LANGUAGE plpgsql AS $$
DECLARE
    slot slots;
BEGIN
    FOR slot IN DELETE FROM slots RETURNING * LOOP
        EXECUTE format('DROP TABLE IF EXISTS %I', slot.name);
    END LOOP;
    DELETE FROM model_away;
    INSERT INTO slots
    SELECT 'part_' || start, int4range(start, start + 12), CASE WHEN start > 120 AND random() < 0.15 THEN 'hole' ELSE 'attached' END
    FROM settings, generate_series(84, 252, 12) start WHERE purges;
    FOR slot IN SELECT * FROM slots WHERE status = 'attached' LOOP
        EXECUTE format('CREATE TABLE %I PARTITION OF source %s', slot.name, bounds_of(slot));
    END LOOP;
END $$;
CREATE TABLE other_rows PARTITION OF source DEFAULT;

-- Most rows are near "now", but some are far behind it, and a few have no time.  One key in four is NULL.
-- With a clock for each key, some keys lag.
CREATE PROCEDURE change_source(now int, changes int) LANGUAGE plpgsql AS $$
DECLARE
    new_micros int;
    new_key int;
    new_value int;
    target int;
    kind text;
BEGIN
    FOR change IN 1 .. changes LOOP
        new_micros := CASE WHEN random() > 0.02 THEN now - floor(random() ^ 3 * 40) END;
        new_key := nullif(floor(random() * 4), 3);
        new_micros := new_micros - CASE WHEN is_by_key() THEN 9 * coalesce(new_key, 0) ELSE 0 END;
        new_value := CASE WHEN random() > 0.05 THEN floor(random() * 100) END;
        target := (SELECT max(id) FROM source) - floor(random() ^ 2 * 25);
        kind := pick('insert', 'insert', 'insert', 'insert', 'insert', 'insert', 'move', 'revalue', 'rekey', 'delete', 'touch');
        CONTINUE WHEN NOT has_partition(new_micros);

        PERFORM set_config('model.updating', (kind = 'move')::text, true);
        CASE kind
            WHEN 'insert' THEN
                INSERT INTO source (key, micros, ts, value) VALUES (new_key, new_micros, instant(new_micros), new_value);
            WHEN 'move' THEN UPDATE source SET micros = new_micros, ts = instant(new_micros) WHERE id = target;
            WHEN 'revalue' THEN UPDATE source SET value = new_value WHERE id = target;
            WHEN 'rekey' THEN UPDATE source SET key = new_key WHERE id = target;
            WHEN 'delete' THEN DELETE FROM source WHERE id = target;
            WHEN 'touch' THEN UPDATE source SET unread = now WHERE id = target;
        END CASE;
    END LOOP;
    PERFORM set_config('model.updating', 'false', true);
END $$;

-- Insert rows at the edges of one of the oldest open windows, which chance alone seldom does.  For a session, they start
-- another just after it, bridge the two, and land inside it behind the horizon, in any order.
CREATE PROCEDURE crowd_a_window() LANGUAGE plpgsql AS $$
DECLARE
    skipped int := floor(random() * 3);
    target model_windows := (SELECT model_windows FROM model_windows WHERE NOT is_final
                             ORDER BY window_start, window_end, key OFFSET skipped LIMIT 1);
    edges int[] := ARRAY[target.window_start, target.window_end, target.window_end + 1, target.window_end + 2];
    new_micros int;
    new_value int;
BEGIN
    FOR change IN 1 .. 8 LOOP
        new_micros := edges[1 + floor(random() * 4)];
        new_value := floor(random() * 50);
        INSERT INTO source (key, micros, ts, value)
        SELECT target.key, new_micros, instant(new_micros), new_value WHERE new_micros IS NOT NULL AND has_partition(new_micros);
    END LOOP;
END $$;

-- Attach a new table that has rows.
CREATE PROCEDURE attach_new_rows(slot slots) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (LIKE source INCLUDING DEFAULTS)', slot.name);
    EXECUTE format($q$INSERT INTO %I (key, micros, ts, value)
                      SELECT nullif(floor(random() * 4), 3), micros, instant(micros), floor(random() * 100)
                      FROM (SELECT $1 + floor(random() * 12)::int FROM generate_series(1, 5)) times (micros)$q$, slot.name)
        USING lower(slot.times);
    EXECUTE format('ALTER TABLE source ATTACH PARTITION %I %s', slot.name, bounds_of(slot));
    INSERT INTO model_queue (operation, new_row) SELECT 'ATTACH', source FROM source WHERE slot.times @> micros ORDER BY id;
END $$;

-- Purge or attach something.  Only partitions that the clock has passed are purged, as is usual.
CREATE PROCEDURE change_partitions(step int) LANGUAGE plpgsql AS $$
DECLARE
    now int := (SELECT clock FROM model_state);
    move text := pick('drop', 'truncate', 'detach', 'detach', 'return', 'return', 'return', 'fill a hole', 'fill a hole', 'replace', 'delete');
    slot slots := (
        SELECT slots FROM slots WHERE CASE move
            WHEN 'return' THEN status = 'away'
            WHEN 'fill a hole' THEN status = 'hole' AND lower(times) <= now
            ELSE status = 'attached' AND upper(times) <= now END
        ORDER BY upper(times) + random() * 30 DESC LIMIT 1);
BEGIN
    IF slot IS NULL THEN
        RETURN;
    END IF;
    IF move IN ('drop', 'truncate', 'replace') THEN
        EXECUTE format('%s %I', CASE move WHEN 'truncate' THEN 'TRUNCATE' ELSE 'DROP TABLE' END, slot.name);
        INSERT INTO model_marks VALUES ('lost', NULL, slot.times);
    END IF;

    CASE move
        WHEN 'drop' THEN EXECUTE format('CREATE TABLE %I PARTITION OF source %s', slot.name, bounds_of(slot));
        WHEN 'truncate' THEN NULL;
        WHEN 'delete' THEN DELETE FROM source WHERE micros < lower(slot.times);
        WHEN 'fill a hole', 'replace' THEN CALL attach_new_rows(slot);
        WHEN 'detach' THEN
            EXECUTE format('ALTER TABLE source DETACH PARTITION %I', slot.name);
            INSERT INTO model_away VALUES (slot.name, slot.times);
        WHEN 'return' THEN
            EXECUTE format('UPDATE %I SET value = value / 2 WHERE id %% 5 = 0', slot.name);
            EXECUTE format('ALTER TABLE source ATTACH PARTITION %I %s', slot.name, bounds_of(slot));

            IF NOT EXISTS (SELECT FROM source WHERE slot.times @> micros) THEN
                INSERT INTO model_marks SELECT 'lost', NULL, times FROM model_away WHERE partition = slot.name;
            END IF;

            -- A restore leaves nothing to know it by.
            WITH back AS (DELETE FROM model_away WHERE partition = slot.name RETURNING *)
            INSERT INTO model_returning SELECT times FROM back;
            INSERT INTO model_queue (operation, new_row)
            SELECT 'ATTACH', source FROM source WHERE slot.times @> micros AND NOT is_returning(micros, micros + 1)
            ORDER BY source.ctid;
    END CASE;

    UPDATE slots SET status = CASE move WHEN 'detach' THEN 'away' ELSE 'attached' END WHERE name = slot.name;
    UPDATE model_state SET has_attached = true WHERE move IN ('return', 'fill a hole', 'replace');
    INSERT INTO tried SELECT kind, 'purge', move FROM settings;
    INSERT INTO history VALUES (step, format('%s %s', move, slot.times));
END $$;

-- Give an option another value, for the model and the streams.  The twins follow if it bears on final results.
CREATE PROCEDURE change_option(step int, name text) LANGUAGE plpgsql AS $$
DECLARE
    old settings := (SELECT settings FROM settings);
    others jsonb := to_jsonb(old) - 'emit';
    value text := pick(VARIADIC array_remove(allowed_values(name, others), to_jsonb(old)->>name));
    new settings := jsonb_populate_record(old, jsonb_build_object(name, value));
    alteration text := name;
BEGIN
    CASE name
        WHEN 'grace' THEN
            PERFORM windowing.alter_stream(stream, grace => length_of(new.grace)) FROM trial_streams;
        WHEN 'on_late' THEN
            PERFORM windowing.alter_stream(stream, on_late => new.on_late) FROM trial_streams;
        WHEN 'emit' THEN
            new.early := NULL;
            PERFORM windowing.alter_stream('result', emit => new.emit, early => NULL);
        WHEN 'early' THEN
            new.emit := 'on_time';
            PERFORM windowing.alter_stream('result', emit => 'on_time', early => new.early);
        WHEN 'changes' THEN
            alteration := CASE WHEN new.changes IS NULL THEN 'feed off'
                               WHEN old.changes IS NOT NULL THEN 'feed mode'
                               WHEN to_regclass('result_changes') IS NULL THEN 'feed added'
                               ELSE 'feed on again' END;
            PERFORM windowing.alter_stream('result', changes => new.changes);
            UPDATE feeds SET mode = new.changes WHERE stream = 'result';
    END CASE;

    DELETE FROM settings;
    INSERT INTO settings SELECT new.*;
    INSERT INTO tried VALUES (new.kind, name, value), (new.kind, 'alteration', alteration);
    INSERT INTO history VALUES (step, format('alter_stream(%s => %L)', name, value));
END $$;

-- Add a column to the query of "result", or take it away.  That must change nothing else, and is refused if it would.
CREATE PROCEDURE change_query(step int) LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    has_extra boolean := EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'result'::regclass AND attname = 'extra');
BEGIN
    CALL take_step(-1);
    BEGIN
        PERFORM windowing.alter_stream('result', query => stream_query(options, CASE WHEN NOT has_extra THEN 'count(value)' END));
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        PERFORM expect('a new query is refused only if rows have been purged', 'error', ARRAY(SELECT SQLERRM WHERE NOT options.purges), '{}');
        RETURN;
    END;
    INSERT INTO tried VALUES (options.kind, 'alteration', 'query');
    INSERT INTO history VALUES (step, 'alter_stream(query => ...)');
    CALL take_step(-1);
END $$;

-- The time of the newest rows that a step finds.  The first load has those before 120.
CREATE FUNCTION time_of_step(step int) RETURNS int STABLE RETURN (SELECT 120 + pace * step FROM settings);

-- All that happens before a step.  Some steps find no rows, and an option changes with rows already queued.
CREATE PROCEDURE make_changes(step int) LANGUAGE plpgsql AS $$
DECLARE
    alters text := (SELECT alters FROM settings);
    pace int := (SELECT pace FROM settings);
BEGIN
    IF alters = 'anything' AND step % 7 = (SELECT seed % 7 FROM settings) THEN
        CALL change_query(step);
    END IF;
    CALL change_source(time_of_step(step), floor(random() * 3 * pace)::int);
    IF random() < 0.25 THEN
        CALL crowd_a_window();
    END IF;
    IF (SELECT purges FROM settings) AND random() < 0.5 THEN
        CALL change_partitions(step);
    END IF;
    IF alters IS NOT NULL AND random() < 0.3 THEN
        CALL change_option(step, CASE alters WHEN 'anything' THEN pick('grace', 'on_late', 'emit', 'early', 'changes', 'changes')
                                             ELSE alters END);
    END IF;
END $$;
