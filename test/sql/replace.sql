-- Replacing a stream's query, with alter_stream() and with or_replace.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE events (id serial PRIMARY KEY, store text, ts timestamptz, amount int, tip int);
INSERT INTO events (store, ts, amount, tip) VALUES ('a', at('10:01'), 2, 1), ('a', at('10:04'), 3, 1), ('a', at('11:30'), 4, 1);
\set from_events 'FROM events, tumble(ts, \'1 hour\')'
SELECT windowing.create_stream('sales', 'SELECT store, window_start, sum(amount) AS total ' || :'from_events' || ' GROUP BY 1, 2',
                               changes => 'retracting', paused => true);
SELECT windowing.create_stream('daily', $$
    SELECT w.window_start, sum(total) FROM sales, tumble(sales.window_start, '1 day') w GROUP BY 1 $$, paused => true);
SELECT refreshed('daily');
CREATE INDEX by_total ON sales (total);
ALTER TABLE sales ADD note text DEFAULT 'mine';
CREATE ROLE regress_windowing_reader;
GRANT SELECT ON sales TO regress_windowing_reader;

-- The raw rows of the final window are purged.  One late row and one that counts are still queued.
DELETE FROM events WHERE ts < at('11:00');
INSERT INTO events (store, ts, amount, tip) VALUES ('a', at('10:30'), 100, 0), ('a', at('11:40'), 5, 7);

-- A new column, from a column that was not captured.  It is NULL in the final window, which keeps its total.
SELECT windowing.alter_stream('sales', query =>
    'SELECT max(tip), store, window_start, sum(amount) AS total ' || :'from_events' || ' GROUP BY 2, 3;');
SELECT refreshed('sales');
SELECT reason, data->>'amount' FROM sales_late;
SELECT refreshed('daily');
SELECT sum(weight * total), sum(weight * max) FROM sales_changes;
SELECT to_regclass('by_total'), has_table_privilege('regress_windowing_reader', 'sales', 'SELECT');

-- A repair fills it in, from the rows that are left.
BEGIN;
SELECT windowing.repair('sales', at('10:00'), at('11:00'));
SELECT listed('sales');
ROLLBACK;

-- Open windows follow a new WHERE.  A column can change its type, and one that the query lacks is dropped.
SELECT windowing.alter_stream('sales', query => 'SELECT store, window_start, sum(amount) AS total, max(tip * 1.5), count(DISTINCT tip) '
                                                || :'from_events' || ' WHERE amount > 4 GROUP BY 1, 2');
SELECT refreshed('sales');
SELECT windowing.alter_stream('sales', query => 'SELECT store, window_start, sum(amount) AS total ' || :'from_events' || ' GROUP BY 1, 2');
SELECT refreshed('sales');
SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'sales_changes'::regclass AND attnum > 0 AND NOT attisdropped;

-- It can gain a second source, and a joined table.
CREATE TABLE refunds (store text, ts timestamptz, amount int);
CREATE TABLE stores (store text, is_open boolean);
INSERT INTO refunds VALUES ('a', at('11:45'), 1);
INSERT INTO stores VALUES ('a', true);
SELECT windowing.alter_stream('sales', query => $$
    SELECT store, window_start, sum(amount) AS total
    FROM (SELECT store, ts, amount FROM events UNION ALL SELECT store, ts, -amount FROM refunds) both_kinds
    JOIN stores USING (store), tumble(ts, '1 hour') WHERE is_open GROUP BY 1, 2 $$);
INSERT INTO refunds VALUES ('a', at('11:46'), 2), ('a', at('09:00'), 2);
SELECT refreshed('sales');
SELECT source, reason FROM sales_late ORDER BY late_id;
SELECT windowing.alter_stream('sales', query => 'SELECT store, window_start, sum(amount) AS total ' || :'from_events' || ' GROUP BY 1, 2');
DROP TABLE refunds, stores;
SELECT refreshed('sales');

-- Other windows or keys are refused, and so is all that creating the stream would refuse.
CREATE FUNCTION replace_with(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM windowing.alter_stream('sales', query => query);
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN SQLSTATE || ' ' || SQLERRM || coalesce(E'\n  ' || nullif(detail, ''), '');
END $$;
SET client_min_messages = warning;
SELECT replace_with(query) FROM unnest(ARRAY[
    $$SELECT store, window_start, sum(amount) AS total FROM events, tumble(ts, '2 hours') GROUP BY 1, 2$$,
    $$SELECT store, window_start, sum(amount) AS total FROM events, tumble(ts, '1 hour', 'Asia/Kolkata') GROUP BY 1, 2$$,
    $$SELECT store, window_start, sum(amount) AS total FROM events, tumble(now(), '1 hour') GROUP BY 1, 2$$,
    $$SELECT store, window_end, sum(amount) AS total FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$SELECT window_start, sum(amount) AS total FROM events, tumble(ts, '1 hour') GROUP BY 1$$,
    $$SELECT tip AS store, window_start, sum(amount) AS total FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$SELECT store, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) AS total FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$SELECT store, window_start, sum(amount) AS total, count(*) AS note FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$SELECT store, window_start, count(*) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$SELECT store, w.window_start, sum(amount) AS total FROM events JOIN daily ON true, tumble(ts, '1 hour') w GROUP BY 1, 2$$,
    $$SELECT store, window_start, sum(amount + random()::int) AS total FROM events, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    $$DELETE FROM events$$]) query;
RESET client_min_messages;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT replace_with('SELECT store, window_start, sum(tip) AS total ' || :'from_events' || ' GROUP BY 1, 2');
ROLLBACK;

-- Only its owner may.
GRANT USAGE ON SCHEMA test TO regress_windowing_reader;
SET ROLE regress_windowing_reader;
SELECT replace_with('SELECT 1');
SELECT error_of($$SELECT windowing.create_stream('sales', 'SELECT 1', or_replace => true)$$);
RESET ROLE;
DROP OWNED BY regress_windowing_reader;
DROP ROLE regress_windowing_reader;
DROP TABLE daily, sales;

-- It is refused while an open window has purged rows, and allowed once that is final.
CREATE TABLE calls (ts timestamptz, seconds int) PARTITION BY RANGE (ts);
CREATE TABLE calls_early PARTITION OF calls FOR VALUES FROM (MINVALUE) TO ('2025-01-01 12:00Z');
CREATE TABLE calls_later PARTITION OF calls FOR VALUES FROM ('2025-01-01 12:00Z') TO (MAXVALUE);
INSERT INTO calls VALUES (at('10:00'), 1), (at('13:00'), 2);
SELECT windowing.create_stream('sales', $$ SELECT window_start, sum(seconds) FROM calls, tumble(ts, '1 day') GROUP BY 1 $$, paused => true);
SELECT refreshed('sales');
DROP TABLE calls_early;
\set with_count 'SELECT window_start, sum(seconds), count(*) FROM calls, tumble(ts, \'1 day\') GROUP BY 1'
SELECT replace_with(:'with_count');
SELECT windowing.advance('sales', '2025-01-03');
SELECT replace_with(:'with_count');
SELECT refreshed('sales');
DROP TABLE sales;

-- On processing time, no window can be recomputed.
SELECT windowing.create_stream('sales', $$ SELECT window_start, sum(seconds) FROM calls, tumble(now(), '100 years') GROUP BY 1 $$, paused => true);
SELECT replace_with($$ SELECT window_start, sum(seconds), count(*) FROM calls, tumble(now(), '100 years') GROUP BY 1 $$);
INSERT INTO calls VALUES (at('13:00'), 4);
SELECT replace_with($$ SELECT window_start, sum(seconds) FROM calls, tumble(now(), '100 years') GROUP BY 1 $$);
SELECT refreshed('sales');
DROP TABLE sales;

-- A new query can mend a stream that fails.
SELECT windowing.create_stream('sales', $$ SELECT window_start, 12 / sum(seconds) AS rate FROM calls, tumble(ts, '1 day') GROUP BY 1 $$, paused => true);
SELECT refreshed('sales');
INSERT INTO calls VALUES (at('14:00'), -6);
SELECT replace_with($$ SELECT window_start, 12 / nullif(sum(seconds), 0) AS rate FROM calls, tumble(ts, '1 day') GROUP BY 1 $$);
SELECT refreshed('sales');
DROP TABLE sales;

-- A composite stream keeps its final rows too.  A row that is late for them is recorded, even while it loads again.
TRUNCATE events;
INSERT INTO events (store, ts, amount) VALUES ('a', at('10:01'), 2), ('b', at('10:04'), 3), ('a', at('11:30'), 4), ('b', at('11:30'), 1);
\set ranked 'SELECT store, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum(amount) DESC)'
SELECT windowing.create_stream('sales', :'ranked' || :'from_events' || ' GROUP BY 1, 2', on_late => 'repair', paused => true);
SELECT refreshed('sales');
DELETE FROM events WHERE store = 'b' AND ts < at('11:00');
SELECT windowing.alter_stream('sales', query => :'ranked' || ', max(amount) ' || :'from_events' || ' GROUP BY 1, 2');
INSERT INTO events (store, ts, amount) VALUES ('c', at('10:01'), 9), ('b', at('11:40'), 8);
SELECT refreshed('sales');
INSERT INTO events (store, ts, amount) VALUES ('a', at('10:02'), 9);
SELECT refreshed('sales');
SELECT data->>'store', reason FROM sales_late ORDER BY late_id;
SELECT relname FROM pg_class WHERE relname LIKE 'sales\_windowing\__' ORDER BY 1;
SELECT replace_with($$ SELECT store, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum(amount))
                       FROM events, hop(ts, '1 hour', '30 min') GROUP BY 1, 2 $$);
DROP TABLE sales;

-- With or_replace, a migration can run twice.  The second time it changes nothing, and keeps no lock.
CREATE PROCEDURE migrate(aggregates text, grace interval = NULL, changes text = NULL) LANGUAGE sql BEGIN ATOMIC
    SELECT windowing.create_stream('sales', format($$ SELECT store, window_start, %s FROM events, tumble(ts, '1 hour') GROUP BY 1, 2 $$, aggregates),
        grace => grace, changes => changes, since => '2020-01-01', clock_by => 'store', paused => true, or_replace => true);
END;
CALL migrate('sum(amount)');
SELECT refreshed('sales');
BEGIN;
CALL migrate('SUM( events.amount )', grace => '600 s');
SELECT pg_current_xact_id_if_assigned(), count(*) FROM pg_locks WHERE relation IN ('sales'::regclass, 'events'::regclass) AND pid = pg_backend_pid();
COMMIT;

-- It makes the stream match the call, so an option that is left out goes back to its default.
CALL migrate('sum(amount), count(*)', grace => '1 hour', changes => 'accumulating');
SELECT refreshed('sales');
SELECT grace, changes FROM windowing.streams;
CALL migrate('sum(amount), count(*)');
SELECT grace, changes FROM windowing.streams;

-- Without it, or for a table that is no stream, the name is taken.
SELECT error_of($q$SELECT windowing.create_stream('sales', $$SELECT window_start FROM events, tumble(ts, '1 hour') GROUP BY 1$$)$q$);
SELECT error_of($q$SELECT windowing.create_stream('calls', $$SELECT window_start FROM events, tumble(ts, '1 hour') GROUP BY 1$$, or_replace => true)$q$);

-- A column can become wider, but final windows must keep their values.
SET client_min_messages = warning;
CREATE TABLE fares (cab int, zone int, ts timestamptz, fare numeric);
INSERT INTO fares VALUES (1, 1, at('09:10'), 20.4), (1, 1, at('11:30'), 8);
\set from_fares ' FROM fares, tumble(ts, \'1 hour\') '
SELECT windowing.refresh(windowing.create_stream('takings', 'SELECT window_start, sum(fare) AS total' || :'from_fares' || 'GROUP BY 1',
                                                 clock_by => 'cab', emit => 'on_time', early => 'total > 1', paused => true));
SELECT error_of(format('SELECT windowing.alter_stream(''takings'', query => %L)', 'SELECT window_start, sum(fare)::int AS total' || :'from_fares' || 'GROUP BY 1'));

-- Conditions and clock_by follow the columns that have been renamed.
ALTER TABLE takings RENAME total TO taken;
ALTER TABLE fares RENAME cab TO taxi;
SELECT windowing.alter_stream('takings', query => 'SELECT window_start, sum(fare) AS taken, count(*)' || :'from_fares' || 'GROUP BY 1');
SELECT early, clock_by FROM windowing.streams WHERE name = 'takings';

-- Grouping sets must keep their numbers.
SELECT windowing.create_stream('sets', 'SELECT taxi, zone, window_start, count(*)' || :'from_fares' || 'GROUP BY 3, GROUPING SETS ((taxi, zone), taxi)', paused => true);
SELECT error_of(format('SELECT windowing.alter_stream(''sets'', query => %L)',
                       'SELECT taxi, zone, window_start, count(*)' || :'from_fares' || 'GROUP BY 3, GROUPING SETS ((taxi, zone), zone)'));

-- New inner streams never had the purged rows.  So a repair of one key would lose the others', and one of all keys warns.
\set ranked 'SELECT *, rank() OVER (PARTITION BY window_start ORDER BY total) FROM (SELECT taxi, window_start, sum(fare) AS total'
SELECT windowing.refresh(windowing.create_stream('best', :'ranked' || :'from_fares' || 'GROUP BY 1, 2) s', paused => true));
DELETE FROM fares WHERE ts < at('10:00');
SELECT windowing.alter_stream('best', query => :'ranked' || ', count(*)' || :'from_fares' || 'GROUP BY 1, 2) s');
SELECT refreshed('best');
SELECT error_of($$SELECT windowing.repair('best', at('00:00'), key => '{"taxi": 2}')$$);
SELECT windowing.repair('best', at('00:00'));

-- PostgreSQL makes some casts unasked that round a value or cut it short.  Those make no column wider.
CREATE TABLE exact (ts timestamptz, n int, label text);
INSERT INTO exact VALUES (at('10:00'), 16777217, repeat('x', 70));
\set typed '$$SELECT window_start, max(n)::%s AS n, sum(n)::%s AS total, max(label)::%s AS label FROM exact, tumble(ts, ''1 hour'') GROUP BY 1$$'
SELECT windowing.advance(windowing.create_stream('kept', format(:typed, 'int', 'bigint', 'text'), paused => true), at('12:00'));
SELECT error_of(format('SELECT windowing.alter_stream(''kept'', query => %L)', format(:typed, n, total, label)))
FROM (VALUES ('real', 'bigint', 'text'), ('int', 'float8', 'text'), ('int', 'bigint', 'name'), ('float8', 'numeric', 'varchar')) types (n, total, label);
SELECT 'final window', n, total, length(label) FROM kept WHERE is_final;

-- So do casts of an array's elements, to a domain with a scale, and to a time with a zone.
CREATE INDEX ON exact (ts);
CREATE DOMAIN tenths AS numeric(5, 1);
\set typed '$$SELECT window_start, array_agg(n::%s) AS ns, avg(n)::%s AS mean, max(ts AT TIME ZONE ''UTC'')::%s AS last FROM exact, tumble(ts, ''1 hour'') GROUP BY 1$$'
SELECT windowing.advance(windowing.create_stream('kept_too', format(:typed, 'int', 'numeric', 'timestamp'), paused => true), at('12:00'));
SELECT error_of(format('SELECT windowing.alter_stream(''kept_too'', query => %L)', format(:typed, ns, mean, last)))
FROM (VALUES ('real', 'numeric', 'timestamp'), ('int', 'tenths', 'timestamp'), ('int', 'numeric', 'timestamptz'), ('bigint', 'numeric', 'timestamp')) types (ns, mean, last);
SELECT 'final window', ns, pg_typeof(ns) FROM kept_too WHERE is_final;
