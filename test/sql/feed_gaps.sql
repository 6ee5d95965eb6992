-- A feed that is turned on late, turned off and on, or given another mode, still rebuilds the table.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE e (ts timestamptz);
\set counts '$$SELECT window_start, count(*) AS n FROM e, tumble(ts, ''1 hour'') GROUP BY 1$$'
\set feed 'SELECT window_start::time, n, emission_type, weight FROM s_changes ORDER BY emission_id;'

-- While it is off, one window changes and turns final, and another comes and turns final.
SELECT windowing.refresh(windowing.create_stream('s', :counts, grace => '0', changes => 'retracting', paused => true));
INSERT INTO e VALUES (at('10:00'));
SELECT windowing.refresh('s');
SELECT windowing.alter_stream('s', changes => NULL);
INSERT INTO e VALUES (at('10:01')), (at('11:00')), (at('12:00'));
SELECT windowing.refresh('s');
SELECT windowing.alter_stream('s', changes => 'retracting');
SELECT refreshed('s');
:feed
DROP TABLE s;
TRUNCATE e;

-- A new feed starts with the open windows that the table shows.
SELECT windowing.refresh(windowing.create_stream('s', :counts, emit => 'on_time', early => 'new_rows >= 2', paused => true));
INSERT INTO e VALUES (at('10:00')), (at('10:01'));
SELECT windowing.refresh('s');
SELECT windowing.alter_stream('s', changes => 'retracting');
SELECT refreshed('s');
:feed
DROP TABLE s;
TRUNCATE e;

-- After a change of mode, the new mode's rule holds for the whole feed.
SELECT windowing.refresh(windowing.create_stream('s', :counts, changes => 'accumulating', paused => true));
INSERT INTO e VALUES (at('10:00'));
SELECT windowing.refresh('s');
INSERT INTO e VALUES (at('10:01'));
SELECT windowing.refresh('s');
SELECT windowing.alter_stream('s', changes => 'retracting');
INSERT INTO e VALUES (at('10:02'));
SELECT refreshed('s');
SELECT sum(weight * n) FROM s_changes;
