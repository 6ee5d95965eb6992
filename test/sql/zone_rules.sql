-- A zone's rules change while a window is open.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned

-- A test cannot change the server's zone files.  So it runs a stream in Chicago and then
-- renames that zone in all that is stored.  That leaves what a stream in Regina, say, would
-- have if Regina had followed Chicago's rules and had just given up summer time.
CREATE FUNCTION move_to(city text, stream regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT replace(replace(pg_get_ruledef(oid), 'CREATE', 'CREATE OR REPLACE'), 'Chicago', city) FROM pg_rewrite WHERE ev_class = stream);
    EXECUTE format($q$UPDATE %s_windowing_progress SET zones = replace(zones, 'Chicago', $1)$q$, stream) USING city;
END $$;
CREATE TABLE e (ts timestamptz);
INSERT INTO e VALUES ('2025-01-02Z'), ('2025-03-02Z');
SELECT refreshed(windowing.create_stream('starts', $$SELECT window_start, count(*) FROM e, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1$$,
                                         paused => true));
SELECT refreshed(windowing.create_stream('bounds', $$SELECT window_start, window_end, count(*) FROM e, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1, 2$$,
                                         changes => 'retracting', paused => true));
SELECT refreshed(windowing.create_stream('closed', $$SELECT window_start, window_end, count(*) AS n FROM e, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1, 2$$,
                                         close_when => 'n >= 1', paused => true));
SELECT move_to('Regina', 'starts'), move_to('Regina', 'bounds'), move_to('Regina', 'closed');

-- March now ends an hour later, and is still one window.  January is final, and keeps its purged row.
DELETE FROM e WHERE ts < '2025-02-01Z';
INSERT INTO e VALUES ('2025-03-03Z'), ('2025-04-01 05:30Z');
SELECT refreshed('starts');
SELECT refreshed('bounds');
SELECT window_end, sum(weight * count) FROM bounds_changes GROUP BY 1 ORDER BY 1;

-- A window that was closed early stays as it was, and goes on making its rows late.
SELECT refreshed('closed');
SELECT count(*) FROM closed_late;

-- Winnipeg's rules differ only in the past.  No bound moves, so nothing is recomputed, and a dropped partition's rows still count.
CREATE TABLE parts (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES ('2025-03-10Z');
SELECT windowing.refresh(windowing.create_stream('kept', $$SELECT window_start, count(*) FROM parts, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1$$,
                                                 paused => true));
DROP TABLE part;
SELECT move_to('Winnipeg', 'kept');
SELECT refreshed('kept');

-- On processing time a window keeps its rows.
SELECT windowing.create_stream('now', $$SELECT window_start, window_end, count(*) FROM e, tumble(now(), '1000 years', 'America/Chicago', '2000-07-01') GROUP BY 1, 2$$,
                               paused => true);
INSERT INTO e VALUES (NULL);
SELECT refreshed('now');
SELECT move_to('Regina', 'now');
INSERT INTO e VALUES (NULL);
SELECT refreshed('now');
