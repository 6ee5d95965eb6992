-- What the pane plan looks like, and when it stands aside.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
CREATE TABLE events (id int PRIMARY KEY, k int, ts timestamptz, v float8, note json);
INSERT INTO events SELECT i, i % 4, at('00:00') + i * interval '4 s', i % 10, '{}' FROM generate_series(0, 19999) i;
ANALYZE events;

-- It needs no LOAD, even for a backend's first query.
\c -
EXPLAIN (COSTS OFF) SELECT k, window_start, count(*) FROM test.events, hop(ts, '1 hour', '10 minutes') GROUP BY 1, 2 HAVING sum(v) > 0 ORDER BY 1, 2;
\set ECHO none
SET search_path = test, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';

-- The nodes of a query's plan that these tests care about, from the top down.
CREATE FUNCTION nodes(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    RETURN (SELECT string_agg(coalesce(n->>'Custom Plan Provider', n->>'Node Type'), ' < ') FROM jsonb_path_query(plan, 'strict $.**?(exists(@."Node Type"))') n
            WHERE n->>'Node Type' IN ('Custom Scan', 'Function Scan', 'Gather Merge', 'Index Scan'));
END $$;
\set ECHO all

-- Sessions have a plan too.  The list after it shows which queries get the pane plan and which do not.
EXPLAIN (COSTS OFF) SELECT k, window_end, array_agg(v ORDER BY v) FROM events, session(ts, '1 minute') GROUP BY 1, 2;
SELECT nodes(format('SELECT %s FROM events, %s', columns, rest)) AS plan, rest FROM (VALUES
    ('count(*)', $$tumble(ts, '1 h') GROUP BY window_end, k + 1$$),
    ('note, count(*)', $$tumble(ts, '1 h') GROUP BY id, window_start$$),
    ('max(ts - window_start)', $$tumble(ts, '1 h') GROUP BY window_start$$),
    ('count(*)', $$tumble(ts, '1 h') GROUP BY ROLLUP (window_start)$$),
    ('count(*)', $$tumble(ts, '1 h', 'Etc/GMT+' || k) GROUP BY window_start$$),
    ('count(*)', $$tumble(ts, '1 h') WHERE ts > window_start + '1 min' GROUP BY window_start$$),
    ('count(*)', $$tumble(ts, '1 h') GROUP BY window_start::date$$),
    ('count(*)', $$cumulate(ts, '1 h', '10 min') GROUP BY window_start$$),
    ('count(*)', $$tumble(ts, '1 d') d, session(ts, '1 min') s GROUP BY d.window_start, s.window_start$$)) q (columns, rest) \g (format=unaligned)

-- Where session and sliding have no meaning, they say so.
SELECT split_part(error_of('SELECT count(*) FROM ' || rest), E'\n', 1) FROM unnest(ARRAY[
    $$events, session(ts, '1 min') GROUP BY k$$, $$events, sliding(ts, '1 min') GROUP BY CUBE (k, window_start)$$,
    $$events LEFT JOIN session(ts, '1 min') ON true GROUP BY window_start$$, $$events, session(ts, (k + 1) * interval '1 min') GROUP BY k, window_start$$,
    $$events, session(ts, '1 min') WHERE ts > window_start GROUP BY window_start$$]) rest \g (format=unaligned tuples_only)

-- With the pane plan turned off, tumble runs as a function, but session still needs the plan.
SET windowing.enable_panes = off;
SELECT nodes($$SELECT count(*) FROM events, tumble(ts, '1 h') GROUP BY window_start$$) AS tumble, nodes($$SELECT count(*) FROM events, session(ts, '1 h') GROUP BY window_start$$) AS session;
RESET windowing.enable_panes;

-- A condition on the bounds narrows the scan, through a view too.
CREATE INDEX ON events (ts);
CREATE VIEW hourly AS SELECT window_start, window_end, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM hourly WHERE window_start BETWEEN '2025-01-01 03:00Z' AND '2025-01-01 04:00Z';
SELECT * FROM hourly WHERE window_start BETWEEN '2025-01-01 03:00Z' AND '2025-01-01 04:00Z';
SELECT count(*) AS windows FROM hourly WHERE window_end > '4714-11-24 00:00Z BC' AND window_start < '294276-12-31 23:59Z';

-- Conditions that read no column still apply.
SELECT count(*) AS sessions FROM (SELECT FROM events, session(ts, '1 min') WHERE current_user = 'nobody at all' GROUP BY window_start) s;

-- Keys and times that an outer join can make NULL.
SELECT one, count(*), count(DISTINCT two) FROM events LEFT JOIN (SELECT 1 AS k, 1 AS one, 2 AS two) x USING (k), session(ts + coalesce(one, 0) * interval '1 s', '1 h')
GROUP BY one, window_start ORDER BY 1;

SELECT count(*) FROM events LEFT JOIN ((SELECT 1 AS x) a JOIN (SELECT 1 AS x) b USING (x)) j ON x = k, tumble(ts, '1 day') WHERE j IS NULL GROUP BY window_start;

-- Generic plans, rescans and cursors.
PREPARE sized(interval) AS SELECT count(*) AS windows FROM (SELECT FROM events, tumble(ts, $1) GROUP BY window_start) s;
SET plan_cache_mode = force_generic_plan;
EXECUTE sized('1 hour');
EXECUTE sized('2 hours');
EXECUTE sized(NULL);
SELECT gap, (SELECT count(*) FROM (SELECT FROM events, session(ts, gap) WHERE id < n GROUP BY k, window_start) s)
FROM (VALUES (interval '15 s', 10), ('16 s', 10), ('15 s', 20)) v (gap, n);

-- An argument that is also a key.
SELECT size, count(*) FROM unnest('{12 h,6 h}'::interval[]) size, LATERAL (SELECT size AS k FROM events, tumble(ts, size) GROUP BY 1, window_start) s WHERE k = size GROUP BY 1 ORDER BY 1;
SELECT current_setting('TimeZone'), count(*) FROM events, tumble(ts, '1 day', current_setting('TimeZone')) GROUP BY 1, window_start;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM hourly;
FETCH LAST FROM c;
FETCH FIRST FROM c;
COMMIT;

-- The built-in aggregates' own answers and errors.
CREATE TABLE floats (g text, x float8);
INSERT INTO floats VALUES ('nan', 1), ('nan', 'NaN'), ('all nan', 'NaN'), ('inf', 'Infinity'), ('inf', 1), ('both', 'Infinity'), ('both', '-Infinity'),
                     ('zero', '-0'), ('null', NULL), ('large', 1e150), ('large', 1e150);
SELECT differences($$SELECT (g, sum(x), avg(x), min(x), max(x), count(x))::text FROM floats, tumble(at('10:00'), '1 h') GROUP BY g, window_start$$,
                   $$SELECT (g, sum(x), avg(x), min(x), max(x), count(x))::text FROM floats GROUP BY g$$);
SELECT call, error_of(format($$SELECT %s FROM unnest('%s'::float8[]) x, tumble(now(), '1 h') GROUP BY window_start$$, call, xs)) AS ours,
       error_of(format($$SELECT %s FROM unnest('%s'::float8[]) x$$, call, xs)) AS stock
FROM (VALUES ('sum(x)', '{1e308,1e308}'), ('avg(x)', '{1e200,-1e200}'), ('sum(x)', '{1e200,-1e200}'), ('sum(1 / x) FILTER (WHERE x <> 0)', '{0,1}')) v (call, xs) \g (format=unaligned)
SELECT sum(x), avg(x) FROM unnest('{9223372036854775807,9223372036854775807,9223372036854775806}'::int8[]) x, tumble(now(), '1 h') GROUP BY window_start;

-- A final function's result is not changed by what reads it, nor a state by the client's encoding.
CREATE FUNCTION wrap(n int) RETURNS int[] LANGUAGE plpgsql IMMUTABLE AS $$ DECLARE a int[]; BEGIN a[1] := n; RETURN a; END $$;
CREATE AGGREGATE wrapped_sum(int) (SFUNC = int4pl, STYPE = int, COMBINEFUNC = int4pl, FINALFUNC = wrap);
SELECT array_append(wrapped_sum(k), 1), array_append(wrapped_sum(k), 2) FROM events, tumble(ts, '1 day') GROUP BY window_start;
SET client_encoding = 'LATIN1';
SELECT cardinality(array_agg(convert_from('\xe282ac', 'UTF8'))) FROM events, tumble(ts, '1 day') GROUP BY window_start;
RESET client_encoding;

-- A parallel plan is chosen from the table's own statistics.
SET parallel_setup_cost = 10;
SET min_parallel_table_scan_size = 0;
SELECT nodes($$SELECT k, sum(v) FROM events, tumble(ts, '1 h') GROUP BY k, window_start$$);

-- A grouped column can be compared with a bound, or mixed with one, even if a grouped primary key determines it.
CREATE TABLE members (id int PRIMARY KEY, joined timestamptz);
INSERT INTO members VALUES (0, at('00:00')), (1, at('12:00'));
SELECT m.id, window_start - joined AS after_joining, count(*) FROM events JOIN members m ON m.id = k, session(ts, '1 h')
WHERE window_start >= joined GROUP BY m.id, joined, window_start, window_start - joined;
