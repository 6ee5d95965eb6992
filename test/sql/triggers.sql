-- Conditions, and the types of emission in the feed.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;
CREATE TABLE e (ts timestamptz, v int);
\set counts '$$SELECT window_end, count(*) AS n, sum(v) AS total FROM e, tumble(ts, ''1 hour'') GROUP BY 1$$'
CREATE FUNCTION feed(stream regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.refresh(stream);
    RETURN QUERY EXECUTE format($q$SELECT concat_ws(' ', window_end::time, '#' || emission_sequence, emission_type, weight, 'n=' || n, CASE WHEN is_final THEN 'final' END)
                                   FROM %s_changes ORDER BY emission_id$q$, stream);
END $$;

-- A count fires at exactly 100 and 200, inside one insert.
SELECT windowing.create_stream(mode, :counts, emit => 'on_time', early => 'new_rows >= 100;', changes => mode, paused => true), windowing.refresh(mode)
FROM unnest('{discarding,accumulating,retracting}'::text[]) mode;
INSERT INTO e SELECT at('09:30'), 1 FROM generate_series(1, 250);
SELECT refreshed('discarding');
SELECT windowing.advance(stream, at('10:00')) FROM windowing.streams;
SELECT feed('accumulating');
SELECT feed('retracting');

-- When discarding, a delete takes back every earlier emission.
DELETE FROM e WHERE ctid = '(0,1)';
SELECT windowing.advance('discarding', at('10:10'));
SELECT feed('discarding');
DROP TABLE discarding, accumulating, retracting;
TRUNCATE e;

-- A part that breaks an expression has NULLs, and the next is not the worse for it.
CREATE FUNCTION mean(total int8, n int8) RETURNS int8 STABLE BEGIN ATOMIC SELECT coalesce(total, 0) / n FROM pg_database LIMIT 1; END;
SELECT windowing.create_stream('s', $$SELECT v, window_end, mean(sum(v), count(*)) AS n FROM e, tumble(ts, '1 hour') GROUP BY 1, 2$$, changes => 'discarding', paused => true);
INSERT INTO e VALUES (at('09:30'), 1), (at('09:30'), 2);
SELECT windowing.advance('s', at('10:00'));
SELECT feed('s');
DROP TABLE s;
TRUNCATE e;

-- on_time at the end, late within the grace, closed after it.
SELECT windowing.create_stream('s', :counts, emit => 'on_time', grace => '5 minutes', changes => 'accumulating', paused => true);
INSERT INTO e VALUES (at('09:30'), 1);
SELECT count(*) FROM refreshed('s');
SELECT windowing.advance('s', at('10:00')), windowing.advance('s', at('10:04'));
INSERT INTO e VALUES (at('09:31'), 1);
SELECT windowing.advance('s', at('10:05')), windowing.advance('s', at('10:06'));
INSERT INTO e VALUES (at('09:32'), 1);
SELECT feed('s');
SELECT event_time::time, reason FROM s_late;

-- A repair is a late emission that goes on with the count.
SELECT windowing.repair('s', at('09:00'));
SELECT * FROM feed('s') OFFSET 3;
DROP TABLE s;
TRUNCATE e;

-- close_when makes a window final at once, and the rest of its rows late, even once it is unset.
SELECT windowing.create_stream('s', :counts, close_when => 'total > 10', changes => 'accumulating', paused => true);
SELECT windowing.refresh('s');
INSERT INTO e SELECT at('09:30'), v FROM generate_series(3, 7) v;
SELECT feed('s');
SELECT windowing.alter_stream('s', close_when => NULL);
INSERT INTO e VALUES (at('09:30'), 8);
SELECT refreshed('s');
SELECT string_agg(data->>'v', ' ' ORDER BY late_id) FROM s_late;
DROP TABLE s;
TRUNCATE e;

-- No condition sees a row twice, or one that is gone.
SELECT windowing.create_stream('s', :counts, close_when => 'total > 100', paused => true);
INSERT INTO e VALUES (at('09:30'), 60);
SELECT windowing.refresh('s');
UPDATE e SET v = 61;
SELECT refreshed('s');
TRUNCATE e;
INSERT INTO e VALUES (at('09:30'), 62);
SELECT refreshed('s');

-- Options that change take effect on the open windows, with nothing lost from the feed.
SELECT windowing.alter_stream('s', close_when => NULL, emit => 'final');
SELECT count(*) FROM refreshed('s');
SELECT windowing.alter_stream('s', emit => 'on_time', early => 'new_rows >= 3', changes => 'accumulating');
INSERT INTO e SELECT at('09:30'), 1 FROM generate_series(1, 4);
SELECT windowing.refresh('s'), windowing.alter_stream('s', changes => 'discarding'), windowing.advance('s', at('10:00'));
SELECT n, (SELECT sum(weight * n) FROM s_changes) FROM s;
SELECT windowing.alter_stream('s', since => at('09:01'));
SELECT count(*) FROM refreshed('s');
DROP TABLE s;
TRUNCATE e;

-- One step has a late row for a closed window, passes its end, and must recompute.
SELECT windowing.create_stream('s', :counts, close_when => 'total > 10', grace => '0', paused => true);
INSERT INTO e VALUES (at('09:30'), 11);
SELECT refreshed('s');
TRUNCATE e;
INSERT INTO e VALUES (at('09:30'), 1), (at('10:30'), 2);
SELECT refreshed('s');
DROP TABLE s;
TRUNCATE e;

-- A timer, with no further rows; and a condition on an aggregate that does not combine.
SELECT windowing.create_stream('s', :counts, emit => 'on_time', early => $$waited >= '20 ms'$$, changes => 'accumulating', paused => true);
SELECT windowing.create_stream('d', $$SELECT window_end, count(DISTINCT v) AS n FROM e, tumble(ts, '1 hour') GROUP BY 1$$,
                               close_when => 'n >= 2', changes => 'accumulating', paused => true);
SELECT windowing.refresh('d');
INSERT INTO e SELECT at('09:30'), v FROM generate_series(1, 3) v;
SELECT count(*) FROM feed('s');
SELECT pg_sleep(0.03);
SELECT feed('s');
SELECT feed('d');
INSERT INTO e VALUES (at('09:30'), 9);
SELECT refreshed('d');
SELECT reason FROM d_late;
DROP TABLE s, d;
TRUNCATE e;

-- A growing session keeps counting, and one that is merged away is retracted.
SELECT windowing.create_stream('s', $$SELECT window_start, window_end, count(*) AS n FROM e, session(ts, '10 minutes') GROUP BY 1, 2$$, grace => '1 hour', paused => true);
INSERT INTO e VALUES (at('08:00')), (at('10:00'));
SELECT windowing.refresh('s');

-- A feed that is added later starts with the open windows.
SELECT windowing.alter_stream('s', changes => 'accumulating'), windowing.refresh('s');
INSERT INTO e VALUES (at('10:05')), (at('10:20'));
SELECT windowing.refresh('s');
INSERT INTO e VALUES (at('10:12'));
SELECT feed('s');
