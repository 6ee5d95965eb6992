-- A query that crosses windows is refused with a hint.  Each hint's rewrite is then made, and must give the right rows.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
SET client_min_messages = error;

-- Two sources, a plain table, and for each source a view of hourly sums and a stream of that view.
CREATE TABLE clicks (id int, k int, ts timestamptz, v int, z text);
INSERT INTO clicks SELECT n, n % 3, at('08:00') + n * interval '17 min', n % 7, 'UTC' FROM generate_series(1, 12) n;
INSERT INTO clicks SELECT * FROM clicks WHERE id = 3;
CREATE TABLE buys AS SELECT id, k, ts + interval '5 min' AS ts, v FROM clicks WHERE id % 2 = 0;
CREATE TABLE other AS SELECT generate_series(1, 4) AS k;
CREATE VIEW click_sums AS SELECT window_start, window_end, k, sum(v) AS n FROM clicks, tumble(ts, '1 hour') GROUP BY 1, 2, 3;
CREATE VIEW buy_sums AS SELECT window_start, window_end, k, sum(v) AS n FROM buys, tumble(ts, '1 hour') GROUP BY 1, 2, 3;
SELECT windowing.refresh(windowing.create_stream('click_stream', 'TABLE click_sums')), windowing.refresh(windowing.create_stream('buy_stream', 'TABLE buy_sums')) \gset

-- "kept" is the rewrite as a stream, which must equal its own query.  "viewed" is the one as a view over streams, which
-- must equal the refused query.  "means_the_same" says that the first must too.
CREATE FUNCTION try(refused text, kept text = NULL, viewed text = NULL, means_the_same boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    report text := refused || E'\n' || error_of(format('SELECT windowing.create_stream(''attempt'', %L)', refused));
    columns text;
BEGIN
    IF kept IS NOT NULL THEN
        EXECUTE format('CREATE TABLE wanted AS %s', kept);
        columns := string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'wanted'::regclass AND attnum > 0;
        PERFORM windowing.refresh(windowing.create_stream('attempt', kept, paused => true));
        report := report || format(E'\n  Rewritten, it has %s rows, of which %s differ.', (SELECT count(*) FROM attempt),
                                   differences(format('SELECT %s FROM attempt', columns), CASE WHEN means_the_same THEN refused ELSE 'TABLE wanted' END));
        DROP TABLE attempt, wanted;
    END IF;
    IF viewed IS NOT NULL THEN
        report := report || format(E'\n  As a view, %s rows differ.', differences(viewed, refused));
    END IF;
    RETURN report || E'\n';
END $$;

-- The query has no windows at all.
SELECT try($$SELECT k, count(*) FROM clicks GROUP BY 1$$,
           $$SELECT k, window_start, window_end, count(*) FROM clicks, tumble(ts, '5 minutes') GROUP BY k, window_start, window_end$$);

-- LIMIT, grouping, a window function or DISTINCT reads across windows.
SELECT try($$SELECT * FROM click_sums ORDER BY n DESC, k, window_start LIMIT 2$$,
           $$SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY n DESC, k) FROM click_sums) r WHERE row_number <= 2$$,
           $$SELECT window_start, window_end, k, n FROM click_stream ORDER BY n DESC, k, window_start LIMIT 2$$);
SELECT try($$SELECT k, sum(n) FROM click_sums GROUP BY ROLLUP (k, window_start)$$,
           $$SELECT k, sum(n) FROM click_sums GROUP BY window_start, window_end, ROLLUP (k)$$);
SELECT try($$SELECT window_start::date AS day, sum(n) FROM click_sums GROUP BY 1$$,
           $$SELECT d.window_start::date AS day, sum(n) FROM click_sums w, tumble(w.window_start, '1 day') d GROUP BY d.window_start$$, means_the_same => true);
SELECT try($$SELECT k, lag(n) OVER (PARTITION BY k ORDER BY window_start) FROM click_sums$$,
           $$SELECT k, lag(n) OVER (PARTITION BY window_start, window_end ORDER BY k) FROM click_sums$$,
           $$SELECT k, lag(n) OVER (PARTITION BY k ORDER BY window_start) FROM click_stream$$);
SELECT try($$SELECT DISTINCT k FROM click_sums$$, $$SELECT DISTINCT window_start, window_end, k FROM click_sums$$, $$SELECT DISTINCT k FROM click_stream$$);

-- A set operation compares rows of different windows, or has a branch without any.
SELECT try($$SELECT k FROM click_sums EXCEPT SELECT k FROM buy_sums$$,
           $$SELECT window_start, window_end, k FROM click_sums EXCEPT SELECT window_start, window_end, k FROM buy_sums$$);
SELECT try($$SELECT k FROM click_sums UNION SELECT k FROM buy_sums$$, $$SELECT k FROM click_sums UNION ALL SELECT k FROM buy_sums$$);
SELECT try($$SELECT k FROM click_sums UNION ALL SELECT k FROM buys$$,
           $$SELECT k FROM click_sums UNION ALL SELECT k FROM buys, tumble(ts, '1 hour')$$, $$SELECT k FROM click_stream UNION ALL SELECT k FROM buys$$, true);

-- The windows are on the nullable side of an outer join.
SELECT try($$SELECT k, n FROM other LEFT JOIN click_sums USING (k)$$, $$SELECT k, n FROM click_sums LEFT JOIN other USING (k)$$, $$SELECT k, n FROM other LEFT JOIN click_stream USING (k)$$);
SELECT try($$SELECT window_start, count(*) FROM other LEFT JOIN clicks USING (k), tumble(ts, '1 hour') GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM other JOIN clicks USING (k), tumble(ts, '1 hour') GROUP BY 1$$, means_the_same => true);

-- A subquery or a join pairs rows of different windows.
SELECT try($$SELECT k, n FROM click_sums WHERE n > (SELECT avg(n) FROM buy_sums)$$,
           $$SELECT k, n FROM click_sums WHERE n > (SELECT avg(n) FROM buy_sums WHERE (buy_sums.window_start, buy_sums.window_end) = (click_sums.window_start, click_sums.window_end))$$,
           $$SELECT k, n FROM click_stream WHERE n > (SELECT avg(n) FROM buy_stream)$$);
SELECT try($$SELECT click_sums.k, click_sums.n - buy_sums.n AS change FROM click_sums JOIN buy_sums ON click_sums.k = buy_sums.k AND click_sums.window_start = buy_sums.window_end$$,
           $$SELECT k, click_sums.n - buy_sums.n AS change FROM click_sums JOIN buy_sums USING (k, window_start, window_end)$$,
           $$SELECT click_stream.k, click_stream.n - buy_stream.n FROM click_stream JOIN buy_stream ON click_stream.k = buy_stream.k AND click_stream.window_start = buy_stream.window_end$$);

-- Longer windows are put over shorter ones with no subquery between them.
SELECT try($$SELECT d.window_start, sum(click_sums.n * buy_sums.n) FROM click_sums JOIN buy_sums USING (k, window_start), tumble(click_sums.window_start, '1 day') d GROUP BY 1$$,
           $$SELECT d.window_start, sum(n) FROM (SELECT window_start, click_sums.n * buy_sums.n AS n FROM click_sums JOIN buy_sums USING (k, window_start)) j, tumble(j.window_start, '1 day') d GROUP BY 1$$,
           means_the_same => true);
SELECT try($$SELECT d.window_start, count(*) FROM clicks, tumble(ts, '1 hour') h, tumble(h.window_start, '1 day') d GROUP BY 1$$,
           $$SELECT d.window_start, sum(n)::bigint FROM (SELECT window_start, count(*) AS n FROM clicks, tumble(ts, '1 hour') GROUP BY 1) h, tumble(h.window_start, '1 day') d GROUP BY 1$$,
           means_the_same => true);

-- The query is recursive.
SELECT try($$WITH RECURSIVE r AS (SELECT n FROM click_sums UNION SELECT n - 1 FROM r WHERE n > 0) TABLE r$$,
           viewed => $$WITH RECURSIVE r AS (SELECT n FROM click_stream UNION SELECT n - 1 FROM r WHERE n > 0) TABLE r$$);

-- A subquery reads the whole source, outside any window.
SELECT try($$SELECT window_start, count(*) FROM (SELECT DISTINCT ON (id) * FROM clicks) once, tumble(ts, '1 day') GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM (SELECT DISTINCT ON (window_start, id) window_start, id FROM clicks, tumble(ts, '1 day')) once GROUP BY 1$$, means_the_same => true);
SELECT try($$SELECT window_start, count(*) FROM clicks, tumble(ts, '1 hour') WHERE v > (SELECT avg(v) FROM clicks) GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM (SELECT * FROM clicks, tumble(ts, '1 hour')) r
             JOIN (SELECT window_start, window_end, avg(v) FROM clicks, tumble(ts, '1 hour') GROUP BY 1, 2) a USING (window_start, window_end) WHERE v > avg GROUP BY 1$$);

-- Cumulating windows share a start, so the start alone does not tell them apart.
SELECT try($$SELECT window_start, count(*) FROM clicks, cumulate(ts, '1 day', '6 hours') GROUP BY 1$$,
           $$SELECT window_start, window_end, count(*) FROM clicks, cumulate(ts, '1 day', '6 hours') GROUP BY 1, 2$$);

-- Sessions are not grouped, or are aggregated over an anonymous row.
SELECT try($$SELECT id, window_start FROM clicks, session(ts, '40 min')$$,
           $$SELECT (event).id, window_start FROM session(NULL::clicks, 'ts', '40 minutes', partition_by => '{k}')$$);
SELECT try($$SELECT window_start, cardinality(array_agg((k, v))) FROM clicks, session(ts, '20 min') GROUP BY 1$$,
           $$SELECT window_start, cardinality(array_agg(k)) FROM clicks, session(ts, '20 min') GROUP BY 1$$, means_the_same => true);

-- The branches have different types of time.
SELECT try($$SELECT k FROM click_sums UNION ALL SELECT k FROM buys, tumble(ts::timestamp, '1 hour')$$,
           $$SELECT k FROM click_sums UNION ALL SELECT k FROM buys, tumble(ts::timestamp AT TIME ZONE 'UTC', '1 hour')$$, means_the_same => true);

-- A subquery is read as a whole row that lacks the window's bounds.
SELECT try($$SELECT r::text FROM (SELECT k, rank() OVER (PARTITION BY window_start ORDER BY n) FROM click_sums) r$$,
           $$SELECT r::text FROM (SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start ORDER BY n) FROM click_sums) r$$);

-- A generator's time comes from more than one relation.
SELECT try($$SELECT k FROM click_sums, LATERAL (SELECT FROM buys, tumble(buys.ts + click_sums.k * interval '1 s', '1 hour') w WHERE w.window_start = click_sums.window_start) l$$,
           $$SELECT k FROM click_sums JOIN (SELECT window_start, window_end FROM buys, tumble(ts, '1 hour')) w USING (window_start, window_end)$$, means_the_same => true);
SELECT try($$SELECT window_start FROM clicks JOIN buys USING (id) CROSS JOIN tumble(greatest(clicks.ts, buys.ts), '1 hour') JOIN other ON other.k + 7 = extract(hour FROM window_start)$$,
           $$SELECT window_start FROM (SELECT greatest(clicks.ts, buys.ts) AS ts FROM clicks JOIN buys USING (id)) j CROSS JOIN tumble(ts, '1 hour') JOIN other ON other.k + 7 = extract(hour FROM window_start)$$,
           means_the_same => true);
