-- An hourly rollup that a nightly job used to fill, in a table that pg_partman manages.  A stream
-- takes it over with its history, whose raw rows are long gone, and keeps it current.

CREATE SCHEMA IF NOT EXISTS partman;
CREATE EXTENSION IF NOT EXISTS pg_partman SCHEMA partman;

CREATE TABLE requests (site text, at timestamptz, bytes int);
CREATE INDEX ON requests (at);

-- A partition for each day, with some on either side of today.  Version 5 changed the arguments.
CREATE TABLE traffic (site text, hour timestamptz NOT NULL, requests bigint, bytes bigint) PARTITION BY RANGE (hour);
DO $$
BEGIN
    IF (SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman') THEN
        PERFORM partman.create_parent('public.traffic', 'hour', 'native', 'daily');
    ELSE
        PERFORM partman.create_parent('public.traffic', 'hour', '1 day');
    END IF;
END $$;

-- The job has done the three days up to the last midnight but one.  The rows since then are still there.
INSERT INTO traffic
SELECT 'shop', hour, 10, 1000
FROM generate_series(date_trunc('day', now()) - interval '4 days', date_trunc('day', now()) - interval '25 hours', '1 hour') hour;
INSERT INTO requests SELECT 'shop', date_trunc('day', now()) - interval '1 day' + n * interval '30 min', 100 FROM generate_series(0, 5) n;

-- This is the migration, which can be run again.  The stream starts with the hour after the table's last.
SELECT windowing.create_stream('traffic', $$
    SELECT site, window_start AS hour, count(*) AS requests, sum(bytes) AS bytes
    FROM requests, tumble(at, '1 hour') GROUP BY site, window_start $$,
    use_existing => true, or_replace => true);
SELECT windowing.refresh('traffic');

-- A later migration adds a column.  Final hours have NULL there, until a repair reads those that still have rows.
SELECT windowing.create_stream('traffic', $$
    SELECT site, window_start AS hour, count(*) AS requests, sum(bytes) AS bytes, max(bytes) AS largest
    FROM requests, tumble(at, '1 hour') GROUP BY site, window_start $$,
    use_existing => true, or_replace => true);
INSERT INTO requests VALUES ('shop', date_trunc('day', now()) - interval '21 hours 15 min', 700);
SELECT windowing.refresh('traffic');

-- pg_partman drops the oldest day.
UPDATE partman.part_config SET retention = '3 days', retention_keep_table = false WHERE parent_table = 'public.traffic';
SELECT partman.run_maintenance();

SELECT current_date - hour::date AS days_ago, count(*) AS hours, count(*) FILTER (WHERE is_final) AS final,
       sum(requests) AS requests, sum(bytes) AS bytes, max(largest) AS largest
FROM traffic GROUP BY 1 ORDER BY 1 DESC;
