-- A stream's life: the clock, grace, late rows, options and the calls that drive it.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE orders (id serial PRIMARY KEY, k text, ts timestamptz, v int, secret text);
INSERT INTO orders (k, ts, v) VALUES ('a', at('09:00'), 1), ('a', at('10:01'), 2);
\set sums '$$SELECT k, window_start, sum(v) FROM orders, tumble(ts, ''5 minutes'') GROUP BY 1, 2;$$'

-- Creating reads nothing.  The first load takes every row, however old.
SELECT windowing.create_stream('TOTALS', :sums, paused => true);
SELECT 'rows before the first step', count(*) FROM totals;
SELECT refreshed('totals');
SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 'totals'::regclass;

-- Rows of one step do not make each other late.  A window is final at exactly end + grace.
INSERT INTO orders (k, ts, v) VALUES ('a', at('10:14:59.999999'), 4), (NULL, at('09:50'), 8);
SELECT name, source, state, clock, pending_rows, lag > '0', rows_in, rows_late, grace, on_late, emit FROM windowing.streams;
SELECT refreshed('totals');
SELECT windowing.advance('totals', at('10:15'));
SELECT windowing.advance('totals', at('08:00'));
INSERT INTO orders (k, ts, v, secret) VALUES ('a', at('10:04'), 16, 'unread'), ('a', at('10:05'), 32, NULL), ('a', NULL, 64, NULL),
                                        ('a', 'infinity', 1, NULL), ('a', '294276-12-31 23:59Z', 1, NULL), (repeat('long', 1000), at('10:10'), 1, NULL);
UPDATE orders SET v = 3 WHERE id = 1;
DELETE FROM orders WHERE id = 2;
SELECT refreshed('totals');
SELECT late_id, operation, event_time, reason, data - 'k', old_data FROM totals_late ORDER BY 1;
SELECT 'clock, rows pending, in, late', clock, pending_rows, rows_in, rows_late FROM windowing.streams;

-- verify finds what lateness and the purge left out, and repair takes it in.
SELECT window_start::time, key, stored->'sum', expected->'sum' FROM windowing.verify('totals');
SELECT windowing.repair('totals', at('10:02'), at('10:03'));
SELECT 'still differs', window_start::time FROM windowing.verify('totals');
SELECT 'still late', late_id, reason FROM totals_late WHERE reason = 'late';

-- Bad arguments are refused, and so is a step under REPEATABLE READ.
SELECT error_of(call) FROM unnest(ARRAY[$$SELECT windowing.repair('totals', NULL)$$, $$SELECT windowing.advance('totals', 'infinity')$$, $$SELECT windowing.refresh('orders')$$]) call;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT windowing.refresh('totals');
ROLLBACK;

-- A final window stays final when the grace grows.  NULL unsets an option.
SELECT windowing.alter_stream('totals', grace => '1 year', late_deletes => true, on_late => 'DROP', idle => '1 day');
SELECT windowing.alter_stream('totals', idle => NULL);
DELETE FROM orders WHERE id = 1;
INSERT INTO orders (k, ts, v) VALUES ('b', at('09:00'), 1);
SELECT windowing.refresh('totals');
SELECT 'options, rows late, recorded, windows of key b', grace, on_late, late_deletes, idle, rows_late, (SELECT count(*) FROM totals_late), (SELECT count(*) FROM totals WHERE k = 'b') FROM windowing.streams;

-- MERGE, ON CONFLICT and TRUNCATE reach open windows, and only those.
MERGE INTO orders USING (VALUES (6, 100), (99, 200)) m (id, v) ON orders.id = m.id
WHEN MATCHED THEN UPDATE SET v = m.v WHEN NOT MATCHED THEN INSERT (id, k, ts, v) VALUES (m.id, 'a', at('10:06'), m.v);
INSERT INTO orders (id, k, ts, v) VALUES (99, 'a', at('10:06'), 1) ON CONFLICT (id) DO UPDATE SET v = orders.v + 1;
SELECT refreshed('totals');
BEGIN;
TRUNCATE orders;
INSERT INTO orders (k, ts, v) VALUES ('c', at('10:20'), 5);
SELECT refreshed('totals');
COMMIT;

-- A row a little ahead moves the clock only to now, and one far ahead not at all.
INSERT INTO orders (k, ts, v) VALUES ('f', now() + '2 days', 1);
SELECT windowing.refresh('totals');
SELECT 'clock, windows of the row ahead', clock, (SELECT count(*) FROM totals WHERE k = 'f') FROM windowing.streams;
INSERT INTO orders (k, ts, v) VALUES ('f', now() + '2 hours', 1);
SELECT windowing.refresh('totals');
SELECT 'clock is at now', clock BETWEEN now() - interval '1 minute' AND now() FROM windowing.streams;
SELECT windowing.drop_stream('totals');
SELECT windowing.drop_stream('totals', if_exists => true);
TRUNCATE orders;

-- Savepoints, also around chunks that hold rows from outside them.
SELECT windowing.create_stream('totals', :sums, paused => true);
SELECT windowing.refresh('totals');
BEGIN;
INSERT INTO orders (k, ts, v) VALUES ('kept', at('10:00'), 1);
SAVEPOINT a;
INSERT INTO orders (k, ts, v) SELECT 'lost', at('10:00'), 1 FROM generate_series(1, 2000);
SAVEPOINT b;
INSERT INTO orders (k, ts, v) VALUES ('lost', at('10:00'), 1);
RELEASE b;
SELECT windowing.refresh('totals');
ROLLBACK TO a;
DO $$ BEGIN
    FOR i IN 1 .. 3000 LOOP
        PERFORM allow_cache_discards(i > 2990);
        BEGIN
            INSERT INTO orders (k, ts, v) VALUES ('kept', at('10:00'), 1);
            PERFORM 1 / (i % 3);
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
    END LOOP;
END $$;
COMMIT;
BEGIN;
INSERT INTO orders (k, ts, v) VALUES ('lost', at('10:00'), 1);
ROLLBACK;
COPY orders (k, ts, v) FROM STDIN;
copied	2025-01-01 10:00Z	7
\.
SELECT refreshed('totals');
DROP TABLE totals;
TRUNCATE orders;

-- A late row bridges two open sessions, but never reaches a final one.
SELECT windowing.create_stream('visits', $$SELECT k, window_start, window_end, count(*) FROM orders, session(ts, '10 minutes') GROUP BY 1, 2, 3$$, grace => '30 minutes', paused => true);
INSERT INTO orders (k, ts) VALUES ('a', at('10:00')), ('a', at('10:20'));
SELECT refreshed('visits');
INSERT INTO orders (k, ts) VALUES ('a', at('10:10'));
SELECT refreshed('visits');
SELECT windowing.advance('visits', at('11:00:01'));
INSERT INTO orders (k, ts) VALUES ('a', at('10:30')), ('b', at('10:30')), ('b', at('10:20'));
SELECT refreshed('visits');
SELECT data->>'k', event_time::time, reason FROM visits_late ORDER BY late_id;
DROP TABLE visits;
TRUNCATE orders;

-- A repair splits a final session, though the table has just one of its bounds.
INSERT INTO orders (ts) VALUES (at('10:00')), (at('10:20')), (at('10:40')), (at('11:00')), (at('15:00'));
SELECT windowing.refresh(windowing.create_stream(bound, format($$SELECT %s, count(*) FROM orders, session(ts, '30 min') GROUP BY 1$$, bound), on_late => 'repair', late_deletes => true, paused => true))
FROM unnest('{window_start,window_end}'::text[]) bound;
DELETE FROM orders WHERE ts = at('10:20');
SELECT refreshed('window_start'), refreshed('window_end');
DROP TABLE window_start, window_end;
TRUNCATE orders;

-- A row that breaks an expression is set aside: in the load, a step, and a recompute.
CREATE TABLE logs (id int PRIMARY KEY, line json);
INSERT INTO logs VALUES (1, '{"at": "2025-01-01 10:00", "ms": 5}'), (2, '{"at": "whenever", "ms": 5}');
SELECT windowing.create_stream('slow', $$SELECT window_start, max((line->>'ms')::int) FROM logs, tumble((line->>'at')::timestamptz, '1 hour') GROUP BY 1$$, paused => true);
SELECT windowing.refresh('slow');
SET TimeZone = 'Asia/Tokyo';
INSERT INTO logs VALUES (3, '{"at": "2025-01-01 10:01", "ms": "many"}'), (4, '{"at": "2025-01-01 10:02", "ms": 9}'), (5, '{"at": "\u0000"}'), (6, '{"at": "2025-01-01 10:03", "ms": 7}');
SELECT windowing.refresh('slow');
SET TimeZone = 'UTC';
DELETE FROM logs WHERE id = 4;
SELECT refreshed('slow');
SELECT data->>'id', event_time, reason FROM slow_late ORDER BY 1;

-- A SQL function that fails in one batch, and again in the next.
CREATE TABLE rates AS SELECT i AS id, i AS rate FROM generate_series(0, 1) i;
CREATE FUNCTION per_rate(int) RETURNS int STABLE BEGIN ATOMIC SELECT 1 / rate FROM rates WHERE id = $1; END;
SELECT windowing.create_stream('totals', $$SELECT window_start, sum(per_rate(v)) FROM orders, tumble(ts, '1 day') WHERE v IS NOT NULL GROUP BY 1$$, paused => true);
INSERT INTO orders (ts, v) SELECT at('10:00'), CASE i % 511 WHEN 1 THEN 0 WHEN 2 THEN 1 END FROM generate_series(1, 513) i;
SELECT refreshed('totals');
SELECT reason, count(*) FROM totals_late GROUP BY 1;
DROP TABLE totals;
TRUNCATE orders;

-- since, retention and emit.
INSERT INTO orders (k, ts, v) SELECT 'a', at('10:00') + i * interval '5 min', i FROM generate_series(0, 5) i;
SELECT windowing.create_stream('totals', :sums, since => at('10:01'), retention => '12 minutes', grace => '0', emit => 'final', changes => 'accumulating', paused => true);
SELECT refreshed('totals');
INSERT INTO orders (k, ts, v) VALUES ('a', at('10:00'), 100), ('a', at('10:16'), 100), ('a', at('10:30'), 6);
SELECT refreshed('totals');
SELECT 'late rows', count(*) FROM totals_late;
SELECT windowing.advance('totals', at('10:42'));
SELECT windowing.repair('totals', '-infinity');
SELECT listed('totals');
SELECT 'late rows, feed rows, differences', (SELECT count(*) FROM totals_late), (SELECT count(*) FROM totals_changes), (SELECT count(*) FROM windowing.verify('totals'));
DROP TABLE totals;

-- With idle, the clock runs on from where it stood.
SELECT windowing.create_stream('ticks', $$SELECT window_start, count(*) FROM orders, tumble(ts, '10 ms') GROUP BY 1$$, grace => '0', idle => '10 ms', paused => true);
SELECT windowing.refresh('ticks');
SELECT 'open windows', count(*) FROM ticks WHERE NOT is_final;
SELECT pg_sleep(0.05);
SELECT windowing.refresh('ticks');
SELECT 'open windows, clock is before 10:40', count(*), (SELECT clock < at('10:40') FROM windowing.streams WHERE name = 'ticks') FROM ticks WHERE NOT is_final;
DROP TABLE ticks;

-- Keys that are equal but differ in their bytes are one key.
CREATE TABLE amounts (k numeric, d date);
SELECT windowing.create_stream('by_amount', $$SELECT k::numeric AS k, window_end, count(*) FROM amounts, hop(d, '2 days', '1 day') GROUP BY 1, 2$$, paused => true);
INSERT INTO amounts VALUES (1.0, '2025-01-01');
SELECT windowing.refresh('by_amount');
INSERT INTO amounts VALUES (1.00, '2025-01-01'), (1, '2025-01-01');
SELECT windowing.refresh('by_amount');
SELECT 'key is 1, window end, count', k = 1, window_end, count FROM by_amount ORDER BY window_end;
