-- Resetting a stream, by windowing.reset() and by TRUNCATE.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE events (k int, ts timestamptz, v int);
CREATE VIEW status AS SELECT name, (clock AT TIME ZONE 'UTC')::time, rows_in, rows_late FROM windowing.streams ORDER BY name;
SELECT windowing.create_stream('sums', $$ SELECT k, window_start, sum(v), count(DISTINCT v) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2 $$,
                               changes => 'retracting', clock_by => 'k', paused => true);
INSERT INTO events VALUES (1, at('12:00'), 1);
SELECT refreshed('sums');

-- As a test suite does between tests.  The clock is forgotten, so an earlier row is not late.
TRUNCATE events, sums, sums_late;
TABLE status;
SELECT windowing.refresh('sums');
INSERT INTO events VALUES (1, at('10:00'), 5);
SELECT refreshed('sums');
SELECT count(*) FROM sums_late;

-- The feed is emptied, and its numbers go on.
SELECT emission_id, emission_type, sum FROM sums_changes;

-- reset() loads again from the source, late rows and queued ones included.
INSERT INTO events VALUES (1, at('12:00'), 1);
SELECT windowing.refresh('sums');
INSERT INTO events VALUES (1, at('10:30'), 2);
SELECT refreshed('sums');
INSERT INTO events VALUES (1, at('12:30'), 4);
SELECT windowing.reset('sums');
SELECT (SELECT count(*) FROM sums), (SELECT count(*) FROM sums_late), (SELECT count(*) FROM sums_changes);
SELECT refreshed('sums');
TABLE status;

-- It can be rolled back, and works at any isolation level.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT windowing.reset('sums');
TRUNCATE sums;
ROLLBACK;
SELECT refreshed('sums');

-- Truncating every table of the schema, the bookkeeping included, does the same.
SELECT 'TRUNCATE ' || string_agg(quote_ident(tablename), ', ') AS everything FROM pg_tables WHERE schemaname = 'test' \gset
:everything;
INSERT INTO events VALUES (1, at('08:00'), 3), (1, at('10:00'), 3);
SELECT refreshed('sums');

-- That has also forgotten that the stream was paused.
SELECT windowing.pause('sums');

-- Rows that are put back by hand before the next step stay, though the source lacks theirs.
CREATE TEMP TABLE saved AS TABLE sums;
DELETE FROM events WHERE ts = at('08:00');
TRUNCATE sums;
INSERT INTO sums TABLE saved;
SELECT refreshed('sums');

-- A stream further down keeps its clock and its older windows, and takes in those that are made again.
SELECT windowing.create_stream('longer', $$
    SELECT w.window_start, sum(sum) FROM sums, tumble(sums.window_start, '2 hours') w GROUP BY 1 $$, paused => true);
INSERT INTO events VALUES (1, at('15:00'), 1);
SELECT refreshed('longer');
UPDATE events SET v = 30 WHERE ts = at('10:00');
SELECT windowing.reset('sums');
SELECT refreshed('longer');
SELECT count(*) FROM longer_late;
DROP TABLE longer, sums;
TRUNCATE events;

-- A composite stream, sessions, and processing time, where only what was queued before is forgotten.
SELECT windowing.create_stream('ranks', $$
    SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum(v)) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2 $$, paused => true);
SELECT windowing.create_stream('visits', $$ SELECT k, window_start, count(*) FROM events, session(ts, '1 min') GROUP BY 1, 2 $$, paused => true);
SELECT windowing.create_stream('arrivals', $$ SELECT window_start, sum(v) FROM events, tumble(now(), '100 years') GROUP BY 1 $$, paused => true);
INSERT INTO events VALUES (1, at('10:00'), 1), (1, at('15:00'), 2);
SELECT count(windowing.refresh(stream)) FROM windowing.streams;
BEGIN;
INSERT INTO events VALUES (1, at('16:00'), 4);
TRUNCATE events, ranks, visits, arrivals;
INSERT INTO events VALUES (2, at('09:00'), 8);
COMMIT;
SELECT name, refreshed(stream) FROM windowing.streams ORDER BY name;
INSERT INTO events VALUES (3, at('09:30'), 16);
SELECT name, refreshed(stream) FROM windowing.streams ORDER BY name;

-- reset() is for the owner.  TRUNCATE is for whoever has that right.
CREATE ROLE regress_windowing_tester;
GRANT USAGE ON SCHEMA test TO regress_windowing_tester;
GRANT TRUNCATE ON ranks TO regress_windowing_tester;
SET ROLE regress_windowing_tester;
SELECT error_of($$SELECT windowing.reset('ranks')$$);
TRUNCATE ranks;
RESET ROLE;
SELECT * FROM status WHERE name = 'ranks';
SELECT refreshed('ranks');
DROP OWNED BY regress_windowing_tester;
DROP ROLE regress_windowing_tester;

SELECT error_of($$SELECT windowing.reset('events')$$);
SELECT error_of($$SELECT windowing.reset('ranks_windowing_1')$$);
SELECT error_of($$SELECT windowing.reset(NULL)$$);
BEGIN READ ONLY;
SELECT error_of($$SELECT windowing.reset('ranks')$$);
ROLLBACK;

-- An open window downstream gives up its purged rows, and so counts none of the others twice.
CREATE TABLE sales (ts timestamptz, v int);
INSERT INTO sales VALUES (at('09:10'), 1), (at('10:10'), 10), (at('11:30'), 100);
CREATE TABLE hours (window_start timestamptz, sum bigint) PARTITION BY RANGE (window_start);
CREATE TABLE early_hours PARTITION OF hours FOR VALUES FROM (MINVALUE) TO ('2025-01-01 10:00');
CREATE TABLE later_hours PARTITION OF hours DEFAULT;
SELECT windowing.create_stream('hours', $$SELECT window_start, sum(v) FROM sales, tumble(ts, '1 hour') GROUP BY 1$$, use_existing => true, paused => true);
SELECT refreshed(windowing.create_stream('whole_days', $$SELECT w.window_start, sum(sum) FROM hours, tumble(hours.window_start, '1 day') w GROUP BY 1$$, paused => true));
DROP TABLE early_hours;
DELETE FROM sales WHERE v = 1;
SELECT windowing.reset('hours');
SELECT refreshed('whole_days');
