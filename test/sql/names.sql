-- The names of all that a stream makes follow from its own, also when that changes.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE events (k int, ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2025-01-01 12:00Z');
CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2025-01-01 12:00Z') TO (MAXVALUE);
CREATE SCHEMA elsewhere;
CREATE VIEW names AS
    SELECT oid::regclass::text AS name FROM pg_class
    WHERE relnamespace::regnamespace::text IN ('test', 'elsewhere') AND relkind IN ('r', 'i') AND relname NOT LIKE 'events%'
    UNION ALL
    SELECT format('%s on %s', tgname, tgrelid::regclass) FROM pg_trigger WHERE tgname LIKE 'windowing%';
CREATE FUNCTION make(name text) RETURNS regclass RETURN windowing.create_stream(name, $$
    SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(DISTINCT v)) FROM events, tumble(ts, '1 day') GROUP BY 1, 2 $$,
    changes => 'retracting', clock_by => 'k', paused => true);

SELECT make('sales');
SELECT name FROM names ORDER BY name COLLATE "C";

-- Steps make nothing more.
CREATE TEMP TABLE at_first AS TABLE names;
INSERT INTO events VALUES (1, at('10:00'), 1), (1, at('13:00'), 2);
SELECT windowing.refresh('sales');
SELECT differences('TABLE names', 'TABLE at_first');

-- After a rename, all is as if it had been made under the new name, and the old name is free.
ALTER TABLE sales RENAME TO "Old sales";
SELECT differences($$SELECT replace(name, '"', '') FROM names$$, $$SELECT replace(name, 'sales', 'Old sales') FROM at_first$$);
SELECT make('sales');
SELECT differences($$SELECT * FROM names WHERE name NOT LIKE '%Old%'$$, 'TABLE at_first');
DROP TABLE sales;

-- So it is in another schema.
ALTER TABLE "Old sales" RENAME TO sales;
ALTER TABLE sales SET SCHEMA elsewhere;
SELECT count(*) FROM names WHERE name NOT LIKE '%elsewhere.sales%';
SELECT windowing.refresh(make('sales'));

-- Each still hears that a partition has been dropped, and so goes on counting its rows.
DROP TABLE events_old;
INSERT INTO events VALUES (2, at('14:00'), 1);
SELECT refreshed('elsewhere.sales');
SELECT refreshed('sales');

-- An index of the user's keeps its name.  A rename that a late table could not follow is refused.
CREATE INDEX ON sales (rank);
ALTER TABLE sales RENAME TO takings;
SELECT indexname FROM pg_indexes WHERE tablename = 'takings' ORDER BY 1;
CREATE TABLE other_late ();
SELECT error_of('ALTER TABLE takings RENAME TO other');
SELECT error_of(format('ALTER TABLE takings RENAME TO %s', repeat('x', 60)));

-- Long names that begin alike get different triggers.
SELECT count(make(repeat('y', 54) || n)) FROM generate_series(1, 2) n;
SELECT count(DISTINCT tgname) FROM pg_trigger WHERE tgrelid = 'events'::regclass AND tgname LIKE '%yyy%';
SET client_min_messages = warning;
DROP SCHEMA elsewhere CASCADE;

-- A name whose last word leaves no room for the stream's is the user's own, and stays.
SELECT windowing.create_stream('z', $$SELECT window_start, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
SELECT error_of(format('ALTER TABLE z_windowing_state RENAME TO z_%s', repeat('q', 61)));
ALTER TABLE z RENAME TO zz;
SELECT 'name kept', to_regclass('z_' || repeat('q', 61)) IS NOT NULL;
