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
CREATE TABLE e (k int, ts timestamptz);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT window_start, count(*) FROM e, session(ts, '1 s') GROUP BY 1$$,
                                                 grace => '1 year', emit => 'on_time', early => 'new_rows >= 1000', paused => true));
INSERT INTO e SELECT 1, at('00:00') + i * interval '10 s' FROM generate_series(1, 20000) i;
SELECT reads_of($$refresh('s')$$) < 5 * 20000;
SELECT reads_of($$refresh('s')$$) < 2 * 20000 AS passes_dead_index_entries_once;
INSERT INTO e VALUES (1, at('12:00:05'));
SELECT reads_of($$refresh('s')$$) < 50;
SELECT count(*) FROM s;
DROP TABLE s;

-- One late row of a session does not have the history after it read.
CREATE INDEX ON e (ts);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, window_end, count(*) FROM e, session(ts, '1 s') GROUP BY 1, 2, 3$$,
                                                 grace => '0', on_late => 'repair', paused => true));
ANALYZE e, s;
INSERT INTO e VALUES (1, at('01:00:00.5'));
SELECT reads_of($$refresh('s')$$) < 100, reads_of($$repair('s', at('02:00'), at('02:01'))$$) < 100;
SELECT count FROM s WHERE window_start = at('01:00');
DROP TABLE s;
TRUNCATE e;

-- A step does not visit windows whose timers have not run out.
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, count(*) FROM e, tumble(ts, '1 day') GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$waited >= '1 hour'$$, paused => true));
INSERT INTO e SELECT generate_series(1, 5000), at('00:00');
SELECT windowing.refresh('s');
SELECT reads_of($$refresh('s')$$) < 50, (SELECT count(*) FROM s_windowing_state);
SELECT wake_at > now() + '50 min' FROM s_windowing_progress;
DROP TABLE s;
TRUNCATE e;

-- A step of a hop that is not continuous does not visit the 1,440 windows that hold its row.
SELECT windowing.refresh(windowing.create_stream(emit, $$SELECT k, window_end, count(*) FROM e, hop(ts, '1 day', '1 min') GROUP BY 1, 2$$,
                                                 emit => emit, idle => '1 day', paused => true))
FROM unnest('{on_time, current}'::text[]) emit;
INSERT INTO e SELECT 1, at('00:00') + i * interval '1 min' FROM generate_series(0, 1500) i;
SELECT format($$SELECT windowing.refresh('on_time'), windowing.refresh('current');
                INSERT INTO e VALUES (1, at('00:00') + %s * interval '1 min')$$, i)
FROM generate_series(1501, 1504) i \gexec
SELECT reads_of($$refresh('on_time')$$) < 100, reads_of($$refresh('current')$$) < 100;

-- Nor does releasing one window pass over all the panes after it.
INSERT INTO e SELECT 2, now() + interval '2 days' + i * interval '1 min' FROM generate_series(1, 3000) i;
SELECT windowing.refresh('on_time');
SELECT reads_of($$advance('on_time', now() + '10 days')$$) < 30 * 3000;
DROP TABLE on_time, "current";
TRUNCATE e;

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
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k::tag, window_start, count(*) FROM e, tumble(ts, '1 day') GROUP BY 1, 2$$, paused => true));
INSERT INTO e SELECT generate_series(1, 2000), at('00:00');
SELECT windowing.refresh('s');
SELECT count(*), currval('comparisons') < 2000 * 250 FROM s;
DROP TABLE s;
TRUNCATE e;

-- With a condition, the windows of one batch of rows are not all held at once.  A trigger looks in on the step.
SET work_mem = '1MB';
CREATE SEQUENCE peak;
CREATE FUNCTION note_peak() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval('test.peak', greatest(last_value, test.memory())) FROM test.peak;
    RETURN NEW;
END $$;
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, count(*) FROM e, hop(ts, '1 day', '1 min') GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$new_rows >= 2$$, paused => true));
CREATE TRIGGER note_peak BEFORE INSERT ON s FOR EACH ROW WHEN (NEW.window_start = at('00:00')) EXECUTE FUNCTION note_peak();
INSERT INTO e SELECT least(i, 100), at('00:00') FROM generate_series(1, 101) i;
SELECT memory() AS before \gset
SELECT windowing.refresh('s');
SELECT (SELECT count(*) FROM s_windowing_state), last_value - :before BETWEEN 0 AND 12 * 1024 * 1024 FROM peak;
DROP TABLE s;

-- Keys that take turns, and whose windows do not all fit, do not have those written again at every row.
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT k, window_start, count(*) FROM e, hop(ts, '1 day', '5 min') WHERE k < 0 GROUP BY 1, 2$$,
                                                 emit => 'on_time', early => $$new_rows >= 1000$$, paused => true));
INSERT INTO e SELECT -1 - i % 25, at('00:00') FROM generate_series(1, 1000) i;
SELECT reads_of($$refresh('s')$$) < 25 * 288 * 10;
SELECT count(*), min(new_rows), max(new_rows) FROM s_windowing_state;
DROP TABLE s;

-- A condition that reads the window's row does not leave a state behind for each row and window.
SELECT setval('peak', 1);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT window_start, stddev(k::numeric) AS spread FROM e, hop(ts, '1 hour', '1 min') WHERE k = 0 GROUP BY 1$$,
                                                 emit => 'on_time', early => $$spread = 0 AND new_rows = 1000$$, paused => true));
CREATE TRIGGER note_peak BEFORE INSERT ON s FOR EACH ROW EXECUTE FUNCTION note_peak();
INSERT INTO e SELECT 0, at('00:00') FROM generate_series(1, 1000);
SELECT memory() AS before \gset
SELECT windowing.refresh('s');
SELECT (SELECT count(*) FROM s), last_value - :before BETWEEN 0 AND 4 * 1024 * 1024 FROM peak;

-- A procedure that commits in a loop keeps nothing for each transaction.
CREATE PROCEDURE fill(INOUT growth bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..3000 LOOP
        INSERT INTO e VALUES (1, at('00:00'));
        COMMIT;
        growth := CASE i WHEN 100 THEN -memory() WHEN 3000 THEN growth + memory() ELSE growth END;
    END LOOP;
END $$;
SET synchronous_commit = off;
CALL fill(NULL) \gset
SELECT :growth < 2900 * 100;
DROP TABLE s;
