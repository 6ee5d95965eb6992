-- Purged rows go on counting, and what cannot be done without them is recorded.  purge_model.sql tries this at random.
\set ECHO none
\i test/include/setup.sql

-- A day of March 2025, and a source with a partition for each of some runs of days.
CREATE FUNCTION day(int) RETURNS timestamptz IMMUTABLE RETURN make_date(2025, 3, $1)::timestamp AT TIME ZONE 'UTC';
CREATE PROCEDURE start_again() LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    DROP TABLE IF EXISTS events, early, other CASCADE;
    CREATE TABLE events (id int, ts timestamptz, v int) PARTITION BY RANGE (ts);
    CREATE TABLE early PARTITION OF events FOR VALUES FROM (day(1)) TO (day(10));
    CREATE TABLE later PARTITION OF events FOR VALUES FROM (day(20)) TO (MAXVALUE);
    INSERT INTO events VALUES (1, day(2), 1000), (2, day(20), 1), (3, day(21), 2);
END $$;
CREATE PROCEDURE make(aggregates text, size text, on_late text = 'record') LANGUAGE sql AS $$
    SELECT windowing.refresh(windowing.create_stream('totals',
        format('SELECT window_start, %s FROM events, tumble(ts, %L) GROUP BY 1', aggregates, size), on_late => on_late, paused => true));
$$;

-- The stream after a step, and then its late rows.
CREATE FUNCTION shown() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT regexp_replace(line, '"2025-(\d\d-\d\d)[^"]*"', '\1') FROM refreshed('totals') line;
    RETURN QUERY SELECT concat_ws(' ', 'late:', operation, to_char(event_time, 'MM-DD'), reason) FROM totals_late ORDER BY late_id;
END $$;
CREATE FUNCTION rows_late() RETURNS bigint RETURN (SELECT rows_late FROM windowing.streams WHERE name LIKE '%s');
\set ECHO all
\pset tuples_only
\pset format unaligned

-- An open month takes inserts, updates and deletes after its first days have gone, however they went.
CREATE FUNCTION after(purge text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    CALL start_again();
    CALL make('sum(v), count(DISTINCT v), percentile_disc(1) WITHIN GROUP (ORDER BY v), max(v)', '1 month');
    EXECUTE purge;
    UPDATE events SET v = 5 WHERE id = 2;
    DELETE FROM events WHERE id = 3;
    INSERT INTO events VALUES (4, day(22), 10);
    RETURN QUERY SELECT shown();
END $$;
SELECT after('DROP TABLE early');
SELECT after('TRUNCATE early');
SELECT after('ALTER TABLE events DETACH PARTITION early');

-- The minimum cannot be known once it goes, so the delete is recorded, under every on_late.  New rows still count.
CREATE FUNCTION without_the_minimum(on_late text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    CALL start_again();
    CALL make('sum(v), min(v)', '1 month', on_late);
    DROP TABLE early;
    DELETE FROM events WHERE id = 2;
    INSERT INTO events VALUES (4, day(22), 10);
    RETURN QUERY SELECT shown() UNION ALL SELECT 'rows_late: ' || rows_late();
END $$;
SELECT without_the_minimum('record');
SELECT without_the_minimum('drop');
SELECT without_the_minimum('repair');

-- A repair does take purged rows out.  It says so, and changes just what verify shows.
SELECT stored, expected FROM windowing.verify('totals');
SELECT windowing.repair('totals', day(1));
DELETE FROM events WHERE id = 3;
SELECT shown();
SELECT windowing.repair('totals', day(1));

-- A rewrite gives a partition a new file, as TRUNCATE does, but purges nothing.
CALL start_again();
CALL make('sum(v)', '1 day', 'repair');
VACUUM FULL early;
INSERT INTO events VALUES (4, day(2), 1);
SELECT shown();

-- A late row does not repair a final window whose rows were deleted.  It does repair the next one.
DELETE FROM events WHERE ts < day(3);
INSERT INTO events VALUES (5, day(2), 7), (6, day(3), 8);
SELECT shown();

-- TRUNCATE of the whole source empties the open windows, and purges the final ones.
TRUNCATE events;
INSERT INTO events VALUES (7, day(20), 9);
SELECT shown();

-- Neither verify nor repair looks before "since".
CALL start_again();
CALL make('sum(v)', '1 day');
SELECT windowing.alter_stream('totals', since => day(5));
SELECT 'differences', count(*) FROM windowing.verify('totals');
SELECT windowing.repair('totals', day(1));
SELECT shown();

-- The rows of an attached partition count in open windows, even in one with purged rows.
CALL start_again();
CALL make('sum(v), min(v)', '1 month');
DROP TABLE early;
CREATE TABLE other AS SELECT 20 AS v, day(15) AS ts, 4 AS id;
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
SELECT shown();

-- One that comes back is not counted twice, and what was done to it meanwhile counts.
CALL start_again();
CALL make('sum(v)', '1 month');
ALTER TABLE events DETACH PARTITION early;
SELECT shown();
INSERT INTO early VALUES (4, day(3), 20);
ALTER TABLE events ATTACH PARTITION early FOR VALUES FROM (day(1)) TO (day(10));
SELECT shown();

-- An ATTACH that is rolled back leaves nothing.
CREATE TABLE other AS SELECT 5 AS id, day(15) AS ts, 300 AS v UNION SELECT 6, day(16), 400;
BEGIN;
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
ROLLBACK;
SELECT shown();

-- For final windows a partition is one late event, or a repair.
DROP TABLE totals;
CALL make('sum(v)', '1 day');
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
SELECT shown() UNION ALL SELECT 'rows_late: ' || rows_late();
DROP TABLE totals;
ALTER TABLE events DETACH PARTITION other;
CALL make('sum(v)', '1 day', 'repair');
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
SELECT shown();

-- So it is after DETACH CONCURRENTLY.
ALTER TABLE events DETACH PARTITION other CONCURRENTLY;
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
SELECT 'windows, total', count(*), sum(sum) FROM shown() line, LATERAL (SELECT split_part(line, ',', 2)::int) figures (sum);

-- Whatever is done between two steps, a late row repairs a window only if the source still has all of its rows.
CREATE PROCEDURE late_row_after(commands text[], late_day int, INOUT result text = NULL) LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    CALL start_again();
    CREATE TABLE rest PARTITION OF events DEFAULT;
    UPDATE events SET ts = day(4) WHERE id > 1;
    COMMIT;
    CALL make('sum(v)', '1 day', 'repair');
    FOREACH command IN ARRAY commands LOOP
        COMMIT;
        EXECUTE command;
    END LOOP;
    PERFORM windowing.advance('totals', day(25));
    INSERT INTO events (id, ts, v) VALUES (9, day(late_day), 1);
    result := (SELECT string_agg(line, ' ') FROM shown() line WHERE line LIKE format('%%-%s%%', to_char(late_day, 'FM00')));
END $$;
CALL late_row_after('{TRUNCATE rest}', 2);
CALL late_row_after('{CREATE INDEX by_time ON early (ts), CLUSTER early USING by_time}', 2);
\set rewrite 'ALTER TABLE events ADD z float8 DEFAULT random()'
CALL late_row_after(ARRAY[:'rewrite'], 2);
CALL late_row_after(ARRAY[:'rewrite', 'TRUNCATE early'], 2);
CALL late_row_after(ARRAY['TRUNCATE early', :'rewrite'], 2);
CALL late_row_after('{ALTER TABLE early SET UNLOGGED, ALTER TABLE early SET LOGGED}', 2);
CALL late_row_after('{ALTER TABLE early SET UNLOGGED, TRUNCATE early, ALTER TABLE early SET LOGGED}', 2);

-- A partition may be emptied while it is detached.
\set detach 'ALTER TABLE events DETACH PARTITION early'
\set step 'SELECT windowing.refresh(''totals'')'
\set attach 'ALTER TABLE events ATTACH PARTITION early FOR VALUES FROM (day(1)) TO (day(10))'
CALL late_row_after(ARRAY[:'detach', :'step', 'ALTER TABLE early ADD CHECK (v > 0)', :'attach'], 2);
CALL late_row_after(ARRAY[:'detach', :'step', 'TRUNCATE early', 'INSERT INTO early VALUES (4, day(3), 1)', :'step', :'attach'], 2);
CALL late_row_after(ARRAY[:'detach', 'DELETE FROM early', :'attach'], 2);

-- An open window can tell that even one row has not come back.
CALL start_again();
INSERT INTO events VALUES (4, day(3), 50);
CALL make('sum(v)', '1 month');
:detach;
DELETE FROM early WHERE id = 4;
:attach;
SELECT shown();

-- A partition can be made, filled and purged with no step in between.
\set create 'CREATE TABLE other PARTITION OF events FOR VALUES FROM (day(10)) TO (day(20))'
\set fill 'INSERT INTO events VALUES (4, day(5), 1), (5, day(15), 500)'
CALL late_row_after(ARRAY[:'create', :'fill'], 15);
CALL late_row_after(ARRAY[:'create', :'fill', 'DROP TABLE other'], 15);
CALL late_row_after(ARRAY[:'create', :'fill', 'TRUNCATE other'], 15);
CALL late_row_after(ARRAY[:'create', :'fill', 'ALTER TABLE events DETACH PARTITION other'], 15);
CALL late_row_after(ARRAY[:'create', :'fill', 'DROP TABLE other'], 2);

-- Nor is a copy of it counted twice.
CALL start_again();
CREATE TABLE rest PARTITION OF events DEFAULT;
CALL make('sum(v)', '1 month');
CREATE TABLE brief PARTITION OF events FOR VALUES FROM (day(10)) TO (day(20));
INSERT INTO events VALUES (4, day(15), 500);
CREATE TABLE other AS TABLE brief;
DROP TABLE brief;
ALTER TABLE events ATTACH PARTITION other FOR VALUES FROM (day(10)) TO (day(20));
SELECT shown();

-- If a function changes its results, a window may find that it lacks a value.  The step's changes are then recorded.
CALL start_again();
CREATE FUNCTION fickle(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CALL make('count(DISTINCT fickle(v))', '1 month');
DROP TABLE early;
CREATE OR REPLACE FUNCTION fickle(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN -$1; END';
DELETE FROM events WHERE id = 2;
INSERT INTO events VALUES (4, day(22), 10);
SELECT shown();

-- A late change is taken in however small it is.  Only the rounding of a sum is nothing to verify and repair.
CALL start_again();
CREATE INDEX ON events (ts);
CALL make('sum(v * 1e9::float8 ^ (2 - id % 3)), max(v / 1e15::float8), jsonb_object_agg(id, v)', '1 day', 'repair');
UPDATE events SET id = 4 WHERE id = 1;
INSERT INTO events VALUES (5, day(2), 1);
SELECT line FROM shown() line LIMIT 1;
UPDATE totals SET sum = sum + 0.5 WHERE is_final;
SELECT 'differences after a rounding error', count(*) FROM windowing.verify('totals');
UPDATE totals SET max = 2 * max WHERE is_final;
SELECT 'differences after a changed maximum', count(*) FROM windowing.verify('totals');

-- A chain keeps rows that its upstream's source has lost.
CALL start_again();
SELECT windowing.create_stream('days', $$SELECT window_start AS day, sum(v) FROM events, tumble(ts, '1 day') GROUP BY 1$$, paused => true);
SELECT windowing.refresh(windowing.create_stream('totals',
    $$SELECT window_start, sum(sum), min(sum) FROM days, tumble(day, '1 month') GROUP BY 1$$, paused => true));
DROP TABLE early;
UPDATE events SET v = 4 WHERE id = 3;
SELECT shown();
SET client_min_messages = warning;
DROP TABLE days CASCADE;

-- A sliding window made after a purge still has the purged rows that are near it.
CALL start_again();
SELECT windowing.refresh(windowing.create_stream('totals',
    $$SELECT window_start, sum(v) FROM events, sliding(ts, '30 days') GROUP BY 1$$, grace => '60 days', paused => true));
DROP TABLE early;
INSERT INTO events VALUES (4, day(22), 10);
SELECT shown();

-- A crash would empty an unlogged table of a stream's own, so it cannot be made so.
SELECT error_of('ALTER TABLE totals SET UNLOGGED');
SELECT error_of('ALTER TABLE totals_windowing_state SET UNLOGGED');

-- ALTER TYPE rewrites the partitions of a typed table, which purges nothing.  So the late row repairs its window.
CREATE TYPE reading AS (ts timestamptz, v int, spare int);
CREATE TABLE readings OF reading PARTITION BY RANGE (ts);
CREATE TABLE all_readings PARTITION OF readings DEFAULT;
INSERT INTO readings VALUES (day(1), 1), (day(5), 2);
SELECT windowing.refresh(windowing.create_stream('daily_readings', $$SELECT window_start, sum(v) FROM readings, tumble(ts, '1 day') GROUP BY 1$$,
                                                 on_late => 'repair', paused => true));
ALTER TYPE reading ALTER ATTRIBUTE spare TYPE bigint CASCADE;
INSERT INTO readings VALUES (day(1), 10);
SELECT windowing.refresh('daily_readings');
SELECT 'first day, late records', sum, (SELECT count(*) FROM daily_readings_late) FROM daily_readings WHERE window_start < day(2);
