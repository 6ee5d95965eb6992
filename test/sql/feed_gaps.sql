-- A feed that is turned on late, turned off and on, or given another mode, still rebuilds the table.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE events (ts timestamptz);
\set counts '$$SELECT window_start, count(*) AS n FROM events, tumble(ts, ''1 hour'') GROUP BY 1$$'

-- Each line of the feed has a window's start, its count, the type of emission and the weight.
\set feed 'SELECT window_start::time, n, emission_type, weight FROM hourly_changes ORDER BY emission_id;'

-- While it is off, one window changes and turns final, and another comes and turns final.
SELECT windowing.refresh(windowing.create_stream('hourly', :counts, grace => '0', changes => 'retracting', paused => true));
INSERT INTO events VALUES (at('10:00'));
SELECT windowing.refresh('hourly');
SELECT windowing.alter_stream('hourly', changes => NULL);
INSERT INTO events VALUES (at('10:01')), (at('11:00')), (at('12:00'));
SELECT windowing.refresh('hourly');
SELECT windowing.alter_stream('hourly', changes => 'retracting');
SELECT refreshed('hourly');
:feed
DROP TABLE hourly;
TRUNCATE events;

-- A new feed starts with the open windows that the table shows.
SELECT windowing.refresh(windowing.create_stream('hourly', :counts, emit => 'on_time', early => 'new_rows >= 2', paused => true));
INSERT INTO events VALUES (at('10:00')), (at('10:01'));
SELECT windowing.refresh('hourly');
SELECT windowing.alter_stream('hourly', changes => 'retracting');
SELECT refreshed('hourly');
:feed
DROP TABLE hourly;
TRUNCATE events;

-- After a change of mode, the new mode's rule holds for the whole feed.
SELECT windowing.refresh(windowing.create_stream('hourly', :counts, changes => 'accumulating', paused => true));
INSERT INTO events VALUES (at('10:00'));
SELECT windowing.refresh('hourly');
INSERT INTO events VALUES (at('10:01'));
SELECT windowing.refresh('hourly');
SELECT windowing.alter_stream('hourly', changes => 'retracting');
INSERT INTO events VALUES (at('10:02'));
SELECT refreshed('hourly');
SELECT 'count rebuilt from the feed', sum(weight * n) FROM hourly_changes;
