-- A clock for each value of an expression.  The model test tries this with every kind of window and option.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE readings (site text, device int, ts timestamptz, value int);
CREATE VIEW clocks AS SELECT name, clock_by, (clock AT TIME ZONE 'UTC')::time, rows_late FROM windowing.streams ORDER BY name;
\set by_device 'SELECT device, window_start, count(*) FROM readings r, tumble(ts, \'1 hour\') GROUP BY 1, 2'
\set in_all 'SELECT window_start, count(*) FROM readings, tumble(ts, \'1 hour\') GROUP BY 1'

-- If the query groups by it, a backfill that goes device by device has no late rows.
SELECT windowing.create_stream('daily', $$ SELECT device, window_start, count(*) FROM readings, tumble(ts, '1 day') GROUP BY 1, 2 $$,
                               clock_by => 'device', paused => true);
INSERT INTO readings SELECT 'a', 1, generate_series(timestamptz '2025-01-01', '2025-01-10 23:00', '1 hour');
SELECT windowing.refresh('daily');
INSERT INTO readings SELECT 'a', 2, generate_series(timestamptz '2025-01-01', '2025-01-10 23:00', '1 hour');
SELECT windowing.refresh('daily');
SELECT device, sum(count), count(*) FILTER (WHERE is_final) FROM daily GROUP BY 1 ORDER BY 1;
DROP TABLE daily;
TRUNCATE readings;

-- "own" has a clock for each device, and "slowest" waits for them all.  The view shows the slowest for both.
SELECT windowing.create_stream('own', :'by_device', grace => '0', clock_by => 'device', paused => true),
       windowing.create_stream('slowest', :'in_all', grace => '0', clock_by => 'device', paused => true);
INSERT INTO readings VALUES ('a', 1, at('10:10')), ('a', 1, at('12:10')), ('a', 2, at('10:20')), ('a', NULL, at('11:30'));
SELECT refreshed('own');
SELECT refreshed('slowest');
TABLE clocks;

-- A row is late only by its own device's clock.  A new device may start behind all the others.
INSERT INTO readings VALUES ('a', 1, at('10:30')), ('a', 2, at('10:40')), ('a', 2, at('13:00')), ('a', 3, at('08:00'));
SELECT refreshed('own');
SELECT data->>'device', reason FROM own_late;

-- Where there is one window for all, the clock cannot go back for it, but waits.
SELECT refreshed('slowest');
SELECT data->>'device', reason FROM slowest_late;
TABLE clocks;

-- advance() moves them all, and that of any device to come.
SELECT windowing.advance('own', at('12:00')), windowing.advance('slowest', at('12:00'));
INSERT INTO readings VALUES ('a', 4, at('11:59'));
SELECT refreshed('own');
SELECT data->>'device', reason FROM own_late ORDER BY late_id;
DROP TABLE own, slowest;
TRUNCATE readings;

-- With idle, a silent device is not waited for.  Its windows go by the slowest of the others.
SELECT windowing.create_stream('own', :'by_device', grace => '0', clock_by => 'device', idle => '1 hour', paused => true),
       windowing.create_stream('slowest', :'in_all', grace => '0', clock_by => 'device', idle => '1 hour', paused => true);
INSERT INTO readings VALUES ('a', 1, at('10:10')), ('a', 2, at('10:20'));
SELECT windowing.refresh('own'), windowing.refresh('slowest');
UPDATE own_windowing_clocks SET last_row_at = last_row_at - interval '2 hours';
UPDATE slowest_windowing_clocks SET last_row_at = last_row_at - interval '2 hours';
INSERT INTO readings VALUES ('a', 1, at('11:10'));
SELECT refreshed('own');
SELECT refreshed('slowest');

-- When it comes back, it goes on from there, and is waited for again.
INSERT INTO readings VALUES ('a', 2, at('10:50')), ('a', 2, at('11:20')), ('a', 1, at('13:10'));
SELECT refreshed('own');
SELECT refreshed('slowest');
TABLE clocks;
DROP TABLE own, slowest;
TRUNCATE readings;

-- It can be several columns, a part of the key, an expression, a name given with AS, or a joined table's key.
CREATE TABLE devices (id int PRIMARY KEY, region text);
CREATE FUNCTION clock_of(query text, clock_by text) RETURNS text LANGUAGE sql
    RETURN (SELECT line FROM windowing.explain(query, clock_by => clock_by) line WHERE line LIKE 'Clock:%');
SELECT clock_of($$ SELECT lower(site) AS place, device AS "Dev", d.region, window_start, count(*)
                   FROM readings r JOIN devices d ON d.id = device, tumble(ts, '1 hour') GROUP BY 1, 2, 3, 4 $$, clock_by)
FROM unnest(ARRAY['device', 'R.Device;', '"Dev"', 'lower(site), device', '(place, device)', 'd.region', 'site', 'device / 10']) clock_by;

-- A total has the rows of all devices, and so does a rank.
SELECT clock_of($$ SELECT device, window_start, count(*) FROM readings, tumble(ts, '1 hour') GROUP BY 2, ROLLUP (1) $$, 'device');
SELECT windowing.create_stream('ranked', $$
    SELECT device, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*) DESC)
    FROM readings, tumble(ts, '1 hour') GROUP BY 1, 2 $$, grace => '0', clock_by => 'device', paused => true);
INSERT INTO readings VALUES ('a', 1, at('10:10')), ('a', 1, at('12:10')), ('a', 2, at('10:20'));
SELECT refreshed('ranked');
INSERT INTO readings VALUES ('a', 2, at('10:30')), ('a', 2, at('11:00'));
SELECT refreshed('ranked');
DROP TABLE ranked;

-- It can be changed.  Since a final window stays final, all keys then go on from the fastest clock.
SELECT windowing.create_stream('own', :'by_device', grace => '0', clock_by => 'device', paused => true);
SELECT refreshed('own');
SELECT windowing.alter_stream('own', clock_by => 'site');
INSERT INTO readings VALUES ('a', 1, at('10:30')), ('b', 1, at('12:20')), ('a', 1, at('14:00'));
SELECT refreshed('own');
TABLE clocks;
SELECT windowing.alter_stream('own', clock_by => NULL);
SELECT to_regclass('own_windowing_clocks'), count(*) FROM pg_indexes WHERE tablename = 'own_windowing_state';
SELECT windowing.alter_stream('own', clock_by => 'device');
INSERT INTO readings VALUES ('a', 5, at('11:00')), ('a', 5, at('14:10')), ('a', 1, at('16:00'));
SELECT refreshed('own');

-- It follows a rename, and without its bookkeeping each key goes on from its own final windows.
ALTER TABLE readings RENAME device TO unit;
TRUNCATE own_windowing_clocks;
INSERT INTO readings VALUES ('a', 5, at('14:20')), ('a', 1, at('14:30'));
SELECT refreshed('own');
ALTER TABLE readings RENAME unit TO device;

-- A value that is too big to index has no clock, and fails no step.
SELECT windowing.create_stream('by_site', :'in_all', clock_by => 'site', paused => true);
INSERT INTO readings SELECT string_agg(md5(i::text), ''), 1, at('01:00') FROM generate_series(1, 300) i;
SELECT windowing.refresh('by_site');
SELECT value_1 FROM by_site_windowing_clocks ORDER BY 1;

-- What has no meaning is refused.
SELECT error_of(format('SELECT windowing.create_stream(''bad'', %L, clock_by => %L)', :'in_all', clock_by))
FROM unnest(ARRAY['nothing', 'random()', '1', '(SELECT device)', 'ctid', 'to_json(device)', 'device AS d', 'max(device)']) clock_by;
SELECT error_of($q$ SELECT windowing.create_stream('bad', $$
    SELECT device, w.window_start, sum(count) FROM own, tumble(own.window_start, '1 day') w GROUP BY 1, 2 $$, clock_by => 'device') $q$);
SELECT error_of($q$ SELECT windowing.create_stream('bad', $$
    SELECT device, window_start, count(*) FROM readings, tumble(now(), '1 day') GROUP BY 1, 2 $$, clock_by => 'device') $q$);

-- The clock moves on as soon as the slowest value stops counting, with no need of another row.
CREATE TABLE trips (cab text, ts timestamptz);
INSERT INTO trips VALUES ('slow', at('01:00')), ('fast', at('05:00')), ('fast', at('10:00'));
SELECT windowing.refresh(windowing.create_stream(name, $$SELECT window_start, count(*) FROM trips, tumble(ts, '1 hour') GROUP BY 1$$, clock_by => 'cab', paused => true))
FROM unnest('{falls_silent, one_clock}'::text[]) name;
SELECT windowing.alter_stream('falls_silent', idle => '1 microsecond'), windowing.alter_stream('one_clock', clock_by => NULL);
SELECT refreshed('falls_silent') UNION ALL SELECT refreshed('one_clock');

-- A key that a repair brings in has had no row move its clock, but falls silent like any other.
SELECT windowing.refresh(windowing.create_stream('by_cab', $$SELECT cab, window_start, count(*) FROM trips, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                                 clock_by => 'cab', idle => '1 microsecond', paused => true));
ALTER TABLE trips DISABLE TRIGGER ALL;
INSERT INTO trips VALUES ('unseen', at('02:00'));
ALTER TABLE trips ENABLE TRIGGER ALL;
SELECT windowing.repair('by_cab', at('00:00'));
SELECT refreshed('by_cab');

-- A qualified name is that table's column, whatever another key is called.
CREATE TABLE drivers (id text, cab text);
INSERT INTO drivers VALUES ('slow', 'same'), ('fast', 'same');
\set joined 'SELECT d.cab, t.cab AS driver, window_start FROM trips t JOIN drivers d ON d.id = t.cab, tumble(ts, \'1 hour\') GROUP BY 1, 2, 3'
SELECT refreshed(windowing.create_stream('by_driver', :'joined', clock_by => 't.cab', paused => true));
SELECT refreshed(windowing.create_stream('by_car', :'joined', clock_by => 'd.cab', paused => true));
SELECT error_of(format('SELECT windowing.create_stream(''bad'', %L, clock_by => ''nosuch.cab'')', :'joined'));

-- Erasing the slowest key lets the next one fall silent, whose window the stream's clock has passed.
CREATE TABLE fares (cab text, ts timestamptz);
INSERT INTO fares VALUES ('fast', at('10:00'));
SELECT windowing.refresh(windowing.create_stream('fares_by_cab', $$SELECT cab, window_start, count(*) FROM fares, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                                 clock_by => 'cab', idle => '1 microsecond', paused => true));
INSERT INTO fares VALUES ('erased', at('01:00')), ('silent', at('02:00'));
SELECT windowing.refresh('fares_by_cab');
INSERT INTO fares VALUES ('erased', at('01:10'));
SELECT windowing.erase('fares_by_cab', '{"cab": "erased"}');
SELECT refreshed('fares_by_cab');
