-- Streams on timestamp and date columns, in zones other than UTC, and traps that get a message.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

-- East of UTC, rows of the last ten minutes move the clock.  Nine of their windows have ended.
SET TimeZone = 'Asia/Tokyo';
CREATE TABLE recent (ts timestamp);
SELECT windowing.refresh(windowing.create_stream('minutes', $$SELECT window_start, count(*) FROM recent, tumble(ts, '1 min') GROUP BY 1$$, grace => '0', paused => true));
INSERT INTO recent SELECT localtimestamp - n * interval '1 min' FROM generate_series(0, 9) n;
SELECT windowing.refresh('minutes');
SELECT count(*) FILTER (WHERE is_final), (SELECT clock = (SELECT max(ts) FROM recent) FROM windowing.streams) FROM minutes;
DROP TABLE minutes;

-- West of it, a column that holds UTC does so too.
SET TimeZone = 'America/Los_Angeles';
TRUNCATE recent;
INSERT INTO recent SELECT now() AT TIME ZONE 'UTC' - n * interval '1 min' FROM generate_series(0, 9) n;
SELECT windowing.refresh(windowing.create_stream('minutes', $$SELECT window_start, count(*) FROM recent, tumble(ts, '1 min') GROUP BY 1$$, grace => '0', paused => true));
SELECT count(*) FILTER (WHERE is_final) FROM minutes;
DROP TABLE minutes;

-- Times that are given and shown are those of the column, for a plain stream and a composite one.
CREATE TABLE e (ts timestamp);
INSERT INTO e VALUES ('2025-01-01 08:30'), ('2025-01-01 10:30'), ('2025-01-01 18:30'), ('2025-01-02 12:00');
CREATE VIEW hourly AS SELECT window_start, count(*) FROM e, tumble(ts, '1 hour') GROUP BY 1;
SELECT windowing.refresh(windowing.create_stream('plain', 'TABLE hourly', since => '2025-01-01 10:00', paused => true)),
       windowing.refresh(windowing.create_stream('composite', 'SELECT DISTINCT * FROM hourly', since => '2025-01-01 10:00', paused => true));
SELECT name, since, clock FROM windowing.streams ORDER BY 1;
DELETE FROM e WHERE ts = '2025-01-01 18:30';
INSERT INTO e VALUES ('2025-01-01 10:40'), ('2025-01-02 02:10');
SELECT refreshed('plain'), refreshed('composite');
SELECT event_time FROM plain_late UNION ALL SELECT event_time FROM composite_late ORDER BY 1;
SELECT DISTINCT window_start, window_end FROM unnest('{plain,composite}'::regclass[]) s, windowing.verify(s, '2025-01-01 10:00', '2025-01-01 11:00');

-- The repair reaches 10:00, and clears its late row.  It leaves alone 18:00, whose row was purged.
SELECT windowing.repair(s, timestamp '2025-01-01 10:00', timestamp '2025-01-01 11:00') FROM unnest('{plain,composite}'::regclass[]) s;
SELECT listed('plain'), listed('composite');
SELECT event_time FROM plain_late UNION ALL SELECT event_time FROM composite_late;

-- The last window is final at 13:10, and not a minute sooner.
SELECT windowing.advance('plain', '2025-01-02 13:09'), windowing.advance('composite', '2025-01-02 13:10');
SELECT (SELECT bool_and(is_final) FROM plain), (SELECT bool_and(is_final) FROM composite);

-- Retention keeps the late record of 02:10, which is after its cut at 01:09, and another option leaves "since" as it is.
SELECT windowing.alter_stream('plain', retention => '12 hours');
SELECT refreshed('plain');
SELECT event_time, since FROM plain_late, windowing.streams WHERE name = 'plain';
DROP TABLE plain, composite;

-- A date is its midnight.
CREATE TABLE days (day date);
INSERT INTO days VALUES ('2025-01-01'), ('2025-01-02');
SELECT refreshed(windowing.create_stream('daily', $$SELECT window_start, count(*) FROM days, tumble(day, '1 day') GROUP BY 1$$, since => date '2025-01-02', paused => true));

-- These work as they are defined to, but perhaps not as was meant.
CREATE TABLE events (ts timestamptz);
SELECT windowing.create_stream('weeks', $$SELECT window_start FROM events, tumble(ts, '1 week') GROUP BY 1$$);
SELECT windowing.create_stream('mondays', $$SELECT window_start FROM events, tumble(ts, '1 week', origin => '2000-01-03') GROUP BY 1$$);
SELECT windowing.create_stream('in_paris', $$SELECT window_start FROM events, tumble(ts AT TIME ZONE 'Europe/Paris', '1 hour') GROUP BY 1$$);
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
SELECT windowing.create_stream('exposed', $$SELECT window_start FROM events, tumble(ts, '1 hour') GROUP BY 1$$);

-- An abbreviation is a zone, with the meaning that AT TIME ZONE gives it, unless it is also a zone's name.
SET TimeZone = 'UTC';
SELECT zone, window_start FROM unnest('{PST,pdt,MSK,CET}'::text[]) zone, tumble(timestamptz '2025-07-01 12:00Z', '1 day', zone);
SELECT abbrev FROM pg_timezone_abbrevs, tumble(timestamptz '2025-07-01 12:00Z', '1 day', abbrev)
WHERE abbrev NOT IN ('CET', 'EET', 'MET', 'WET') AND (window_start AT TIME ZONE abbrev)::time <> '00:00';

-- A stream keeps the set of abbreviations that it was made with.
CREATE TABLE readings (ts timestamptz);
SET timezone_abbreviations = 'India';
SELECT windowing.create_stream('in_india', $$SELECT window_start FROM readings, tumble(ts, '1 day', 'IST') GROUP BY 1$$, paused => true);
RESET timezone_abbreviations;
INSERT INTO readings VALUES ('2025-07-01 12:00Z');
SELECT refreshed('in_india');

-- A bare offset keeps its sign, with one warning for a statement, and none from a stream's steps.
SELECT window_start FROM tumble(timestamptz '2025-07-01 12:00Z', '1 day', '+05:30');
SELECT window_start FROM readings, tumble(ts, '1 day', 'UTC-3') GROUP BY 1;
SELECT windowing.create_stream('offsets', $$SELECT window_start FROM readings, tumble(ts, '1 day', 'UTC+3') GROUP BY 1$$, paused => true);
SELECT refreshed('offsets');
SELECT window_start FROM tumble(timestamptz '2025-07-01 12:00Z', '1 day', '05:30');

-- Santiago skips the midnight that starts 7 September.  That day is still from "since" on, and not before to_ts.
SET TimeZone = 'America/Santiago';
CREATE TABLE visits (day date);
INSERT INTO visits VALUES ('2025-09-06'), ('2025-09-07'), ('2025-09-12');
SELECT refreshed(windowing.create_stream('since_sunday', $$SELECT window_start, count(*) FROM visits, tumble(day, '1 day') GROUP BY 1$$, since => '2025-09-07', paused => true));
INSERT INTO visits VALUES ('2025-09-07');
SELECT windowing.repair('since_sunday', '2025-09-06', '2025-09-07');
SELECT count, (SELECT count(*) FROM since_sunday_late) AS late FROM since_sunday WHERE window_start = '2025-09-07';
SELECT windowing.repair('since_sunday', '2025-09-07', '2025-09-08');
SELECT count, (SELECT count(*) FROM since_sunday_late) AS late FROM since_sunday WHERE window_start = '2025-09-07';

-- An offset with no colon is in hours, so it can be days from UTC.  A clock that jumps by two days is refused.
SET TimeZone = 'UTC';
SET client_min_messages = error;
SELECT zone, count(*) AS windows, count(*) FILTER (WHERE window_start <> date_trunc(unit, ts, zone)) AS wrong
FROM unnest('{-0100, +0100, AAA-167, AAA+167}'::text[]) zone, unnest('{hour, day, month}'::text[]) unit,
     generate_series(timestamptz '2025-01-20', '2025-02-10', '5 hours') ts, tumble(ts, ('1 ' || unit)::interval, zone)
GROUP BY zone ORDER BY zone COLLATE "C";
SELECT window_start FROM tumble(timestamptz '2025-07-01 12:00Z', '1 day', 'AAA+30BBB-30,M3.2.0,M11.1.0');
