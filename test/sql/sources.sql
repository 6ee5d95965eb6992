-- Partitions, joins, a zone per key, chains and processing time.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE orders (id int, k int, ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE orders_early PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2025-01-01 11:00Z');
SELECT windowing.create_stream('hourly', $$SELECT window_start, sum(v), count(DISTINCT k) FROM orders, tumble(ts, '1 hour') GROUP BY 1$$, grace => '1 day', paused => true);
SELECT windowing.create_stream('by_key', $$SELECT k, window_start, sum(v) FROM orders, tumble(ts, '1 day') WHERE v > 1 GROUP BY 1, 2$$, paused => true);
SELECT windowing.refresh('hourly'), windowing.refresh('by_key');

-- Direct writes, a later partition with its columns in another order, and a row that moves.
CREATE TABLE orders_rest (junk int, v int, ts timestamptz, k int, id int);
ALTER TABLE orders_rest DROP junk;
ALTER TABLE orders ATTACH PARTITION orders_rest DEFAULT;
INSERT INTO orders_early VALUES (1, 1, at('10:00'), 1), (2, 2, at('10:30'), 2);
INSERT INTO orders_rest VALUES (4, at('11:00'), 1, 3);
UPDATE orders SET ts = at('11:30') WHERE id = 2;
SELECT refreshed('hourly');
SELECT refreshed('by_key');

-- A row that moves out of a final window is late, as any update is.
SELECT windowing.create_stream('strict', $$SELECT window_start, sum(v) FROM orders, tumble(ts, '1 hour') GROUP BY 1$$, grace => '0', paused => true);
SELECT windowing.refresh('strict');
BEGIN;
UPDATE orders SET ts = at('11:30') WHERE id = 1;
SELECT refreshed('strict');
SELECT operation, reason, data, old_data FROM strict_late;
ROLLBACK;
DROP TABLE strict;

-- Dropping a partition changes nothing until a repair.
DROP TABLE orders_early;
SELECT refreshed('hourly');
SELECT windowing.repair('hourly', at('10:00'));
SELECT listed('hourly');
DROP TABLE orders CASCADE;

-- A lookup table is read as it is at each step or recompute.
CREATE TABLE shops (id int PRIMARY KEY, region text, zone text);
INSERT INTO shops VALUES (1, 'east', 'America/New_York'), (2, 'east', 'Asia/Tokyo'), (3, 'west', 'Nowhere');
CREATE TABLE sales (shop int, ts timestamptz, v int);
SELECT windowing.create_stream('regions', $$SELECT region, window_start, sum(10 / v) FROM sales JOIN shops ON id = shop CROSS JOIN tumble(ts, '1 hour')
                                            WHERE shop IN (SELECT id FROM shops) GROUP BY 1, 2$$, paused => true);
SELECT windowing.create_stream('days', $$SELECT s.id, s.region, window_start, count(*) FROM sales LEFT JOIN shops s ON id = shop, tumble(ts, '1 day', zone) GROUP BY s.id, 3$$, paused => true);
SELECT windowing.refresh('regions'), windowing.refresh('days');
INSERT INTO sales VALUES (1, at('10:00'), 1), (2, at('10:01'), 2), (3, at('10:02'), 5), (4, at('10:03'), 10), (1, at('10:04'), 0);
SELECT refreshed('regions');
SELECT refreshed('days');
SELECT data->>'shop', reason FROM regions_late UNION ALL SELECT data->>'shop', reason FROM days_late;
UPDATE shops SET region = 'north' WHERE id IN (1, 2);
DELETE FROM sales WHERE shop = 1;
SELECT refreshed('regions');
SELECT refreshed('days');
INSERT INTO sales VALUES (2, at('15:30'), 1);
SELECT windowing.repair('days', at('00:00'), at('00:01'));
SELECT listed('days');
SELECT 'differences', count(*) FROM windowing.verify('days');

-- A chain shares the clock, and is final only when what it is made of is.
CREATE TABLE events (ts timestamptz, v int);
SELECT windowing.create_stream('fine', $$SELECT window_start, sum(v) AS v FROM events, hop(ts, '20 minutes', '10 minutes') GROUP BY 1$$, grace => '5 minutes', retention => '0', paused => true);
SELECT windowing.create_stream('coarse', $$SELECT w.window_start, sum(v), count(*) FROM fine f, tumble(f.window_start, '1 hour') w GROUP BY 1$$, paused => true);
INSERT INTO events VALUES (at('10:15'), 1);
SELECT refreshed('coarse');
INSERT INTO events VALUES (at('10:16'), 2), (at('11:05'), 4);
SELECT refreshed('coarse');
SELECT name, clock::time, grace FROM windowing.streams WHERE name IN ('fine', 'coarse') ORDER BY 1;

-- An upstream repair repairs downstream; upstream retention is no delete.
SELECT windowing.alter_stream('fine', retention => NULL);
SELECT windowing.advance('coarse', at('11:15'));
INSERT INTO events VALUES (at('10:17'), 8);
SELECT refreshed('coarse');
SELECT windowing.repair('fine', at('10:17'), at('10:18'));
SELECT refreshed('coarse');
SELECT windowing.alter_stream('fine', retention => '0');
SELECT refreshed('coarse');
SELECT listed('fine');
SELECT error_of($$SELECT windowing.drop_stream('fine')$$);

-- Nor does it let a repair make a downstream window from what is left.
CREATE TABLE ticks AS SELECT at('10:00') + i * interval '10 min' AS ts FROM generate_series(0, 7) i;
SELECT windowing.create_stream('tens', $$SELECT window_start, count(*) AS n FROM ticks, tumble(ts, '10 min') GROUP BY 1$$, grace => '0', on_late => 'repair', retention => '30 min', paused => true);
SELECT windowing.create_stream('hours', $$SELECT w.window_start, sum(n) FROM tens t, tumble(t.window_start, '1 hour') w GROUP BY 1$$, paused => true);
SELECT windowing.refresh('hours');
INSERT INTO ticks VALUES (at('10:55'));
SELECT windowing.refresh('hours'), windowing.repair('hours', '-infinity');
SELECT listed('hours');
SELECT 'first window retained, late count, differences', min(window_start)::time, (SELECT data->>'n' FROM hours_late), (SELECT count(*) FROM windowing.verify('hours')) FROM tens;

-- On processing time, only new inserts count.
SELECT windowing.create_stream('arrivals', $$SELECT window_start, count(*), sum(v) FROM events, tumble(now(), '1000 years') GROUP BY 1$$, paused => true);
INSERT INTO events VALUES (NULL, 5), (at('00:00'), 6);
DELETE FROM events;
SELECT refreshed('arrivals');
SELECT 'grace, clock is at now', grace, clock > now() - interval '1 minute' FROM windowing.streams WHERE name = 'arrivals';
SELECT windowing.repair('arrivals', '-infinity');
SELECT * FROM windowing.verify('arrivals');
SELECT windowing.create_stream('bursts', $$SELECT window_start, count(*) FROM events, session(CURRENT_TIMESTAMP, '10 ms') GROUP BY 1$$, paused => true);
INSERT INTO events VALUES (NULL, 5), (NULL, 6);
SELECT windowing.refresh('bursts'), pg_sleep(0.05), windowing.refresh('bursts');
SELECT 'count, is final', count, is_final FROM bursts;

-- A partition's copy of the trigger fires for a replica's writes too, and is missed if someone disables it.
CREATE TABLE parted (ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE parted_all PARTITION OF parted DEFAULT PARTITION BY HASH (v);
CREATE TABLE parted_leaf PARTITION OF parted_all FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT windowing.create_stream('parted_sums', $$SELECT window_start, sum(v) FROM parted, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
SET session_replication_role = replica;
INSERT INTO parted VALUES (at('10:00'), 1);
RESET session_replication_role;
SELECT refreshed('parted_sums');
ALTER TABLE parted_leaf DISABLE TRIGGER ALL;
INSERT INTO parted VALUES (at('10:00'), 2);
SELECT error_of($$SELECT windowing.refresh('parted_sums')$$);
ALTER TABLE parted_leaf ENABLE TRIGGER ALL;
SELECT refreshed('parted_sums');

-- A hypertable is refused, and one in a schema that the caller may not use is in no one's way.  A view stands in for their list.
BEGIN;
UPDATE pg_extension SET extname = 'timescaledb' WHERE extname = 'plpgsql';
CREATE ROLE regress_outsider;
CREATE SCHEMA closed;
CREATE SCHEMA timescaledb_information AUTHORIZATION regress_outsider;
GRANT ALL ON SCHEMA test TO regress_outsider;
SET ROLE regress_outsider;
CREATE VIEW timescaledb_information.hypertables (hypertable_schema, hypertable_name) AS VALUES (name 'closed', name 'ordinary'), ('test', 'hyper');
CREATE TABLE ordinary (ts timestamptz);
CREATE TABLE hyper (ts timestamptz);
SELECT source, error_of(format($f$SELECT windowing.create_stream('over_%s', $$SELECT window_start, count(*) FROM %1$s, tumble(ts, '1 hour') GROUP BY 1$$)$f$, source))
FROM unnest('{ordinary, hyper}'::text[]) source;
ROLLBACK;
