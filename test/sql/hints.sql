-- A query that crosses windows is refused with a hint.  Each hint's rewrite is then made, and must give the right rows.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
SET client_min_messages = error;

CREATE TABLE e (id int, k int, ts timestamptz, v int, z text);
INSERT INTO e SELECT n, n % 3, at('08:00') + n * interval '17 min', n % 7, 'UTC' FROM generate_series(1, 12) n;
INSERT INTO e SELECT * FROM e WHERE id = 3;
CREATE TABLE f AS SELECT id, k, ts + interval '5 min' AS ts, v FROM e WHERE id % 2 = 0;
CREATE TABLE other AS SELECT generate_series(1, 4) AS k;
CREATE VIEW we AS SELECT window_start, window_end, k, sum(v) AS n FROM e, tumble(ts, '1 hour') GROUP BY 1, 2, 3;
CREATE VIEW wf AS SELECT window_start, window_end, k, sum(v) AS n FROM f, tumble(ts, '1 hour') GROUP BY 1, 2, 3;
SELECT windowing.refresh(windowing.create_stream('se', 'TABLE we')), windowing.refresh(windowing.create_stream('sf', 'TABLE wf')) \gset

-- "kept" is the rewrite as a stream, which must equal its own query.  "viewed" is the one as a view over streams, which
-- must equal the refused query.  "means_the_same" says that the first must too.
CREATE FUNCTION try(refused text, kept text = NULL, viewed text = NULL, means_the_same boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    report text := refused || E'\n' || error_of(format('SELECT windowing.create_stream(''s'', %L)', refused));
    columns text;
BEGIN
    IF kept IS NOT NULL THEN
        EXECUTE format('CREATE TABLE wanted AS %s', kept);
        columns := string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'wanted'::regclass AND attnum > 0;
        PERFORM windowing.refresh(windowing.create_stream('s', kept, paused => true));
        report := report || format(E'\n  Rewritten, it has %s rows, of which %s differ.', (SELECT count(*) FROM s),
                                   differences(format('SELECT %s FROM s', columns), CASE WHEN means_the_same THEN refused ELSE 'TABLE wanted' END));
        DROP TABLE s, wanted;
    END IF;
    IF viewed IS NOT NULL THEN
        report := report || format(E'\n  As a view, %s rows differ.', differences(viewed, refused));
    END IF;
    RETURN report || E'\n';
END $$;

SELECT try($$SELECT k, count(*) FROM e GROUP BY 1$$,
           $$SELECT k, window_start, window_end, count(*) FROM e, tumble(ts, '5 minutes') GROUP BY k, window_start, window_end$$);
SELECT try($$SELECT * FROM we ORDER BY n DESC, k, window_start LIMIT 2$$,
           $$SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY n DESC, k) FROM we) r WHERE row_number <= 2$$,
           $$SELECT window_start, window_end, k, n FROM se ORDER BY n DESC, k, window_start LIMIT 2$$);
SELECT try($$SELECT k, sum(n) FROM we GROUP BY ROLLUP (k, window_start)$$,
           $$SELECT k, sum(n) FROM we GROUP BY window_start, window_end, ROLLUP (k)$$);
SELECT try($$SELECT window_start::date AS day, sum(n) FROM we GROUP BY 1$$,
           $$SELECT d.window_start::date AS day, sum(n) FROM we w, tumble(w.window_start, '1 day') d GROUP BY d.window_start$$, means_the_same => true);
SELECT try($$SELECT k, lag(n) OVER (PARTITION BY k ORDER BY window_start) FROM we$$,
           $$SELECT k, lag(n) OVER (PARTITION BY window_start, window_end ORDER BY k) FROM we$$,
           $$SELECT k, lag(n) OVER (PARTITION BY k ORDER BY window_start) FROM se$$);
SELECT try($$SELECT DISTINCT k FROM we$$, $$SELECT DISTINCT window_start, window_end, k FROM we$$, $$SELECT DISTINCT k FROM se$$);
SELECT try($$SELECT k FROM we EXCEPT SELECT k FROM wf$$,
           $$SELECT window_start, window_end, k FROM we EXCEPT SELECT window_start, window_end, k FROM wf$$);
SELECT try($$SELECT k FROM we UNION SELECT k FROM wf$$, $$SELECT k FROM we UNION ALL SELECT k FROM wf$$);
SELECT try($$SELECT k FROM we UNION ALL SELECT k FROM f$$,
           $$SELECT k FROM we UNION ALL SELECT k FROM f, tumble(ts, '1 hour')$$, $$SELECT k FROM se UNION ALL SELECT k FROM f$$, true);
SELECT try($$SELECT k, n FROM other LEFT JOIN we USING (k)$$, $$SELECT k, n FROM we LEFT JOIN other USING (k)$$, $$SELECT k, n FROM other LEFT JOIN se USING (k)$$);
SELECT try($$SELECT window_start, count(*) FROM other LEFT JOIN e USING (k), tumble(ts, '1 hour') GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM other JOIN e USING (k), tumble(ts, '1 hour') GROUP BY 1$$, means_the_same => true);
SELECT try($$SELECT k, n FROM we WHERE n > (SELECT avg(n) FROM wf)$$,
           $$SELECT k, n FROM we WHERE n > (SELECT avg(n) FROM wf WHERE (wf.window_start, wf.window_end) = (we.window_start, we.window_end))$$,
           $$SELECT k, n FROM se WHERE n > (SELECT avg(n) FROM sf)$$);
SELECT try($$SELECT we.k, we.n - wf.n AS change FROM we JOIN wf ON we.k = wf.k AND we.window_start = wf.window_end$$,
           $$SELECT k, we.n - wf.n AS change FROM we JOIN wf USING (k, window_start, window_end)$$,
           $$SELECT se.k, se.n - sf.n FROM se JOIN sf ON se.k = sf.k AND se.window_start = sf.window_end$$);
SELECT try($$SELECT d.window_start, sum(we.n * wf.n) FROM we JOIN wf USING (k, window_start), tumble(we.window_start, '1 day') d GROUP BY 1$$,
           $$SELECT d.window_start, sum(n) FROM (SELECT window_start, we.n * wf.n AS n FROM we JOIN wf USING (k, window_start)) j, tumble(j.window_start, '1 day') d GROUP BY 1$$,
           means_the_same => true);
SELECT try($$SELECT d.window_start, count(*) FROM e, tumble(ts, '1 hour') h, tumble(h.window_start, '1 day') d GROUP BY 1$$,
           $$SELECT d.window_start, sum(n)::bigint FROM (SELECT window_start, count(*) AS n FROM e, tumble(ts, '1 hour') GROUP BY 1) h, tumble(h.window_start, '1 day') d GROUP BY 1$$,
           means_the_same => true);
SELECT try($$WITH RECURSIVE r AS (SELECT n FROM we UNION SELECT n - 1 FROM r WHERE n > 0) TABLE r$$,
           viewed => $$WITH RECURSIVE r AS (SELECT n FROM se UNION SELECT n - 1 FROM r WHERE n > 0) TABLE r$$);
SELECT try($$SELECT window_start, count(*) FROM (SELECT DISTINCT ON (id) * FROM e) once, tumble(ts, '1 day') GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM (SELECT DISTINCT ON (window_start, id) window_start, id FROM e, tumble(ts, '1 day')) once GROUP BY 1$$, means_the_same => true);
SELECT try($$SELECT window_start, count(*) FROM e, tumble(ts, '1 hour') WHERE v > (SELECT avg(v) FROM e) GROUP BY 1$$,
           $$SELECT window_start, count(*) FROM (SELECT * FROM e, tumble(ts, '1 hour')) r
             JOIN (SELECT window_start, window_end, avg(v) FROM e, tumble(ts, '1 hour') GROUP BY 1, 2) a USING (window_start, window_end) WHERE v > avg GROUP BY 1$$);
SELECT try($$SELECT window_start, count(*) FROM e, cumulate(ts, '1 day', '6 hours') GROUP BY 1$$,
           $$SELECT window_start, window_end, count(*) FROM e, cumulate(ts, '1 day', '6 hours') GROUP BY 1, 2$$);
SELECT try($$SELECT id, window_start FROM e, session(ts, '40 min')$$,
           $$SELECT (event).id, window_start FROM session(NULL::e, 'ts', '40 minutes', partition_by => '{k}')$$);
SELECT try($$SELECT window_start, cardinality(array_agg((k, v))) FROM e, session(ts, '20 min') GROUP BY 1$$,
           $$SELECT window_start, cardinality(array_agg(k)) FROM e, session(ts, '20 min') GROUP BY 1$$, means_the_same => true);
SELECT try($$SELECT k FROM we UNION ALL SELECT k FROM f, tumble(ts::timestamp, '1 hour')$$,
           $$SELECT k FROM we UNION ALL SELECT k FROM f, tumble(ts::timestamp AT TIME ZONE 'UTC', '1 hour')$$, means_the_same => true);
SELECT try($$SELECT r::text FROM (SELECT k, rank() OVER (PARTITION BY window_start ORDER BY n) FROM we) r$$,
           $$SELECT r::text FROM (SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start ORDER BY n) FROM we) r$$);
SELECT try($$SELECT k FROM we, LATERAL (SELECT FROM f, tumble(f.ts + we.k * interval '1 s', '1 hour') w WHERE w.window_start = we.window_start) l$$,
           $$SELECT k FROM we JOIN (SELECT window_start, window_end FROM f, tumble(ts, '1 hour')) w USING (window_start, window_end)$$, means_the_same => true);
SELECT try($$SELECT window_start FROM e JOIN f USING (id) CROSS JOIN tumble(greatest(e.ts, f.ts), '1 hour') JOIN other ON other.k + 7 = extract(hour FROM window_start)$$,
           $$SELECT window_start FROM (SELECT greatest(e.ts, f.ts) AS ts FROM e JOIN f USING (id)) j CROSS JOIN tumble(ts, '1 hour') JOIN other ON other.k + 7 = extract(hour FROM window_start)$$,
           means_the_same => true);
