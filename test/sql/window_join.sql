-- Rows joined to their windows outside the pane plan, and table forms that the planner sees through.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all
CREATE TABLE events (id int PRIMARY KEY, k int, ts timestamptz, local timestamp, zone text);
INSERT INTO events SELECT i, i % 4, at('00:00') + i * interval '1 min', timestamp '2025-01-01' + i * interval '1 min', pick('Asia/Kolkata', 'America/Denver', NULL) FROM generate_series(1, 3000) i;
INSERT INTO events VALUES (0, 0, NULL, NULL, NULL), (-1, 0, 'infinity', 'infinity', NULL);
CREATE INDEX ON events (ts);
CREATE INDEX ON events (local);
ANALYZE events;

-- The plan of a query that has been run, as JSON.
CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN plan;
END $$;

-- Whether a query scans one of our functions, and whether it gives what it would with them all running as plain functions.
CREATE FUNCTION against_functions(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text := CASE WHEN plan_of(query) @? 'strict $.**?(@."Node Type" == "Function Scan")' THEN 'function' ELSE 'quick' END;
BEGIN
    EXECUTE format('CREATE TEMP TABLE quick AS SELECT q::text FROM (%s) q', query);
    SET LOCAL windowing.enable_panes = off;
    outcome = outcome || CASE differences('TABLE quick', format('SELECT q::text FROM (%s) q', query)) WHEN 0 THEN ', same' ELSE ', DIFFERENT' END;
    RESET windowing.enable_panes;
    DROP TABLE quick;
    RETURN outcome;
END $$;
SELECT against_functions(query), query FROM unnest(ARRAY[
    $$SELECT * FROM events, tumble(ts, '1 h')$$,
    $$SELECT id, window_end FROM events, hop(local::date, '3 days', '1 day') WHERE window_start < local - interval '1 day'$$,
    $$SELECT id, w.window_start FROM events LEFT JOIN cumulate(ts, '1 h', '20 min') w ON true$$,
    $$SELECT id, w.window_start FROM events LEFT JOIN tumble(ts, '1 h') w ON window_start = ts$$,
    $$SELECT id, window_start FROM events, hop(ts, '1 day', nullif(k, 0) * interval '8 h', zone)$$,
    $$SELECT id, w FROM events, tumble(ts, '1 h') w$$,
    $$SELECT a.id, b.id, window_end FROM events a LEFT JOIN events b ON b.id = a.id * 2, tumble(b.ts, '1 h')$$,
    $$SELECT a.id, s.* FROM events a LEFT JOIN (SELECT id, coalesce(window_end, at('00:00')) FROM events, tumble(ts, '1 h') WHERE k = 1) s USING (id)$$,
    $$SELECT d.window_start, h.window_start FROM events, tumble(ts, '1 h') h, tumble(h.window_end, '1 day') d$$,
    $$SELECT size, (SELECT max(window_end) FROM (SELECT window_end FROM events, hop(ts, size, '1 h') LIMIT 1) s) FROM (VALUES (interval '2 h'), ('5 h'), (NULL)) v (size)$$,
    $$SELECT * FROM hop(NULL::events, 'local', '1 h', '30 min') WHERE window_end <= at('03:00')$$,
    $$SELECT window_start, sum((event->>'k')::int) FROM tumble('events', 'ts', '1 day', origin => '2001-01-01 00:00+05') GROUP BY ROLLUP (1)$$,
    $$SELECT * FROM session(NULL::events, 'local', '3 min', '{k}') WHERE window_start > at('01:00')$$,
    $$SELECT a.window_start, count(*) FROM tumble('events', 'ts', '1 day') a JOIN tumble('events', 'ts', '1 h') b ON a.event->'id' = b.event->'id' GROUP BY 1$$,
    $$SELECT name, count(*) FROM (VALUES ('ts'), ('local')) v (name), tumble('events', name, '1 day') GROUP BY 1$$]) query;

-- They read only what they need: ten rows for a LIMIT, and about an hour for a range, even through a view.
CREATE VIEW labelled AS SELECT id, window_start FROM events, tumble(ts, '1 h');
SELECT (SELECT sum((n->>'Actual Rows')::numeric + coalesce((n->>'Rows Removed by Filter')::numeric, 0))::int
        FROM jsonb_path_query(plan_of('SELECT * FROM ' || rest), 'strict $.**?(@."Relation Name" == "events")') n), rest
FROM unnest(ARRAY[
    $$tumble(NULL::events, 'ts', '1 h') LIMIT 10$$, $$tumble('events', 'ts', '1 h') LIMIT 10$$,
    $$tumble(NULL::events, 'ts', '1 h') WHERE window_start = at('02:00')$$, $$tumble('events', 'local', '1 h') WHERE window_end = at('02:00')$$,
    $$labelled WHERE window_start = (SELECT at('02:00'))$$, $$events JOIN tumble(ts, '1 h') ON window_start = at('02:00')$$]) rest;

-- A generic plan takes the lengths as parameters, and follows the table's name.
SET plan_cache_mode = force_generic_plan;
PREPARE counted(text) AS SELECT count(DISTINCT window_start) FROM tumble('events', 'ts', $1);
EXECUTE counted('1 day');
EXECUTE counted('12 h');
ALTER TABLE events RENAME TO gone;
EXECUTE counted('1 day');
SELECT count(*) FROM tumble('events', 'ts', '1 h') WHERE to_regclass('events') IS NOT NULL;
ALTER TABLE gone RENAME TO events;

-- It has the caller's rights and policies, even if it was made for another.
CREATE ROLE regress_windowing_reader;
GRANT USAGE ON SCHEMA test TO regress_windowing_reader;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY first_day ON events USING (id < 1000);
EXECUTE counted('1 day');
SET ROLE regress_windowing_reader;
EXECUTE counted('1 day');
RESET ROLE;
GRANT SELECT ON events TO regress_windowing_reader;
SET ROLE regress_windowing_reader;
EXECUTE counted('1 day');
RESET ROLE;
DROP OWNED BY regress_windowing_reader;
DROP ROLE regress_windowing_reader;

-- Cursors that go back, and statements that lock or change rows.
BEGIN;
DECLARE windows SCROLL CURSOR FOR SELECT id, window_start FROM events, hop(ts, '2 h', '1 h') ORDER BY id;
FETCH 3 FROM windows;
FETCH PRIOR FROM windows;
COMMIT;
SELECT id, window_end FROM events, tumble(ts, '1 h') WHERE id = 1 FOR UPDATE OF events;
UPDATE events SET ts = window_end FROM tumble(NULL::events, 'ts', '1 h') WHERE (event).id = id AND id = 1 RETURNING ts;

-- With no rows, a grand total still has its group.
SELECT window_start, count(*), count(DISTINCT k) FROM events, tumble(ts, '1 day') WHERE zone = 'nowhere' OR k + 0 > 9 GROUP BY ROLLUP (window_start);

-- As in any plan, a cheap condition guards a costly one that is written before it.
CREATE FUNCTION per_second(since interval) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 1 / extract(epoch FROM since); END';
CREATE TABLE seconds AS SELECT at('10:00') + i * interval '1 s' AS ts, i, i::text AS digits FROM generate_series(0, 7199) i;
SELECT 'rows that pass both conditions', count(*) FROM seconds, tumble(ts, '1 h') WHERE per_second(ts - window_start) > 0 AND ts > window_start;

-- A size from a subquery beside another generator, and a field of an anonymous row.
SELECT 'rows with both windows', count(*) FROM seconds, tumble(ts, (SELECT interval '1 min' * (i + 1))) a, tumble(ts, '1 h') b WHERE i > 0;
SELECT error_of($$ EXPLAIN VERBOSE SELECT (r).f1, window_start FROM (SELECT ts, ROW(i, digits) r FROM seconds OFFSET 0) s, tumble(ts, '1 h') $$);

-- A table form over a view does not bring the view's functions into a parallel plan.
CREATE FUNCTION careful(t text) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN t::int; EXCEPTION WHEN OTHERS THEN RETURN NULL; END';
CREATE VIEW numbers AS SELECT ts, careful(digits) AS n FROM seconds WHERE digits LIKE '%777%';
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT window_start, sum((event).n) FROM tumble(NULL::numbers, 'ts', '1 day') GROUP BY 1;

-- With row_security off, a prepared table form fails as a prepared query does, even if the policy is behind a view.
CREATE ROLE regress_windowing_reader;
GRANT USAGE ON SCHEMA test TO regress_windowing_reader;
CREATE VIEW passed_on WITH (security_invoker) AS TABLE events;
GRANT SELECT ON events, passed_on TO regress_windowing_reader;
SET ROLE regress_windowing_reader;
PREPARE plain AS SELECT count(ts) FROM events WHERE isfinite(ts);
PREPARE of_table AS SELECT count(*) FROM tumble(NULL::events, 'ts', '1 h');
PREPARE of_view AS SELECT count(*) FROM tumble(NULL::passed_on, 'ts', '1 h');
EXECUTE plain \; EXECUTE of_table \; EXECUTE of_view;
SET row_security = off;
SELECT name, error_of('EXECUTE ' || name) FROM unnest('{plain,of_table,of_view}'::text[]) name;
RESET row_security;
RESET ROLE;
DROP OWNED BY regress_windowing_reader;
DROP ROLE regress_windowing_reader;
