-- Streams of every kind and with every option, as release 0.1.0 stores them.
--
-- That release runs this file, so it may use nothing newer.  Most streams are paused, so
-- that the test decides which rows each step takes and their feeds can be compared.
SET ROLE regress_owner;

CREATE FUNCTION at(time) RETURNS timestamptz IMMUTABLE RETURN (date '2025-01-01' + $1) AT TIME ZONE 'UTC';
CREATE TYPE level AS ENUM ('low', 'high');

-- Most streams read this table, whose queued rows have only built-in types unless they read "level".
CREATE TABLE sales (
    dropped int, id serial PRIMARY KEY, shop text, ts timestamptz, amount numeric,
    level level DEFAULT 'low', items int DEFAULT 1, weight float8 DEFAULT 0.5, zone text DEFAULT 'Asia/Kathmandu');
ALTER TABLE sales DROP dropped;
CREATE TABLE shops (shop text PRIMARY KEY, region text);
INSERT INTO shops VALUES ('oslo', 'north'), ('rome', 'south');

-- The second partition has its columns in another order.
CREATE TABLE parted (shop text, ts timestamp, amount numeric) PARTITION BY RANGE (ts);
CREATE TABLE parted_early PARTITION OF parted FOR VALUES FROM (MINVALUE) TO ('2025-01-01 11:00');
CREATE TABLE parted_rest (amount numeric, ts timestamp, shop text);
ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT;

-- Write a row to both sources.
CREATE PROCEDURE sell(shop text, time_of_day time, amount numeric) LANGUAGE sql AS $$
    INSERT INTO sales (shop, ts, amount, level, items, weight, zone)
    VALUES (shop, at(time_of_day), amount, CASE WHEN amount > 5 THEN 'high' ELSE 'low' END::level, amount, amount / 4,
            CASE shop WHEN 'oslo' THEN 'Europe/Oslo' ELSE 'Asia/Kathmandu' END);
    INSERT INTO parted VALUES (shop, date '2025-01-01' + time_of_day, amount);
$$;

-- The first load takes these in.  Those before 07:00 are purged later.
CALL sell('oslo', '06:01', 1);
CALL sell('rome', '06:02', 2);
CALL sell(NULL, '06:12', 7);
CALL sell('oslo', '09:01', 3);

CREATE PROCEDURE paused_stream(name text, query text, options text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.create_stream(%L, %L, paused => true%s)', name, query, ', ' || options);
END $$;

-- Each kind of window, and each way to keep an aggregate.
CALL paused_stream('tumbling', $$
    SELECT shop, window_start, window_end, count(*), sum(amount), sum(items) AS items, avg(weight), min(weight), max(items), max(ts) AS last_at
    FROM sales, tumble(ts, '10 minutes') GROUP BY 1, 2, 3$$, $$changes => 'retracting'$$);
CALL paused_stream('hopping', $$
    SELECT level, window_start, window_end, avg(amount), latest(shop, (ts, id)), count(*) FILTER (WHERE items > 2)
    FROM sales, hop(ts, '30 minutes', '10 minutes') GROUP BY 1, 2, 3$$, $$changes => 'accumulating'$$);
CALL paused_stream('cumulating', $$
    SELECT window_start, window_end, sum(items), max(shop), round(forecast(weight, ts, '1 hour')::numeric, 6) AS forecast
    FROM sales, cumulate(ts, '1 hour', '20 minutes') GROUP BY 1, 2$$, $$changes => 'accumulating'$$);
CALL paused_stream('sessions', $$
    SELECT shop, window_start, window_end, count(*), sum(amount)
    FROM sales, session(ts, '15 minutes') GROUP BY 1, 2, 3$$, $$changes => 'retracting'$$);
CALL paused_stream('slides', $$
    SELECT shop, window_start, window_end, sum(items)
    FROM sales, sliding(ts, '10 minutes') GROUP BY 1, 2, 3$$, $$changes => 'retracting'$$);
CALL paused_stream('zoned', $$
    SELECT shop, window_start, window_end, sum(amount) FROM sales, tumble(ts, '1 hour', zone) GROUP BY 1, 2, 3$$);
CALL paused_stream('joined', $$
    SELECT region, window_start, sum(amount) FROM sales JOIN shops USING (shop), tumble(ts, '30 minutes') GROUP BY 1, 2$$);
CALL paused_stream('chained', $$
    SELECT shop, w.window_start, sum(sum), max(count)
    FROM tumbling t, tumble(t.window_start, '1 hour') w GROUP BY 1, 2$$, $$changes => 'retracting'$$);
CALL paused_stream('arrived_kernels', $$
    SELECT shop, window_start, count(*), sum(items), avg(weight), max(items) FROM sales, tumble(now(), '1000 years') GROUP BY 1, 2$$);
CALL paused_stream('arrived_numeric', $$
    SELECT window_start, sum(amount), avg(amount) FROM sales, tumble(now(), '1000 years') GROUP BY 1$$);
CALL paused_stream('uncombined', $$
    SELECT window_start, count(DISTINCT shop), percentile_cont(0.5) WITHIN GROUP (ORDER BY weight), string_agg(shop, ',' ORDER BY id)
    FROM sales, tumble(ts, '30 minutes') GROUP BY 1$$, $$changes => 'accumulating'$$);
CALL paused_stream('uncombined_sessions', $$
    SELECT shop, window_start, count(DISTINCT amount) FROM sales, session(ts, '15 minutes') GROUP BY 1, 2$$, $$emit => 'on_time'$$);
CALL paused_stream('end_only', $$
    SELECT shop, window_end, sum(items) FROM sales, hop(ts, '20 minutes', '10 minutes') WHERE amount <> 4 GROUP BY 1, 2 HAVING sum(items) > 2$$,
    $$changes => 'retracting'$$);
CALL paused_stream('partitioned', $$
    SELECT shop, window_start, sum(amount) FROM parted, tumble(ts, '10 minutes') GROUP BY 1, 2$$);

-- Each option, on one query.
CREATE FUNCTION totals() RETURNS text RETURN $$
    SELECT shop, window_start, count(*), sum(amount) AS total FROM sales, tumble(ts, '20 minutes') GROUP BY 1, 2$$;
CALL paused_stream('long_grace', totals(), $$grace => '1 hour'$$);
CALL paused_stream('late_dropped', totals(), $$on_late => 'drop', grace => '0'$$);
CALL paused_stream('late_repaired', totals(), $$on_late => 'repair', changes => 'retracting'$$);
CALL paused_stream('late_deletes', totals(), $$on_late => 'record', late_deletes => true$$);
CALL paused_stream('idling', totals(), $$idle => '1 day'$$);
CALL paused_stream('on_time', totals(), $$emit => 'on_time', grace => '30 minutes', changes => 'accumulating'$$);
CALL paused_stream('final_only', totals(), $$emit => 'final', changes => 'accumulating'$$);
CALL paused_stream('early', totals(), $$emit => 'on_time', early => 'new_rows >= 2 OR waited > ''1 day''', changes => 'discarding'$$);
CALL paused_stream('closing', totals(), $$close_when => 'total > 10', changes => 'accumulating'$$);
CALL paused_stream('since', totals(), $$since => at('10:00')$$);
CALL paused_stream('retained', totals(), $$retention => '90 minutes', changes => 'accumulating'$$);
CALL paused_stream('altered', totals());

-- The worker steps these two.  They have no feed and no late rows, so it does not matter when.
SELECT windowing.create_stream('live', totals(), grace => '1 day');
SELECT windowing.create_stream('paced', totals(), grace => '1 day', min_interval => '1 hour');

-- A user's objects that depend on ours.
CREATE VIEW stream_health AS SELECT name, state, pending_rows, last_error FROM windowing.streams;
CREATE FUNCTION refresh_all() RETURNS bigint
BEGIN ATOMIC
    SELECT count(windowing.refresh(stream)) FROM (SELECT stream FROM windowing.streams ORDER BY name) s;
END;
CREATE FUNCTION busiest_hour() RETURNS timestamptz
BEGIN ATOMIC
    SELECT window_start FROM sales, tumble(ts, '1 hour') GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1;
END;
CREATE INDEX tumbling_by_count ON tumbling (count);
GRANT SELECT ON tumbling TO regress_reader;

-- Rights on our objects that differ from the defaults.
RESET ROLE;
REVOKE EXECUTE ON FUNCTION windowing.create_stream, windowing.refresh, windowing.repair FROM PUBLIC;
GRANT EXECUTE ON FUNCTION windowing.create_stream, windowing.refresh, windowing.repair TO regress_owner;
REVOKE SELECT ON windowing.streams FROM PUBLIC;
GRANT SELECT ON windowing.streams TO regress_owner;
GRANT SELECT ON windowing.streams TO regress_reader WITH GRANT OPTION;
SET ROLE regress_owner;

SELECT refresh_all();
CALL sell('oslo', '10:01', 2);
CALL sell('rome', '10:05', 6);
CALL sell(NULL, '10:25', 4);
CALL sell('oslo', '10:30', 1);
SELECT refresh_all();

-- These leave open windows in every phase: waiting, emitted early, on time, and closed by a condition.
CALL sell('oslo', '10:52', 3);
CALL sell('oslo', '10:55', 2);
CALL sell('rome', '10:58', 5);
CALL sell('oslo', '11:01', 1);
CALL sell('oslo', '11:02', 2);
CALL sell('oslo', '11:03', 3);
CALL sell('rome', '11:04', 12);
CALL sell(NULL, '11:05', 8);
SELECT refresh_all();

-- A late row, one that is late for only some windows, and one with no time.
CALL sell('oslo', '09:02', 9);
CALL sell('rome', '10:45', 1);
CALL sell('oslo', NULL, 1);
SELECT refresh_all();

-- From here on, the sources no longer say what the first windows do.
DELETE FROM sales WHERE ts < at('07:00');
DELETE FROM parted WHERE ts < '2025-01-01 07:00';
SELECT windowing.alter_stream('altered', grace => '20 minutes', changes => 'retracting');
SELECT refresh_all();

-- This one has not begun its first load.
CALL paused_stream('unloaded', totals());

-- These stay queued: a late row, rows for open windows, an update and a delete.
CALL sell('rome', '10:06', 2);
CALL sell('oslo', '11:06', 4);
CALL sell(NULL, '11:07', 1);
UPDATE sales SET amount = 6, items = 6 WHERE ts = at('10:58');
DELETE FROM sales WHERE ts = at('10:55');
