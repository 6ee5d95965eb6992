-- Conditions, and the types of emission in the feed.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;
CREATE TABLE events (ts timestamptz, v int);
\set counts '$$SELECT window_end, count(*) AS n, sum(v) AS total FROM events, tumble(ts, ''1 hour'') GROUP BY 1$$'

-- The feed after a step, one line for each emission: window end, sequence number, type, weight, count and finality.
CREATE FUNCTION feed(stream regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.refresh(stream);
    RETURN QUERY EXECUTE format($q$SELECT concat_ws(' ', window_end::time, '#' || emission_sequence, emission_type, weight, 'n=' || n, CASE WHEN is_final THEN 'final' END)
                                   FROM %s_changes ORDER BY emission_id$q$, stream);
END $$;

-- A count fires at exactly 100 and 200, inside one insert.
SELECT windowing.create_stream(mode, :counts, emit => 'on_time', early => 'new_rows >= 100;', changes => mode, paused => true), windowing.refresh(mode)
FROM unnest('{discarding,accumulating,retracting}'::text[]) mode;
INSERT INTO events SELECT at('09:30'), 1 FROM generate_series(1, 250);
SELECT refreshed('discarding');
SELECT windowing.advance(stream, at('10:00')) FROM windowing.streams;
SELECT feed('accumulating');
SELECT feed('retracting');

-- When discarding, a delete takes back every earlier emission.
DELETE FROM events WHERE ctid = '(0,1)';
SELECT windowing.advance('discarding', at('10:10'));
SELECT feed('discarding');
DROP TABLE discarding, accumulating, retracting;
TRUNCATE events;

-- A part that breaks an expression has NULLs, and the next is not the worse for it.
CREATE FUNCTION mean(total int8, n int8) RETURNS int8 STABLE BEGIN ATOMIC SELECT coalesce(total, 0) / n FROM pg_database LIMIT 1; END;
SELECT windowing.create_stream('hourly', $$SELECT v, window_end, mean(sum(v), count(*)) AS n FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$, changes => 'discarding', paused => true);
INSERT INTO events VALUES (at('09:30'), 1), (at('09:30'), 2);
SELECT windowing.advance('hourly', at('10:00'));
SELECT feed('hourly');
DROP TABLE hourly;
TRUNCATE events;

-- on_time at the end, late within the grace, closed after it.
SELECT windowing.create_stream('hourly', :counts, emit => 'on_time', grace => '5 minutes', changes => 'accumulating', paused => true);
INSERT INTO events VALUES (at('09:30'), 1);
SELECT 'windows shown before the end', count(*) FROM refreshed('hourly');
SELECT windowing.advance('hourly', at('10:00')), windowing.advance('hourly', at('10:04'));
INSERT INTO events VALUES (at('09:31'), 1);
SELECT windowing.advance('hourly', at('10:05')), windowing.advance('hourly', at('10:06'));
INSERT INTO events VALUES (at('09:32'), 1);
SELECT feed('hourly');
SELECT 'late row', event_time::time, reason FROM hourly_late;

-- A repair is a late emission that goes on with the count.
SELECT windowing.repair('hourly', at('09:00'));
SELECT * FROM feed('hourly') OFFSET 3;
DROP TABLE hourly;
TRUNCATE events;

-- close_when makes a window final at once, and the rest of its rows late, even once it is unset.
SELECT windowing.create_stream('hourly', :counts, close_when => 'total > 10', changes => 'accumulating', paused => true);
SELECT windowing.refresh('hourly');
INSERT INTO events SELECT at('09:30'), v FROM generate_series(3, 7) v;
SELECT feed('hourly');
SELECT windowing.alter_stream('hourly', close_when => NULL);
INSERT INTO events VALUES (at('09:30'), 8);
SELECT refreshed('hourly');
SELECT 'values of the late rows', string_agg(data->>'v', ' ' ORDER BY late_id) FROM hourly_late;
DROP TABLE hourly;
TRUNCATE events;

-- No condition sees a row twice, or one that is gone.
SELECT windowing.create_stream('hourly', :counts, close_when => 'total > 100', paused => true);
INSERT INTO events VALUES (at('09:30'), 60);
SELECT windowing.refresh('hourly');
UPDATE events SET v = 61;
SELECT refreshed('hourly');
TRUNCATE events;
INSERT INTO events VALUES (at('09:30'), 62);
SELECT refreshed('hourly');

-- Options that change take effect on the open windows, with nothing lost from the feed.
SELECT windowing.alter_stream('hourly', close_when => NULL, emit => 'final');
SELECT 'windows shown with emit final', count(*) FROM refreshed('hourly');
SELECT windowing.alter_stream('hourly', emit => 'on_time', early => 'new_rows >= 3', changes => 'accumulating');
INSERT INTO events SELECT at('09:30'), 1 FROM generate_series(1, 4);
SELECT windowing.refresh('hourly'), windowing.alter_stream('hourly', changes => 'discarding'), windowing.advance('hourly', at('10:00'));
SELECT 'count in the table, in the feed', n, (SELECT sum(weight * n) FROM hourly_changes) FROM hourly;
SELECT windowing.alter_stream('hourly', since => at('09:01'));
SELECT 'windows shown after since', count(*) FROM refreshed('hourly');
DROP TABLE hourly;
TRUNCATE events;

-- One step has a late row for a closed window, passes its end, and must recompute.
SELECT windowing.create_stream('hourly', :counts, close_when => 'total > 10', grace => '0', paused => true);
INSERT INTO events VALUES (at('09:30'), 11);
SELECT refreshed('hourly');
TRUNCATE events;
INSERT INTO events VALUES (at('09:30'), 1), (at('10:30'), 2);
SELECT refreshed('hourly');
DROP TABLE hourly;
TRUNCATE events;

-- A timer, with no further rows; and a condition on an aggregate that does not combine.
SELECT windowing.create_stream('hourly', :counts, emit => 'on_time', early => $$waited >= '20 ms'$$, changes => 'accumulating', paused => true);
SELECT windowing.create_stream('distinct_values', $$SELECT window_end, count(DISTINCT v) AS n FROM events, tumble(ts, '1 hour') GROUP BY 1$$,
                               close_when => 'n >= 2', changes => 'accumulating', paused => true);
SELECT windowing.refresh('distinct_values');
INSERT INTO events SELECT at('09:30'), v FROM generate_series(1, 3) v;
SELECT 'emissions before the timer', count(*) FROM feed('hourly');
SELECT pg_sleep(0.03);
SELECT feed('hourly');
SELECT feed('distinct_values');
INSERT INTO events VALUES (at('09:30'), 9);
SELECT refreshed('distinct_values');
SELECT 'why the row is late', reason FROM distinct_values_late;
DROP TABLE hourly, distinct_values;
TRUNCATE events;

-- A growing session keeps counting, and one that is merged away is retracted.
SELECT windowing.create_stream('visits', $$SELECT window_start, window_end, count(*) AS n FROM events, session(ts, '10 minutes') GROUP BY 1, 2$$, grace => '1 hour', paused => true);
INSERT INTO events VALUES (at('08:00')), (at('10:00'));
SELECT windowing.refresh('visits');

-- A feed that is added later starts with the open windows.
SELECT windowing.alter_stream('visits', changes => 'accumulating'), windowing.refresh('visits');
INSERT INTO events VALUES (at('10:05')), (at('10:20'));
SELECT windowing.refresh('visits');
INSERT INTO events VALUES (at('10:12'));
SELECT feed('visits');

-- A star is no expression, and INTO can hide in a UNION.
CREATE TABLE starred (ts timestamptz, shop int);
SELECT windowing.create_stream('stars', $$SELECT window_start, shop FROM starred, tumble(ts, '1 hour') GROUP BY 1, 2$$, emit => 'on_time', idle => '1 day');
SELECT split_part(error_of(format($$SELECT windowing.alter_stream('stars', %s)$$, change)), E'\n', 1) AS error
FROM unnest(ARRAY[$$early => '*'$$, $$close_when => '*'$$, $$clock_by => '*'$$, $$query => 'SELECT 1 INTO x UNION SELECT 2'$$]) change;
