-- A zone's rules change while a window is open.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned

-- A test cannot change the server's zone files.  So it runs a stream in Chicago and then
-- renames that zone in all that is stored, which leaves what a stream in Regina would have if
-- Regina had just given up summer time.
CREATE FUNCTION give_up_summer_time(stream regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT replace(replace(pg_get_ruledef(oid), 'CREATE', 'CREATE OR REPLACE'), 'Chicago', 'Regina') FROM pg_rewrite WHERE ev_class = stream);
    EXECUTE format($q$UPDATE %s_windowing_progress SET zones = replace(replace(zones, 'Chicago', 'Regina'), 'CHICAGO', 'REGINA')$q$, stream);
END $$;
CREATE TABLE e (ts timestamptz);
INSERT INTO e VALUES ('2025-01-02Z'), ('2025-03-02Z');
SELECT refreshed(windowing.create_stream('starts', $$SELECT window_start, count(*) FROM e, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1$$,
                                         paused => true));
SELECT refreshed(windowing.create_stream('bounds', $$SELECT window_start, window_end, count(*) FROM e, tumble(ts, '1 month', 'America/Chicago') GROUP BY 1, 2$$,
                                         changes => 'retracting', paused => true));
SELECT give_up_summer_time('starts'), give_up_summer_time('bounds');

-- March now ends an hour later, and is still one window.  January is final, and keeps its purged row.
DELETE FROM e WHERE ts < '2025-02-01Z';
INSERT INTO e VALUES ('2025-03-03Z'), ('2025-04-01 05:30Z');
SELECT refreshed('starts');
SELECT refreshed('bounds');
SELECT window_end, sum(weight * count) FROM bounds_changes GROUP BY 1 ORDER BY 1;
