-- Work and memory that must not grow with history.  These count rows and bytes; "make bench" has the times.
\set ECHO none
\i test/include/setup.sql
SELECT allow_cache_discards(false) \gset

-- How many rows and index entries a call reads from the tables of this schema.
CREATE FUNCTION reads() RETURNS bigint RETURN (
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'test'::regnamespace);
CREATE FUNCTION reads_of(call text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := reads();
BEGIN
    EXECUTE 'SELECT windowing.' || call;
    RETURN reads() - before;
END $$;
CREATE FUNCTION memory() RETURNS bigint RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts);
\set ECHO all
\pset tuples_only
\pset format unaligned
SET work_mem = '256kB';

-- With a condition, a row does not have all of its key's open sessions read.
CREATE TABLE events (k int, ts timestamptz);
SELECT windowing.refresh(windowing.create_stream('visits', $$SELECT window_start, count(*) FROM events, session(ts, '1 s') GROUP BY 1$$,
                                                 grace => '1 year', emit => 'on_time', early => 'new_rows >= 1000', paused => true));
INSERT INTO events SELECT 1, at('00:00') + i * interval '10 s' FROM generate_series(1, 20000) i;
SELECT 'under 5 reads a row', reads_of($$refresh('visits')$$) < 5 * 20000;
SELECT 'passes dead index entries once', reads_of($$refresh('visits')$$) < 2 * 20000;
INSERT INTO events VALUES (1, at('12:00:05'));
SELECT 'few reads for one more row', reads_of($$refresh('visits')$$) < 50;
SELECT 'sessions shown', count(*) FROM visits;
DROP TABLE visits;

-- One late row of a session does not have the history after it read.
CREATE INDEX ON events (ts);
SELECT windowing.refresh(windowing.create_stream('visits', $$SELECT k, window_start, window_end, count(*) FROM events, session(ts, '1 s') GROUP BY 1, 2, 3$$,
                                                 grace => '0', on_late => 'repair', paused => true));
ANALYZE events, visits;
INSERT INTO events VALUES (1, at('01:00:00.5'));
SELECT 'few reads to refresh, to repair', reads_of($$refresh('visits')$$) < 100, reads_of($$repair('visits', at('02:00'), at('02:01'))$$) < 100;
SELECT 'rows in the repaired session', count FROM visits WHERE window_start = at('01:00');
DROP TABLE visits;
TRUNCATE events;

-- A step does not visit windows whose timers have not run out.
SELECT windowing.refresh(windowing.create_stream('daily', $$SELECT k, window_start, count(*) FROM events, tumble(ts, '1 day') GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$waited >= '1 hour'$$, paused => true));
INSERT INTO events SELECT generate_series(1, 5000), at('00:00');
SELECT windowing.refresh('daily');
SELECT 'few reads, open windows', reads_of($$refresh('daily')$$) < 50, (SELECT count(*) FROM daily_windowing_state);
SELECT 'sleeps until the timer', wake_at > now() + '50 min' FROM daily_windowing_progress;
DROP TABLE daily;
TRUNCATE events;

-- A step of a hop that is not continuous does not visit the 1,440 windows that hold its row.
SELECT windowing.refresh(windowing.create_stream(emit, $$SELECT k, window_end, count(*) FROM events, hop(ts, '1 day', '1 min') GROUP BY 1, 2$$,
                                                 emit => emit, idle => '1 day', paused => true))
FROM unnest('{on_time, current}'::text[]) emit;
INSERT INTO events SELECT 1, at('00:00') + i * interval '1 min' FROM generate_series(0, 1500) i;
SELECT format($$SELECT windowing.refresh('on_time'), windowing.refresh('current');
                INSERT INTO events VALUES (1, at('00:00') + %s * interval '1 min')$$, i)
FROM generate_series(1501, 1504) i \gexec
SELECT 'few reads for on_time, for current', reads_of($$refresh('on_time')$$) < 100, reads_of($$refresh('current')$$) < 100;

-- Nor does releasing one window pass over all the panes after it.
INSERT INTO events SELECT 2, now() + interval '2 days' + i * interval '1 min' FROM generate_series(1, 3000) i;
SELECT windowing.refresh('on_time');
SELECT 'under 30 reads a pane', reads_of($$advance('on_time', now() + '10 days')$$) < 30 * 3000;
DROP TABLE on_time, "current";
TRUNCATE events;

-- Keys that cannot be hashed are not compared each with each.  This type counts its comparisons.
CREATE SEQUENCE comparisons;
SET client_min_messages = warning;
CREATE TYPE tag;
CREATE FUNCTION tag_in(cstring) RETURNS tag LANGUAGE internal IMMUTABLE STRICT AS 'int4in';
CREATE FUNCTION tag_out(tag) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'int4out';
CREATE TYPE tag (INPUT = tag_in, OUTPUT = tag_out, LIKE = int4);
RESET client_min_messages;
CREATE CAST (int AS tag) WITHOUT FUNCTION;
CREATE CAST (tag AS int) WITHOUT FUNCTION;
CREATE FUNCTION tag_compare(a tag, b tag) RETURNS int IMMUTABLE RETURN btint4cmp(a::int, b::int) + 0 * nextval('comparisons');
CREATE FUNCTION tag_less(a tag, b tag) RETURNS boolean IMMUTABLE RETURN tag_compare(a, b) < 0;
CREATE FUNCTION tag_equal(a tag, b tag) RETURNS boolean IMMUTABLE RETURN tag_compare(a, b) = 0;
CREATE OPERATOR < (LEFTARG = tag, RIGHTARG = tag, FUNCTION = tag_less);
CREATE OPERATOR = (LEFTARG = tag, RIGHTARG = tag, FUNCTION = tag_equal);
CREATE OPERATOR CLASS tag_ops DEFAULT FOR TYPE tag USING btree AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 tag_compare(tag, tag);
RESET work_mem;
SELECT windowing.refresh(windowing.create_stream('daily', $$SELECT k::tag, window_start, count(*) FROM events, tumble(ts, '1 day') GROUP BY 1, 2$$, paused => true));
INSERT INTO events SELECT generate_series(1, 2000), at('00:00');
SELECT windowing.refresh('daily');
SELECT 'keys, under 250 comparisons each', count(*), currval('comparisons') < 2000 * 250 FROM daily;
DROP TABLE daily;
TRUNCATE events;

-- With a condition, the windows of one batch of rows are not all held at once.  A trigger looks in on the step.
SET work_mem = '1MB';
CREATE SEQUENCE peak;
CREATE FUNCTION note_peak() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval('test.peak', greatest(last_value, test.memory())) FROM test.peak;
    RETURN NEW;
END $$;
SELECT windowing.refresh(windowing.create_stream('hops', $$SELECT k, window_start, count(*) FROM events, hop(ts, '1 day', '1 min') GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$new_rows >= 2$$, paused => true));
CREATE TRIGGER note_peak BEFORE INSERT ON hops FOR EACH ROW WHEN (NEW.window_start = at('00:00')) EXECUTE FUNCTION note_peak();
INSERT INTO events SELECT least(i, 100), at('00:00') FROM generate_series(1, 101) i;
SELECT memory() AS before \gset
SELECT windowing.refresh('hops');
SELECT 'open windows, grew by at most 12 MB', (SELECT count(*) FROM hops_windowing_state), last_value - :before BETWEEN 0 AND 12 * 1024 * 1024 FROM peak;
DROP TABLE hops;

-- Keys that take turns, and whose windows do not all fit, do not have those written again at every row.
SELECT windowing.refresh(windowing.create_stream('hops', $$SELECT k, window_start, count(*) FROM events, hop(ts, '1 day', '5 min') WHERE k < 0 GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$new_rows >= 1000$$, paused => true));
INSERT INTO events SELECT -1 - i % 25, at('00:00') FROM generate_series(1, 1000) i;
SELECT 'under 10 reads a window', reads_of($$refresh('hops')$$) < 25 * 288 * 10;
SELECT 'open windows, least and most new rows', count(*), min(new_rows), max(new_rows) FROM hops_windowing_state;
DROP TABLE hops;

-- A condition that reads the window's row does not leave a state behind for each row and window.
SELECT setval('peak', 1);
SELECT windowing.refresh(windowing.create_stream('hops', $$SELECT window_start, stddev(k::numeric) AS spread FROM events, hop(ts, '1 hour', '1 min') WHERE k = 0 GROUP BY 1$$,
                                                 emit => 'on_time', early => $$spread = 0 AND new_rows = 1000$$, paused => true));
CREATE TRIGGER note_peak BEFORE INSERT ON hops FOR EACH ROW EXECUTE FUNCTION note_peak();
INSERT INTO events SELECT 0, at('00:00') FROM generate_series(1, 1000);
SELECT memory() AS before \gset
SELECT windowing.refresh('hops');
SELECT 'windows shown, grew by at most 4 MB', (SELECT count(*) FROM hops), last_value - :before BETWEEN 0 AND 4 * 1024 * 1024 FROM peak;

-- A procedure that commits in a loop keeps nothing for each transaction.
CREATE PROCEDURE fill(INOUT growth bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..3000 LOOP
        INSERT INTO events VALUES (1, at('00:00'));
        COMMIT;
        growth := CASE i WHEN 100 THEN -memory() WHEN 3000 THEN growth + memory() ELSE growth END;
    END LOOP;
END $$;
SET synchronous_commit = off;
CALL fill(NULL) \gset
SELECT 'under 100 bytes a transaction', :growth < 2900 * 100;
DROP TABLE hops;

-- Finding each row's clock leaves nothing behind, even if the key must be unpacked to be hashed.
CREATE TABLE readings (meter numeric, ts timestamptz);
SELECT windowing.refresh(windowing.create_stream('meters', $$SELECT meter, window_start, count(*) FROM readings, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                                 clock_by => 'meter', paused => true));
CREATE TRIGGER note_peak BEFORE INSERT ON meters FOR EACH ROW EXECUTE FUNCTION note_peak();
INSERT INTO readings SELECT i % 10, at('00:00') FROM generate_series(1, 300000) i;
SELECT setval('peak', 1), memory() AS before \gset
SELECT windowing.refresh('meters');
SELECT 'rows, grew by at most 4 MB', (SELECT sum(count) FROM meters), last_value - :before BETWEEN 0 AND 4 * 1024 * 1024 FROM peak;

-- session_of() keeps nothing of computing the times of the rows ahead.
SELECT memory() AS before \gset
SELECT 'grew by at most 4 MB', memory() - :before < 4 * 1024 * 1024, upper(visit) - lower(visit)
FROM (SELECT session_of(rpad('2025-01-01', 1000 + i % 2)::timestamptz, '1 hour') OVER () FROM generate_series(1, 20000) i) s (visit) LIMIT 1;

-- A plan that is run again keeps nothing of the runs before.
SELECT 'grew by at most 256 kB', max(used) - min(used) < 256 * 1024, sum(n)
FROM (SELECT CASE WHEN i IN (1000, 20000) THEN memory() END, n
      FROM generate_series(1, 20000) i, LATERAL (SELECT count(*) FROM session(at('00:00') + i * interval '1 s', '1 s') GROUP BY window_start::date) s (n)) runs (used, n);
