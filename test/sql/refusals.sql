-- What cannot be kept current, or has no meaning, is refused with a reason and a way forward.  See also hints.sql.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE e (k int, ts timestamptz, z text, v int);
CREATE INDEX ON e (ts);
CREATE VIEW ev AS TABLE e;
CREATE TABLE other (k int);
CREATE VIEW lucky AS SELECT k FROM other WHERE random() < 0.5;
CREATE TABLE parted (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE TABLE parent (ts timestamptz);
CREATE TABLE child () INHERITS (parent);
CREATE TEMP TABLE scratch (ts timestamptz);
\set ECHO none
SELECT error_of(format('SELECT windowing.create_stream(''s'', %L)', replace(query, 'HOURLY', $$tumble(ts, '1 hour')$$))) FROM unnest(ARRAY[
    'SELECT window_start FROM e, HOURLY WHERE random() < 0.5 GROUP BY 1',
    $$SELECT window_start FROM e, HOURLY WHERE ts > now() - interval '1 day' GROUP BY 1$$,
    'SELECT window_start FROM parent, HOURLY GROUP BY 1',
    'SELECT window_start FROM scratch, HOURLY GROUP BY 1',
    'SELECT window_start FROM e LEFT JOIN HOURLY ON true GROUP BY 1',
    'SELECT window_start FROM e JOIN lucky USING (k), HOURLY GROUP BY 1',
    'SELECT window_start FROM e, HOURLY WHERE k IN (SELECT v FROM ev) GROUP BY 1',
    'SELECT window_start FROM e JOIN (TABLE other FOR SHARE) o USING (k), HOURLY GROUP BY 1',
    'SELECT window_start FROM (TABLE parted UNION ALL TABLE part) u, HOURLY GROUP BY 1',
    'SELECT window_start FROM e, HOURLY WHERE e.tableoid > 0 GROUP BY 1',
    'SELECT window_start FROM ONLY parted, HOURLY GROUP BY 1',
    'SELECT a.window_start FROM e, HOURLY a, HOURLY b GROUP BY 1',
    $$SELECT window_start FROM e, hop(ts, '1 hour', '1 minute', z) GROUP BY 1$$,
    $$SELECT window_start FROM e, tumble(ts, k * interval '1 hour') GROUP BY 1$$,
    $$SELECT window_start, count(DISTINCT k) FROM e, tumble(now(), '1 hour') GROUP BY 1$$,
    'SELECT window_start, sum(k), sum(v) FROM e, HOURLY GROUP BY 1',
    'SELECT window_start FROM e, HOURLY GROUP BY 1; DROP TABLE e',
    'DELETE FROM e']) query;

SELECT error_of(format($$SELECT windowing.create_stream('s', 'SELECT window_start, count(*) AS n FROM e, %s(ts, ''1 hour'') GROUP BY 1', %s)$$, kind, options)) FROM (VALUES
    ('tumble', $$grace => '-1 s'$$), ('tumble', $$on_late => 'ignore'$$), ('tumble', $$early => 'n > 1'$$),
    ('sliding', $$close_when => 'n > 1'$$), ('sliding', $$changes => 'discarding'$$),
    ('tumble', $$close_when => 'n + 1'$$), ('tumble', $$close_when => 'nope > 1'$$), ('tumble', $$close_when => 'n > 1; DROP TABLE e'$$),
    ('tumble', $$close_when => 'true FROM e'$$), ('tumble', $$close_when => 'true) OR (true'$$), ('tumble', $$close_when => 'sum(n) > 1'$$),
    ('tumble', $$close_when => 'EXISTS (TABLE e)'$$)) o (kind, options);

SELECT error_of($$SELECT windowing.create_stream('s', 'SELECT k FROM e, tumble(ts, ''1 hour'')', close_when => 'k > 1')$$);

SELECT error_of(format($$SELECT windowing.create_stream(%L, 'SELECT window_start FROM e, tumble(ts, ''1 hour'') GROUP BY 1')$$, name))
FROM unnest(ARRAY['two words', 'e', 'pg_temp.s', repeat('x', 60), NULL]) name;
\set ECHO all

-- Nothing is left of any of them.
SELECT count(*), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'e'::regclass) FROM windowing.streams;
