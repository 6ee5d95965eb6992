-- What PostgreSQL lets change under a stream's open windows.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;
CREATE TYPE pair AS (a int, b int);
CREATE TYPE mood AS ENUM ('low');
CREATE TABLE events (ts timestamptz DEFAULT at('10:00'), k int DEFAULT 1, v int, p pair, m mood, w int GENERATED ALWAYS AS (v * 2) STORED);

-- An aggregate's state.
CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, COMBINEFUNC = int4pl);
SELECT windowing.create_stream('totals', $$SELECT window_start, total(v) FROM events, tumble(ts, '1 day') GROUP BY 1$$, paused => true);
INSERT INTO events (v) VALUES (400000000);
SELECT refreshed('totals');
CREATE FUNCTION add(numeric, int) RETURNS numeric IMMUTABLE RETURN $1 + $2;
CREATE OR REPLACE AGGREGATE total(int) (SFUNC = add, STYPE = numeric, INITCOND = 0, COMBINEFUNC = numeric_add, FINALFUNC = int4);
INSERT INTO events (v) VALUES (1);
SELECT refreshed('totals');
DROP TABLE totals;

-- The fields of a row that a state holds.
CREATE TABLE codes AS SELECT 1 AS k, 400000000 AS code;
SELECT windowing.create_stream('totals', $$SELECT window_start, latest(codes, ts)::text FROM events JOIN codes USING (k), tumble(ts, '1 day') GROUP BY 1$$, paused => true);
SELECT refreshed('totals');
ALTER TABLE codes ALTER code TYPE text;
INSERT INTO events (ts) VALUES (at('09:00'));
SELECT refreshed('totals');
DROP TABLE totals;
TRUNCATE events;

-- A key's fields and labels.  Its state is kept, as it must be on processing time.
SELECT windowing.create_stream('totals', $$SELECT p, m, window_start, sum(v::numeric) FROM events, tumble(now(), '1000 years') GROUP BY 1, 2, 3$$, paused => true);
INSERT INTO events (p, m, v) VALUES ((1, 2), 'low', 1);
SELECT windowing.refresh('totals');
ALTER TYPE pair ADD ATTRIBUTE c int;
ALTER TYPE mood RENAME VALUE 'low' TO 'lower';
INSERT INTO events (p, m, v) VALUES ((1, 2, NULL), 'lower', 2);
SELECT windowing.refresh('totals');
SELECT 'keys, sum, finality, keys in the state', p, m, sum, is_final, key_1, key_2 FROM totals, totals_windowing_state;
DROP TABLE totals;

-- The primary key, with a late row queued.
CREATE TABLE keyed (id int PRIMARY KEY, other int, ts timestamptz);
SELECT windowing.create_stream('totals', $$SELECT window_start FROM keyed, tumble(ts, '1 day') GROUP BY 1$$, paused => true);
INSERT INTO keyed VALUES (1, 101, NULL);
ALTER TABLE keyed DROP CONSTRAINT keyed_pkey, ADD PRIMARY KEY (other);
SELECT windowing.refresh('totals');
SELECT 'key of the late row', data FROM totals_late;
DROP TABLE totals;

-- A generated column's expression, which 17 and later can change.
SELECT windowing.create_stream('totals', $$SELECT window_start, sum(w) FROM events, tumble(ts, '1 day') GROUP BY 1$$, paused => true);
SELECT refreshed('totals');
SELECT 'accepted just where supported', (error_of('ALTER TABLE events ALTER w SET EXPRESSION AS (v * 100)') = 'no error') = (:SERVER_VERSION_NUM >= 170000);
INSERT INTO events (v) VALUES (1);
SELECT windowing.refresh('totals');
SELECT 'sum equals that of the source', sum = (SELECT sum(w) FROM events) FROM totals;

-- The same for the generation expression of one partition.
CREATE TABLE parts (ts timestamptz DEFAULT at('10:00'), v int DEFAULT 1, w int GENERATED ALWAYS AS (v) STORED) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parts DEFAULT;
INSERT INTO parts DEFAULT VALUES;
SELECT windowing.refresh(windowing.create_stream('of_parts', $$SELECT window_start, sum(w) FROM parts, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
SELECT 'accepted just where supported', (error_of('ALTER TABLE part ALTER w SET EXPRESSION AS (v * 100)') = 'no error') = (:SERVER_VERSION_NUM >= 170000);
INSERT INTO parts DEFAULT VALUES;
SELECT windowing.refresh('of_parts');
SELECT 'sum follows the expression', sum = CASE WHEN :SERVER_VERSION_NUM >= 170000 THEN 200 ELSE 2 END FROM of_parts;

-- A field of a row that a state holds is altered, and keeps its type.  The state can still be dumped, and steps go on.
CREATE TABLE labels AS SELECT 1 AS v, 'one'::varchar(10) AS label;
SELECT windowing.refresh(windowing.create_stream('labelled', $$SELECT window_start, count(DISTINCT labels) FROM parts JOIN labels USING (v), tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
ALTER TABLE labels ALTER label TYPE varchar(20);
SELECT 'states printed', count(roots::text) FROM labelled_windowing_state;
INSERT INTO parts DEFAULT VALUES;
SELECT windowing.refresh('labelled');
SELECT 'distinct rows in the stream and in the source', count, (SELECT count(DISTINCT labels) FROM parts JOIN labels USING (v)) FROM labelled;
