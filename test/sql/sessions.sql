-- Sessions at their edges: early results, lateness, repairs, retention and chains.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE events (k int DEFAULT 1, ts timestamptz, v int DEFAULT 1);

-- Insert one event at each of these times of day.
CREATE FUNCTION put(VARIADIC times time[]) RETURNS void
    BEGIN ATOMIC INSERT INTO events (ts) SELECT at(t) FROM unnest(times) t; END;

-- Two queries for the streams below: one selects both bounds of a session, and the other only its start.
\set bounds '$$SELECT window_start, window_end, count(*) FROM events, session(ts, ''10 min'') GROUP BY 1, 2$$'
\set start '$$SELECT window_start, count(*) FROM events, session(ts, ''10 min'') GROUP BY 1$$'

-- A row inside an open session is not late, though an earlier row of its step has joined that session to one that fired.
SELECT put('00:00', '00:10', '00:20', '00:30', '00:40', '01:00');
SELECT refreshed(windowing.create_stream('visits', :bounds, grace => '20 min', emit => 'on_time', early => 'new_rows >= 1', paused => true));
SELECT put('01:01', '01:02', '00:50', '00:05');
SELECT windowing.advance('visits', at('12:00'));
SELECT 'session, late rows', listed('visits'), (SELECT count(*) FROM visits_late) AS late;
DROP TABLE visits;
TRUNCATE events;

-- A final session that a late row reopens does not go on saying that it is final, whatever "early" holds back.
INSERT INTO events VALUES (1, at('00:00')), (2, at('00:30'));
SELECT refreshed(windowing.create_stream('visits', $$SELECT k, window_start, window_end, count(*) FROM events, session(ts, '10 min') GROUP BY 1, 2, 3$$,
                                         grace => '10 min', on_late => 'repair', emit => 'on_time', early => 'new_rows >= 1000', paused => true));
SELECT put('00:20', '00:10');
SELECT refreshed('visits');
SELECT windowing.advance('visits', at('12:00'));
SELECT listed('visits');
DROP TABLE visits;
TRUNCATE events;

-- A delete repairs a final session that HAVING has been hiding.
INSERT INTO events VALUES (1, at('00:30'), 5), (1, at('00:35'), 1), (1, at('09:00'), 1);
SELECT refreshed(windowing.create_stream('visits', $$SELECT window_start, window_end, sum(v) FROM events, session(ts, '10 min') GROUP BY 1, 2 HAVING sum(v) < 3$$,
                                         grace => '0', on_late => 'repair', late_deletes => true, paused => true));
DELETE FROM events WHERE v = 5;
SELECT refreshed('visits');
DROP TABLE visits;
TRUNCATE events;

-- Retention goes by a session's end, even if the table has only its start.
SELECT windowing.create_stream('visits', :start, grace => '0', retention => '1 hour', changes => 'retracting', paused => true);
SELECT windowing.refresh('visits');
INSERT INTO events (ts) SELECT generate_series(at('10:00'), at('12:00'), '5 min');
SELECT 'session, source rows', refreshed('visits'), (SELECT count(*) FROM events);
SELECT windowing.advance('visits', at('13:09:59'));
SELECT 'session, count in the feed', listed('visits'), (SELECT sum(weight * count) FROM visits_changes) AS in_feed;
SELECT windowing.advance('visits', at('13:11'));
SELECT 'sessions retained', count(*) FROM visits;
DROP TABLE visits;
TRUNCATE events;

-- So does a repair: this session lasts to 00:18, though the row that says so is purged, and a row at 00:15 touches it.
SELECT put('00:00', '00:08', '02:00');
SELECT refreshed(windowing.create_stream('visits', :start, grace => '0', late_deletes => true, paused => true));
DELETE FROM events WHERE ts = at('00:08');
SELECT windowing.refresh('visits'), windowing.alter_stream('visits', on_late => 'repair');
SELECT put('00:15');
SELECT refreshed('visits');
DROP TABLE visits;
TRUNCATE events;

-- A row exactly one gap before a final session touches it too.  No session is left to end where the next starts.
SELECT put('00:10', '00:15', '02:00');
SELECT refreshed(windowing.create_stream('visits', :bounds, grace => '0', late_deletes => true, paused => true));
DELETE FROM events WHERE ts = at('00:10');
SELECT windowing.refresh('visits'), windowing.alter_stream('visits', on_late => 'repair');
SELECT put('00:00');
SELECT refreshed('visits');
DROP TABLE visits;
TRUNCATE events;

-- A delete splits an open session, and the first part is behind the retention already.
SELECT put('00:00', '00:10', '00:20', '00:30', '00:40', '00:50');
SELECT refreshed(windowing.create_stream('visits', :bounds, grace => '0', retention => '20 min', paused => true));
DELETE FROM events WHERE ts = at('00:10');
SELECT refreshed('visits');
SELECT windowing.advance('visits', at('12:00'));
SELECT 'sessions retained', count(*) FROM visits;
DROP TABLE visits;
TRUNCATE events;

-- A late row just before "since" makes one session start too early to be kept.  Deleting one reveals another.
INSERT INTO events VALUES (1, at('10:05')), (2, at('09:58')), (2, at('10:05')), (3, at('12:00'));
SELECT refreshed(windowing.create_stream('visits', $$SELECT k, window_start, count(*) FROM events, session(ts, '10 min') GROUP BY 1, 2$$,
                                         since => at('10:00'), on_late => 'repair', late_deletes => true, paused => true));
UPDATE events SET k = 1 WHERE ts = at('09:58');
SELECT refreshed('visits');
DROP TABLE visits;
TRUNCATE events;

-- Downstream, an hour is final as soon as no session can start in it: at 01:10, and not before.
SELECT put('00:00');
SELECT windowing.create_stream('visits', :bounds, grace => '0', paused => true);
SELECT windowing.create_stream('hours', $$SELECT w.window_start, sum(count) FROM visits, tumble(visits.window_start, '1 hour') w GROUP BY 1$$, paused => true);
SELECT windowing.advance('hours', at('01:09:59.999999'));
SELECT listed('hours');
SELECT windowing.advance('hours', at('01:10'));
SELECT listed('hours');

-- A repair joins that final session to an open one.  The hour is open again, since it can change again.
INSERT INTO events (ts) SELECT generate_series(at('00:20'), at('01:10'), '10 min');
SELECT put('00:10');
SELECT windowing.repair('visits', at('00:00'));
SELECT 'hour, session', refreshed('hours'), listed('visits');
SELECT put('01:15');
SELECT 'hour, session', refreshed('hours'), listed('visits');
SELECT windowing.advance('hours', at('12:00'));
SELECT 'hour, session', listed('hours'), listed('visits');
