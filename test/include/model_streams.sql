-- The streams of a trial: making them, driving them, and reading what a user would see of them.
--
-- "result" has all the trial's settings, and "downstream" is chained on it if the trial asks for that.  Its three twins
-- have only the settings that bear on final results, and each adds one thing that must not bear on them.

CREATE VIEW trial_streams AS SELECT unnest('{result,twin_early,twin_feed,twin_aggregate}'::text[]) AS stream;

CREATE FUNCTION length_of(micros int) RETURNS interval IMMUTABLE RETURN micros * interval '1 microsecond';
CREATE FUNCTION instant(micros int) RETURNS timestamptz STABLE RETURN timestamptz '2025-01-01Z' + length_of(micros);
CREATE FUNCTION micros_of(ts timestamptz) RETURNS int IMMUTABLE
    RETURN extract(epoch FROM ts - timestamptz '2025-01-01Z') * 1000000;

--
-- Making and driving them
--

CREATE FUNCTION stream_query(options settings, extra_aggregate text) RETURNS text STABLE RETURN format(
    'SELECT key, %1$s, count(id) AS n, sum(value) AS total, max(value) AS high, (%2$s)::text AS other %3$s
     FROM source, %4$s GROUP BY key, %1$s %5$s',
    CASE options.bounds WHEN 'both' THEN 'window_start, window_end' ELSE 'window_' || options.bounds END,
    (SELECT call FROM aggregates WHERE name = options.aggregate),
    ', ' || extra_aggregate || ' AS extra', generator(options.kind), 'HAVING ' || options.having_clause);

-- The streams are paused, so that no worker takes a step that the model does not.
CREATE PROCEDURE create_one_stream(name text, options settings, emit text = 'continuous', early text = NULL,
                                   changes text = NULL, extra_aggregate text = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.create_stream(name, stream_query(options, extra_aggregate),
        grace => length_of(options.grace), on_late => options.on_late, late_deletes => options.late_deletes,
        retention => length_of(options.retention), close_when => options.close_when, clock_by => options.clock_by,
        emit => emit, early => early, changes => changes, paused => true);
END $$;

CREATE PROCEDURE create_streams() LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    early text := pick(VARIADIC array_remove(allowed_values('early', '{}'), NULL));
    changes text := pick(VARIADIC array_remove(allowed_values('changes', to_jsonb(options)), NULL));
BEGIN
    CALL create_one_stream('result', options, options.emit, options.early, options.changes);
    CALL create_one_stream('twin_early', options, emit => 'on_time', early => early);
    CALL create_one_stream('twin_feed', options, changes => changes);

    -- An aggregate that does not combine has close_when tested after each step and not each row, which does change results.
    -- So does one that keeps whole rows, if some are purged.
    CALL create_one_stream('twin_aggregate', options, extra_aggregate => CASE
        WHEN options.close_when IS NOT NULL AND options.combines THEN 'avg(value)'
        WHEN options.purges THEN 'count(DISTINCT value)'
        ELSE $a$string_agg(value::text, ',' ORDER BY value)$a$ END);
    IF options.chained THEN
        PERFORM windowing.create_stream('downstream', $q$
            SELECT key, w.window_start, count(*) AS windows, sum(n) AS n, max(high) AS high
            FROM result, tumble(result.window_start, '20 us') w GROUP BY key, w.window_start $q$, paused => true);
    END IF;

    INSERT INTO feeds VALUES ('result', options.changes), ('twin_feed', changes);
    INSERT INTO history VALUES (0, format('twin_early has early => %L, and twin_feed has changes => %L', early, changes));
END $$;

CREATE PROCEDURE drop_streams() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('downstream', if_exists => true);
    PERFORM windowing.drop_stream(stream, if_exists => true) FROM trial_streams;
END $$;

-- The stream to refresh or advance in order to reach one, since those calls start at the top of a chain.
CREATE FUNCTION end_of_chain(stream text) RETURNS text STABLE
    RETURN CASE WHEN stream = 'result' AND (SELECT chained FROM settings) THEN 'downstream' ELSE stream END;

-- The feeds.  "mode" is NULL while one is off.
CREATE TABLE feeds (
    stream text, mode text,
    last_mode text, last_emission_id bigint DEFAULT 0,  -- as of the last step that had the feed on
    mode_began_after bigint DEFAULT 0);                 -- the last emission_id under another mode

-- What happened in the trial, other than changes to the source.
CREATE TABLE history (step int, event text);

--
-- Reading them
--

-- Copies of the streams' tables as the last step left them, with times as the model has them.
CREATE TABLE seen_rows (
    stream text, key int, window_start int, window_end int, n bigint, total bigint, high int, other text, is_final boolean);
CREATE TABLE seen_feed (LIKE seen_rows, emission_id bigint, emission_sequence bigint, emission_type text, weight int);
CREATE TABLE seen_late (stream text, operation text, id int, micros int, reason text, late_id bigint);
CREATE TABLE seen_downstream (key int, window_start int, windows bigint, n numeric, high int, is_final boolean);

-- The rows of "result" one step earlier, and its late records.
CREATE TABLE earlier_rows (LIKE seen_rows);
CREATE TABLE earlier_late (LIKE seen_late);

CREATE PROCEDURE read_streams() LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    columns text := format('key, %s, %s, n, total, high, other, is_final',
                           CASE options.bounds WHEN 'end' THEN 'NULL' ELSE 'micros_of(window_start)' END,
                           CASE options.bounds WHEN 'start' THEN 'NULL' ELSE 'micros_of(window_end)' END);
    name text;
BEGIN
    DELETE FROM earlier_rows;
    WITH earlier AS (DELETE FROM seen_rows RETURNING *) INSERT INTO earlier_rows SELECT * FROM earlier WHERE stream = 'result';
    DELETE FROM seen_feed;
    DELETE FROM earlier_late;
    WITH earlier AS (DELETE FROM seen_late RETURNING *) INSERT INTO earlier_late SELECT * FROM earlier WHERE stream = 'result';
    DELETE FROM seen_downstream;

    FOR name IN TABLE trial_streams LOOP
        EXECUTE format('INSERT INTO seen_rows SELECT %L, %s FROM %1$I', name, columns);
        EXECUTE format($q$INSERT INTO seen_late
                          SELECT %L, operation, (coalesce(data, old_data)->>'id')::int, micros_of(event_time), reason, late_id
                          FROM %I$q$,
                       name, name || '_late');
    END LOOP;
    FOR name IN SELECT stream FROM feeds WHERE mode IS NOT NULL LOOP
        EXECUTE format('INSERT INTO seen_feed SELECT %L, %s, emission_id, emission_sequence, emission_type, weight FROM %I',
                       name, columns, name || '_changes');
    END LOOP;
    IF options.chained THEN
        INSERT INTO seen_downstream SELECT key, micros_of(window_start), windows, n, high, is_final FROM downstream;
    END IF;
END $$;
