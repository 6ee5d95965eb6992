-- The table forms, the aggregates, session_of and window_series.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
CREATE TABLE "Page Views" (id int, "Seen At" timestamptz, t text, day date, v float8);
INSERT INTO "Page Views" VALUES (1, at('10:01'), 'a', '2025-01-01', 1), (2, at('10:04'), 'b', '2025-01-02', 4), (3, at('10:20'), 'a', '2025-01-09', NULL),
                                (4, at('10:21'), 'a', NULL, 2), (5, NULL, 'a', NULL, 8);

-- A table form takes a row type or a table's name, and a column's name, quoted or not.
SELECT window_start, (event).id, (event).t FROM tumble(NULL::"Page Views", 'Seen At', '5 minutes');
SELECT * FROM tumble('"Page Views"', '"Seen At"', '1 hour') LIMIT 1;
SET TimeZone = 'Asia/Tokyo';
SELECT window_start AT TIME ZONE 'UTC' AS utc_start, event->'id' AS id FROM tumble('test."Page Views"', 'DAY', interval '1 week');
SET TimeZone = 'UTC';
SELECT window_start, window_end, (event).id FROM session(NULL::"Page Views", 'Seen At', '5 minutes', partition_by => '{t}') ORDER BY 3;

-- It reads a view too, and takes lengths that are typed, untyped or named.
CREATE VIEW page_views AS SELECT id, "Seen At" AS ts, t AS k, v FROM "Page Views";
SELECT (SELECT count(*) FROM hop('page_views', 'ts', '10 minutes', '5 minutes')) AS hop,
       (SELECT count(*) FROM hop('page_views', 'ts', interval '10 minutes', '5 minutes', 'Europe/Paris')) AS typed_size,
       (SELECT count(*) FROM hop('page_views', 'ts', '10 minutes', interval '5 minutes')) AS typed_slide,
       (SELECT count(*) FROM hop(NULL::page_views, 'ts', slide => '5 minutes', size => '10 minutes')) AS named,
       (SELECT count(*) FROM cumulate('page_views', 'ts', '30 minutes', '10 minutes', origin => '2025-01-01')) AS cumulate,
       (SELECT count(DISTINCT window_start) FROM session('page_views', 'ts', '5 minutes')) AS sessions;

-- A bad table, column, length or zone is an error, and a name is never run as SQL.
SELECT error_of('SELECT * FROM ' || call) FROM unnest(ARRAY[
    $$tumble('Page Views', 'day', '1 day')$$, $$tumble('page_views', 'nope', '1 day')$$, $$tumble('page_views', 'k', '1 day')$$, $$tumble(true, 'ts', '1 day')$$,
    $$tumble('page_views; DROP TABLE x', 'ts', '1 day')$$, $$session('page_views', 'ts', '1 day', '{"k) FROM x --"}')$$, $$tumble('page_views', 'ts', 'soon')$$,
    $$tumble('"Page Views"', 'day', '1 day', 'Europe/Paris')$$]) call \g (format=unaligned tuples_only)

-- session_of gives each row its session, and needs the times in ascending order.
SELECT id, session_of(ts, '5 minutes') OVER (PARTITION BY k ORDER BY ts) FROM page_views ORDER BY id;
SELECT session_of(day, '1 day') OVER (ORDER BY day NULLS FIRST) FROM "Page Views" WHERE id IN (1, 2, 4);
SELECT session_of(ts, '5 minutes') OVER (ORDER BY ts DESC) FROM page_views;

-- An aggregate gives an array of windows.  It is also tried with descending times, a size that varies, and no rows.
SELECT * FROM unnest((SELECT tumble_agg(ts, v, '10 minutes' ORDER BY ts) FROM page_views));
SELECT tumble_agg(ts, v, '10 minutes' ORDER BY ts DESC) FROM page_views;
SELECT tumble_agg(ts, v, id * interval '1 minute' ORDER BY ts) FROM page_views;
SELECT hop_agg(ts, v, '1 hour', '1 minute') FROM page_views WHERE false;

-- On random rows, the aggregates and session_of agree with plain SQL.
SELECT setseed(0.4);
CREATE TABLE samples AS SELECT id, id % 3 AS k, at('00:00') + floor(random() * 3000) * interval '1 s' AS ts, floor(random() * 100)::float8 AS v FROM generate_series(1, 900) id;
CREATE VIEW islands AS
    SELECT *, min(ts) OVER w AS s, max(ts) OVER w + '20 s' AS e
    FROM (SELECT *, count(*) FILTER (WHERE gap > '20 s') OVER (PARTITION BY k ORDER BY ts) AS n
          FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) AS gap FROM samples) g) i WINDOW w AS (PARTITION BY k, n);
\set stats 'count(*), sum(v), avg(v), min(v), max(v), (array_agg(v ORDER BY ts, id))[1], (array_agg(v ORDER BY ts DESC, id DESC))[1]'
SELECT differences($$SELECT k, (unnest(hop_agg(ts, v, '100 s', '7 s' ORDER BY ts, id))).* FROM samples GROUP BY k$$,
                   format($$SELECT k, s, s + '100 s', %s FROM samples, generate_series(date_bin('7 s', ts, 'epoch'), ts - '99.5 s'::interval, '-7 s') s GROUP BY k, s$$, :'stats')) AS hop,
       differences($$SELECT k, (unnest(session_agg(ts, v, '20 s' ORDER BY ts, id))).* FROM samples GROUP BY k$$,
                   format('SELECT k, s, e, %s FROM islands GROUP BY k, s, e', :'stats')) AS session,
       differences($$SELECT id, session_of(ts, '20 s') OVER (PARTITION BY k ORDER BY ts) FROM samples$$, 'SELECT id, tstzrange(s, e) FROM islands') AS session_of;

-- earliest and latest pick a value by any type that can be sorted, and forecast extends a line through the values.
SELECT earliest(k, ts), latest(k, ts), latest(v, id), earliest(id, k || id), latest(id, (k, v)), latest(ARRAY[id], NULL::int) FROM page_views;
SELECT id, latest(k, id) OVER (ORDER BY id) FROM page_views WHERE id < 4;
SELECT latest(id, point(id, id)) FROM page_views;
SELECT forecast(v, ts, '1 minute'), forecast(v, ts, '1 minute') FILTER (WHERE id = 1) AS one_time FROM page_views WHERE id < 3;

-- They combine, across processes too.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT latest(v, (ts, id)), forecast(v, ts, '1 hour') FROM samples;
SELECT latest(id, (ts, id)) = (SELECT id FROM samples ORDER BY ts DESC, id DESC LIMIT 1) AS latest,
       earliest((id, k::text), (v, (ts, id)))::text = (SELECT (id, k)::text FROM samples ORDER BY v, ts, id LIMIT 1) AS nested,
       abs(forecast(v, ts, '1 hour') - (SELECT regr_intercept(v, x) + regr_slope(v, x) * (max(x) + 3600)
                                        FROM samples, LATERAL (SELECT extract(epoch FROM ts - at('00:00'))::float8) x (x))) < 1e-9 AS forecast
FROM samples;
RESET ALL;
SET search_path = test, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

-- window_series lists the windows of a range, with or without rows.  The last two ranges are empty and endless.
SELECT s.window_start, count(id) FROM window_series(at('10:02'), at('10:30'), '10 minutes') s
LEFT JOIN (page_views CROSS JOIN tumble(ts, '10 minutes')) w USING (window_start) GROUP BY 1 ORDER BY 1;
SELECT * FROM window_series(date '2025-01-15', date '2025-02-01', '2 months', slide => '1 month');
SELECT count(*) AS windows FROM window_series(at('10:00'), at('10:00'), '1 minute');
SELECT * FROM window_series(at('10:00'), 'infinity', '1 minute');
