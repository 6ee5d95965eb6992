-- Each kind of query that can be a stream, and what a composite stream does as time passes.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;

-- Make a stream, load it, and show its rows and how many of them verify finds fault with.
CREATE FUNCTION kept(query text) RETURNS SETOF text LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    PERFORM windowing.refresh(windowing.create_stream('kept', query, paused => true));
    RETURN QUERY SELECT listed('kept') UNION ALL SELECT 'verify finds ' || count(*) FROM windowing.verify('kept') HAVING count(*) > 0;
    DROP TABLE kept;
END $$;
\set ECHO all
CREATE TABLE events (k int, ts timestamptz, v int, tags text[]);
CREATE INDEX ON events (ts);
INSERT INTO events VALUES (1, at('10:01'), 2, '{a,b}'), (1, at('10:04'), 3, '{a}');
CREATE TABLE more_events AS TABLE events;
CREATE TABLE places AS SELECT 1 AS id, 'one' AS name, 'Asia/Kolkata' AS zone;
CREATE VIEW positive_events AS SELECT * FROM events WHERE v > 0;

-- Rows: views, CTEs, subqueries, UNION ALL, sets, whole rows and table forms.
SELECT kept($$SELECT window_start, sum(v) FROM positive_events, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$SELECT window_start, sum(w) FROM (SELECT ts, v * 2 AS w FROM events) t, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$WITH t AS (SELECT * FROM events WHERE v > 0) SELECT window_start, sum(v) FROM t, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$WITH t AS (SELECT window_start, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1 OFFSET 0) SELECT * FROM t$$);
SELECT kept($$SELECT window_start, sum(v) FROM (TABLE events UNION ALL TABLE more_events) u, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$SELECT window_start, unnest(tags) AS tag, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$);
SELECT kept($$SELECT unnest(tags) AS tag, window_start, count(*) FROM events, session(ts, '5 min') GROUP BY 1, 2$$);
SELECT kept($$SELECT window_start, count(events.*), (array_agg(events ORDER BY ts))[2].v FROM events, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$SELECT window_start, sum((event).v) FROM tumble(NULL::events, 'ts', '1 hour') GROUP BY 1$$);
SELECT kept($$SELECT k, (SELECT name FROM places WHERE id = k) AS name, window_start, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1, 3$$);

-- Grouping: a bound or a key that is not selected comes after is_final.
SELECT kept($$SELECT window_start::date AS day, sum(v) FROM events, tumble(ts, '1 day') GROUP BY 1$$);
SELECT kept($$SELECT window_start::date AS day, sum(v) FROM events, tumble(ts, '1 day') GROUP BY window_start$$);
SELECT kept($$SELECT extract(epoch FROM window_start)::int, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$SELECT k, window_start, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY k, window_start, window_end$$);
SELECT kept($$SELECT k, window_start, window_end - window_start AS length, count(*) FROM events, session(ts, '5 min') GROUP BY k, window_start, window_end$$);
SELECT kept($$SELECT window_start, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY window_start, k$$);
SELECT kept($$SELECT window_start + interval '1 hour' AS later, count(*) FROM events, session(ts, '5 min') GROUP BY 1$$);
SELECT kept($$SELECT window_start, k, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY window_start, ROLLUP (k)$$);
SELECT kept($$SELECT window_start, 7 AS seven, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 1, ROLLUP (2)$$);
SELECT kept($$SELECT window_start, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 1, ROW (k, v > 0)::record$$);

-- Within a window, and no grouping at all.
SELECT kept($$SELECT window_start, k, rank() OVER (PARTITION BY window_start ORDER BY sum(v) DESC) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$);
SELECT kept($$SELECT k, window_start FROM events JOIN places ON id = k, tumble(ts, '1 hour', zone)$$);
SELECT kept($$SELECT window_start, count(*) FROM events, tumble(ts, '1 hour') w JOIN places ON window_start > at('09:00') + id * interval '1 min' GROUP BY 1$$);

-- A LATERAL subquery may read the tables to its left: in WHERE, even beside a recursive CTE.  In an outer join that is refused.
SELECT kept($$SELECT window_start, count(*) FROM places, LATERAL (SELECT ts FROM events WHERE k = id) own, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$
    WITH RECURSIVE two (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM two WHERE n < 2)
    SELECT window_start, count(*) FROM places, LATERAL (SELECT ts FROM events, two WHERE k = id) own, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT kept($$
    SELECT window_start, count(*) AS n, count(name) AS named
    FROM (VALUES (1), (2)) wanted (id), LATERAL (SELECT ts, name FROM events LEFT JOIN places ON places.id = wanted.id) own, tumble(ts, '1 hour')
    GROUP BY 1$$);

-- Each UNION casts in turn, so this integer is rounded to a real, 16777220, before it is a float8.
SELECT kept($$
    SELECT window_start, max(v)
    FROM (SELECT ts, v + 16777216 AS v FROM events UNION ALL SELECT ts, 1::real FROM more_events UNION ALL SELECT ts, 1::float8 FROM more_events) u,
         tumble(ts, '1 hour')
    GROUP BY 1$$);

-- A key that ROLLUP leaves out is NULL in an aggregate's direct argument too, and so ranks last.
SELECT kept($$SELECT window_start, k, rank(k) WITHIN GROUP (ORDER BY v) FROM events, tumble(ts, '1 hour') GROUP BY 1, ROLLUP (k)$$);

-- An inner column may have the name of a system column.
SELECT kept($$
    SELECT w.window_start, min(xmin)
    FROM (SELECT window_start AS ts, min(v) AS xmin FROM events, tumble(ts, '1 min') GROUP BY 1) short, tumble(short.ts, '1 hour') w GROUP BY 1$$);

-- The fields of a whole row keep their names.
SELECT kept($$SELECT to_jsonb(r) - 'ts' AS fields FROM (SELECT k, ts FROM events) r, tumble(ts, '1 hour') WHERE ts > window_start$$);
SELECT kept($$SELECT to_jsonb(r) - '{ts,tags,zone}'::text[] AS fields FROM (events JOIN places ON id = k) r, tumble(ts, '1 hour')$$);

-- As plain queries, sessions can be grouped by a key that returns a set, or by an expression that several of them share.
SELECT listed($$(SELECT upper(unnest(tags)) AS tag, window_start, count(*), string_agg(v::text, '') FROM events, session(ts, '5 min') GROUP BY 1, 2)$$);
SELECT listed($$(SELECT unnest(tags) AS tag, window_start, sum(6 / v) FROM events, sliding(ts, '5 min') GROUP BY 1, 2)$$);
SELECT listed($$(SELECT window_end + interval '1 hour', count(*) FROM events, session(ts, '2 min') GROUP BY 1)$$);
SELECT listed($$(SELECT window_start::date, count(*), count(DISTINCT window_end) AS sessions FROM events, session(ts, '2 min') GROUP BY 1)$$);
SELECT listed($$(SELECT window_start::date, count(*) FROM events, session(ts, '2 min') WHERE window_start::date = '2025-01-01' GROUP BY 1)$$);

-- A window over the ends of other windows is final as soon as those are: all twelve of each.
TRUNCATE events, more_events;
SELECT windowing.create_stream('hops', $$SELECT window_start, window_end, count(*) AS n FROM events, hop(ts, '1 hour', '5 min') GROUP BY 1, 2$$, grace => '0', paused => true);
SELECT windowing.create_stream('over_ends', $$SELECT w.window_end, max(n) FROM hops, tumble(hops.window_end - interval '1 ms', '5 min') w GROUP BY 1$$, paused => true);
INSERT INTO events VALUES (1, at('10:00'));
SELECT windowing.advance('over_ends', at('11:00'));
SELECT 'windows, final windows', count(*), count(*) FILTER (WHERE is_final) FROM over_ends;
DROP TABLE over_ends, hops;

-- A top one through its life.  The late row counts only after a repair, and retention takes its old rows, its feed's and its inner stream's.
TRUNCATE events;
SELECT windowing.refresh(windowing.create_stream('top', $$
    SELECT DISTINCT ON (window_start) window_start, k, sum(v) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2 ORDER BY 1, 3 DESC$$,
    changes => 'retracting', paused => true));
INSERT INTO events VALUES (1, at('10:01'), 5), (2, at('10:02'), 3);
SELECT refreshed('top');
INSERT INTO events VALUES (2, at('10:03'), 3), (1, at('11:30'), 1);
SELECT refreshed('top');
INSERT INTO events VALUES (1, at('10:04'), 9);
SELECT refreshed('top');
SELECT listed('(SELECT event_time, reason FROM top_late)');
SELECT stored - 'window_start', expected - 'window_start' FROM windowing.verify('top') ORDER BY 1;
SELECT windowing.repair('top', at('10:00'));
SELECT listed('(SELECT emission_id, window_start, k, sum, emission_type, weight, is_final FROM top_changes)');

-- Purged rows go on counting.
DELETE FROM events WHERE ts < at('11:00');
SELECT refreshed('top');
SELECT windowing.alter_stream('top', retention => '10 min');
SELECT refreshed('top');
SELECT 'rows in the feed, in the inner stream', (SELECT count(*) FROM top_changes), (SELECT count(*) FROM top_windowing_1);

-- It has one row in the view, its parts are not for users, and all go with it.
SELECT 'name, source, rows in, rows late', name, source, rows_in, rows_late FROM windowing.streams;
SELECT error_of($$SELECT windowing.refresh('top_windowing_1')$$);
SELECT error_of($$SELECT windowing.create_stream('refused', 'TABLE top_windowing_1')$$);
DROP TABLE top;
SELECT 'relations left', count(*) FROM pg_class WHERE relnamespace = 'test'::regnamespace AND relname LIKE 'top%';

-- Rows that are not grouped: duplicates count, a row that fails WHERE moves no clock, and one that raises an error is set aside.
TRUNCATE events;
SELECT windowing.refresh(windowing.create_stream('copies', $$
    SELECT window_start, 6 / (event).v AS share FROM tumble(NULL::events, 'ts', '1 hour') WHERE (event).k = 1$$, paused => true));
INSERT INTO events VALUES (1, at('10:01'), 2);
SELECT refreshed('copies');
INSERT INTO events VALUES (1, at('10:01'), 2), (1, at('10:02'), 0), (2, at('15:00'), 1);
SELECT refreshed('copies');
SELECT listed('(SELECT event_time, reason FROM copies_late)');

DROP TABLE copies;

-- Of a whole event, only the fields that are read are copied.
SELECT refreshed(windowing.create_stream('firsts', $$
    SELECT (event).v FROM (SELECT *, rank() OVER (PARTITION BY window_start ORDER BY (event).k DESC) FROM tumble(NULL::events, 'ts', '1 day')) r WHERE rank = 1$$, paused => true));
SELECT DISTINCT atttypid::regtype::text COLLATE "C" FROM pg_attribute WHERE attrelid = 'firsts_windowing_1'::regclass AND attnum > 0 ORDER BY 1;
DROP TABLE firsts;

-- Whole rows are still found after their type has gained a field, and so are rows with a label that has been renamed.
CREATE TYPE mood AS ENUM ('sad');
CREATE TABLE feelings (ts timestamptz, mood mood);
INSERT INTO more_events VALUES (1, at('10:01'));
INSERT INTO feelings VALUES (at('10:01'), 'sad');
SELECT windowing.refresh(windowing.create_stream('whole', $$SELECT * FROM tumble(NULL::more_events, 'ts', '1 hour')$$, paused => true)),
       windowing.refresh(windowing.create_stream('moods', $$SELECT mood FROM feelings, tumble(ts, '1 hour')$$, paused => true));
ALTER TABLE more_events ADD COLUMN extra int;
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
SELECT 'differences', count(*) FROM windowing.verify('whole');
DELETE FROM more_events;
DELETE FROM feelings;
SELECT refreshed('whole'), refreshed('moods');
DROP TABLE whole, moods;

-- Windows of two lengths.  A repair of 10:30 does not reach the short window that the late row missed, so its record stays.
TRUNCATE events;
INSERT INTO events VALUES (1, at('10:01')), (1, at('10:45'));
SELECT windowing.refresh(windowing.create_stream('both_lengths', $$
    SELECT 10 AS minutes, window_start, count(*) FROM events, tumble(ts, '10 min') GROUP BY 2
    UNION ALL SELECT 60, window_start, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 2$$, paused => true));
INSERT INTO events VALUES (1, at('10:02'));
SELECT windowing.repair('both_lengths', at('10:30'), at('10:31'));
SELECT 'window, late rows', listed('both_lengths'), (SELECT count(*) FROM both_lengths_late);
DROP TABLE both_lengths;

-- Windows of windows can be repaired for as long as they are retained.
SELECT windowing.refresh(windowing.create_stream('nested', $$
    SELECT w.window_start, sum(n) FROM (SELECT window_start, count(*) AS n FROM events, tumble(ts, '10 min') GROUP BY 1) short, tumble(short.window_start, '1 hour') w
    GROUP BY 1$$, retention => '30 min', paused => true));
SELECT windowing.advance('nested', at('11:20'));
INSERT INTO events VALUES (1, at('10:03'));
SELECT windowing.repair('nested', '-infinity');
SELECT listed('nested');

-- A new owner gets the parts too.
CREATE ROLE regress_heir;
GRANT USAGE ON SCHEMA test TO regress_heir;
GRANT SELECT, TRIGGER ON events TO regress_heir;
ALTER TABLE nested OWNER TO regress_heir;
SELECT refreshed('nested');
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relnamespace = 'test'::regnamespace AND relname LIKE 'nested%';
DROP OWNED BY regress_heir;
DROP ROLE regress_heir;

-- verify pairs off many rows that differ only in a number.
TRUNCATE events;
INSERT INTO events SELECT n, at('10:00') FROM generate_series(1, 20000) n;
SELECT windowing.refresh(windowing.create_stream('numbers', $$SELECT k::numeric FROM events, tumble(ts, '1 hour')$$, paused => true));
DELETE FROM numbers WHERE k = 77;
SELECT 'stored, expected key', stored, expected->'k' FROM windowing.verify('numbers');

-- A NULL in an array stays one, although the session that makes and steps the stream would read it back as a word.
SELECT $$SELECT k, window_start, ('{a,NULL}'::text[])[2] IS NULL AS is_null FROM events, tumble(ts, '1 hour') WHERE k = 1$$ AS query \gset
CREATE VIEW with_null AS :query;
SET array_nulls = off;
SELECT kept('TABLE with_null');
RESET array_nulls;
