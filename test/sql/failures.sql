-- No one row stops a stream, and a step that does fail says where.
\set ECHO none
\i test/include/setup.sql

-- The line of an error's context that names the step.
CREATE FUNCTION context_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    context text;
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    RETURN substring(context FROM 'step of stream [^\n]*');
END $$;
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE events (k text DEFAULT 'a', ts timestamptz DEFAULT at('10:00'), v numeric, word text);

-- A value may raise an error of any class: here 22003, 0A000 and 42601.
SELECT windowing.refresh(windowing.create_stream('hourly', $$SELECT window_start, sum(v::int) AS v, sum(numnode(word::tsquery)) AS nodes
                                                        FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
INSERT INTO events (v, word) VALUES (1e30, NULL), ('NaN', NULL), (2, 'a & & b'), (1, 'a & b');
SELECT refreshed('hourly');
SELECT data - 'ts', reason FROM hourly_late ORDER BY late_id;

-- Such rows can be deleted, repaired over and truncated.
DELETE FROM events WHERE v = 'NaN';
SELECT refreshed('hourly');
SELECT windowing.repair('hourly', '-infinity');
SELECT listed('hourly');
TRUNCATE events;
SELECT windowing.refresh('hourly');
SELECT 'pending rows, last error', pending_rows, last_error FROM windowing.streams;
DROP TABLE hourly;

-- A name that is not found may be no row's fault.  The step fails, and loses nothing.
CREATE FUNCTION setting(name text) RETURNS int IMMUTABLE STRICT RETURN current_setting('test.' || name)::int;
SET test.one = 1;
SELECT windowing.refresh(windowing.create_stream('hourly', $$SELECT window_start, sum(setting(word)) FROM events, tumble(ts, '1 hour') GROUP BY 1$$,
                                                 on_late => 'drop', paused => true));
INSERT INTO events (word) SELECT 'two' FROM generate_series(1, 500);
SELECT error_of($$SELECT windowing.refresh('hourly')$$), error_of($$SELECT windowing.repair('hourly', '-infinity')$$);
SET test.two = 2;
SELECT refreshed('hourly');

-- If it is the rows' fault, deleting them is enough, however many they are.
INSERT INTO events (word) SELECT CASE i WHEN 1 THEN 'one' ELSE 'none' END FROM generate_series(1, 500) i;
SELECT error_of($$SELECT windowing.refresh('hourly')$$);
DELETE FROM events WHERE word = 'none';
SELECT refreshed('hourly');
DROP TABLE hourly;

-- On processing time, a row that passes shows that the fault is the other's.
SELECT windowing.create_stream('hourly', $$SELECT window_start, sum(setting(word)) FROM events, tumble(now(), '1000 years') GROUP BY 1$$, paused => true);
INSERT INTO events (word) VALUES ('none');
SELECT error_of($$SELECT windowing.refresh('hourly')$$);
INSERT INTO events (word) VALUES ('two');
SELECT windowing.refresh('hourly');
SELECT 'sum, why the other row was set aside', sum, reason FROM hourly, hourly_late;
DROP TABLE hourly;
TRUNCATE events;

-- An error names the stream, the window and the key.
SELECT windowing.refresh(windowing.create_stream('hourly', $$SELECT k, window_start, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
ALTER TABLE hourly ADD CHECK (sum < 10);
INSERT INTO events (k, v) VALUES ('a', 1), ('b', 10), ('c', 1);
SELECT context_of($$SELECT windowing.refresh('hourly')$$);
DROP TABLE hourly;

-- An aggregate that overflows stops the stream only until the rows are corrected.
CREATE TABLE readings (k text, ts timestamptz DEFAULT at('10:00'), v float8);
SELECT windowing.refresh(windowing.create_stream('hourly', $$SELECT k, window_start, sum(v) FROM readings, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
INSERT INTO readings (k, v) VALUES ('a', 1e308), ('a', 1e308);
SELECT error_of($$SELECT windowing.refresh('hourly')$$);
UPDATE readings SET v = 1;
SELECT windowing.repair('hourly', '-infinity');
SELECT listed('hourly');
