-- No one row stops a stream, and a step that does fail says where.
\set ECHO none
\i test/include/setup.sql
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
CREATE TABLE e (k text DEFAULT 'a', ts timestamptz DEFAULT at('10:00'), v numeric, word text);

-- A value may raise an error of any class: here 22003, 0A000, 42601 and 42704.
CREATE FUNCTION length_in(language text) RETURNS int IMMUTABLE STRICT RETURN length(to_tsvector(language::regconfig, 'word'));
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT window_start, sum(v::int) AS v, sum(numnode(word::tsquery)) AS nodes
                                                        FROM e, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
SELECT windowing.refresh(windowing.create_stream('named', $$SELECT window_start, sum(length_in(word)) FROM e, tumble(ts, '1 hour') GROUP BY 1$$,
                                                 paused => true));
INSERT INTO e (v, word) VALUES (1e30, NULL), ('NaN', NULL), (2, 'a & & b'), (1, 'simple'), (4, 'klingon');
SELECT refreshed('s'), refreshed('named');
SELECT data - 'ts', reason FROM s_late ORDER BY late_id;
SELECT data - 'ts', reason FROM named_late ORDER BY late_id;

-- Such rows can be deleted, repaired over and truncated.
DELETE FROM e WHERE v = 'NaN';
SELECT refreshed('s'), refreshed('named');
SELECT windowing.repair('s', '-infinity'), windowing.repair('named', '-infinity');
SELECT listed('s'), listed('named');
TRUNCATE e;
SELECT windowing.refresh('s'), windowing.refresh('named');
SELECT name, pending_rows, last_error FROM windowing.streams ORDER BY 1;
DROP TABLE s, named;

-- An error names the stream, the window and the key.
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, sum(v) FROM e, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
ALTER TABLE s ADD CHECK (sum < 10);
INSERT INTO e (k, v) VALUES ('a', 1), ('b', 10), ('c', 1);
SELECT context_of($$SELECT windowing.refresh('s')$$);
DROP TABLE s;

-- An aggregate that overflows stops the stream only until the rows are corrected.
CREATE TABLE f (k text, ts timestamptz DEFAULT at('10:00'), v float8);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, sum(v) FROM f, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
INSERT INTO f (k, v) VALUES ('a', 1e308), ('a', 1e308);
SELECT error_of($$SELECT windowing.refresh('s')$$);
UPDATE f SET v = 1;
SELECT windowing.repair('s', '-infinity');
SELECT listed('s');
