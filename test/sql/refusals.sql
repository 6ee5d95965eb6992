-- What cannot be kept current, or has no meaning, is refused with a reason and a way forward.  See also hints.sql.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE events (k int, ts timestamptz, z text, v int);
CREATE INDEX ON events (ts);
CREATE VIEW events_view AS TABLE events;
CREATE TABLE other (k int);
CREATE VIEW lucky AS SELECT k FROM other WHERE random() < 0.5;
CREATE TABLE parted (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE TABLE parent (ts timestamptz);
CREATE TABLE child () INHERITS (parent);
CREATE TEMP TABLE scratch (ts timestamptz);
\set ECHO none

-- These queries are refused.  HOURLY stands for a generator of one-hour windows.
SELECT error_of(format('SELECT windowing.create_stream(''refused'', %L)', replace(query, 'HOURLY', $$tumble(ts, '1 hour')$$))) FROM unnest(ARRAY[
    'SELECT window_start FROM events, HOURLY WHERE random() < 0.5 GROUP BY 1',
    $$SELECT window_start FROM events, HOURLY WHERE ts > now() - interval '1 day' GROUP BY 1$$,
    'SELECT window_start FROM parent, HOURLY GROUP BY 1',
    'SELECT window_start FROM scratch, HOURLY GROUP BY 1',
    'SELECT window_start FROM events LEFT JOIN HOURLY ON true GROUP BY 1',
    'SELECT window_start FROM events JOIN lucky USING (k), HOURLY GROUP BY 1',
    'SELECT window_start FROM events, HOURLY WHERE k IN (SELECT v FROM events_view) GROUP BY 1',
    'SELECT window_start FROM events JOIN (TABLE other FOR SHARE) o USING (k), HOURLY GROUP BY 1',
    'SELECT window_start FROM (TABLE parted UNION ALL TABLE part) u, HOURLY GROUP BY 1',
    'SELECT window_start FROM events, HOURLY WHERE events.tableoid > 0 GROUP BY 1',
    'SELECT window_start FROM ONLY parted, HOURLY GROUP BY 1',
    'SELECT a.window_start FROM events, HOURLY a, HOURLY b GROUP BY 1',
    $$SELECT window_start FROM events, hop(ts, '1 hour', '1 minute', z) GROUP BY 1$$,
    $$SELECT window_start FROM events, tumble(ts, k * interval '1 hour') GROUP BY 1$$,
    $$SELECT window_start, count(DISTINCT k) FROM events, tumble(now(), '1 hour') GROUP BY 1$$,
    'SELECT window_start, sum(k), sum(v) FROM events, HOURLY GROUP BY 1',
    'SELECT window_start FROM events, HOURLY GROUP BY 1; DROP TABLE events',
    'DELETE FROM events']) query;

-- These options are invalid, or do not suit the kind of window.
SELECT error_of(format($$SELECT windowing.create_stream('refused', 'SELECT window_start, count(*) AS n FROM events, %s(ts, ''1 hour'') GROUP BY 1', %s)$$, kind, options)) FROM (VALUES
    ('tumble', $$grace => '-1 s'$$), ('tumble', $$on_late => 'ignore'$$), ('tumble', $$early => 'n > 1'$$),
    ('sliding', $$close_when => 'n > 1'$$), ('sliding', $$changes => 'discarding'$$),
    ('tumble', $$close_when => 'n + 1'$$), ('tumble', $$close_when => 'nope > 1'$$), ('tumble', $$close_when => 'n > 1; DROP TABLE events'$$),
    ('tumble', $$close_when => 'true FROM events'$$), ('tumble', $$close_when => 'true) OR (true'$$), ('tumble', $$close_when => 'sum(n) > 1'$$),
    ('tumble', $$close_when => 'EXISTS (TABLE events)'$$)) o (kind, options);

-- A condition is refused for a query that does not group.
SELECT error_of($$SELECT windowing.create_stream('refused', 'SELECT k FROM events, tumble(ts, ''1 hour'')', close_when => 'k > 1')$$);

-- With its bound, this has one grouping column too many.
SELECT error_of(format($$SELECT windowing.create_stream('refused', %L)$$,
                       format($$SELECT count(*) FROM events, tumble(ts, '1 hour') GROUP BY window_start, %s$$, string_agg('k + ' || n, ', '))))
FROM generate_series(1, 32) n;

-- These names are malformed, taken, temporary, too long or missing.
SELECT error_of(format($$SELECT windowing.create_stream(%L, 'SELECT window_start FROM events, tumble(ts, ''1 hour'') GROUP BY 1')$$, name))
FROM unnest(ARRAY['two words', 'events', 'pg_temp.refused', repeat('x', 60), NULL]) name;
\set ECHO all

-- Nothing is left of any of them.
SELECT 'streams, triggers', count(*), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass) FROM windowing.streams;
