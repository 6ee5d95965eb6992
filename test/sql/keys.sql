-- Erasing, repairing and verifying the windows of one key.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE orders (id serial PRIMARY KEY, customer text, store int, ts timestamptz, amount int);

-- The tables of any stream that have some text anywhere in a row, as it is or as hex digits.
CREATE FUNCTION tables_with(sought text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    has_it boolean;
    names text[];
BEGIN
    FOR relation IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relname NOT IN ('orders', 'customers')
                    AND relnamespace IN ('test'::regnamespace, 'windowing'::regnamespace) ORDER BY relname COLLATE "C" LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s t WHERE t::text ILIKE $1 OR t::text LIKE $2)', relation)
            INTO has_it USING '%' || sought || '%', '%' || encode(sought::bytea, 'hex') || '%';
        names := names || CASE WHEN has_it THEN ARRAY[relation::text] END;
    END LOOP;
    RETURN coalesce(array_to_string(names, E'\n'), 'none');
END $$;

-- Gives every stream rows of the two customers that are final, open, late, without a time, purged and still queued.
CREATE PROCEDURE fill() LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY[
        $s$INSERT INTO orders (customer, store, ts, amount) SELECT customer, 1, at('08:00') + n * interval '40 min', n
           FROM unnest('{zelda,amy}'::text[]) customer, generate_series(0, 6) n$s$,
        $s$INSERT INTO orders (customer, store, ts, amount) SELECT customer, 1, ts, 100
           FROM unnest('{zelda,amy}'::text[]) customer, unnest(ARRAY[at('06:00'), NULL]) ts$s$,
        $s$DELETE FROM orders WHERE ts = at('08:00')$s$]
    LOOP
        EXECUTE statement;
        PERFORM windowing.refresh(stream) FROM windowing.streams;
    END LOOP;
    INSERT INTO orders (customer, store, ts, amount) VALUES ('zelda', 2, at('12:01'), 1), ('amy', 2, at('12:01'), 1);
END $$;

-- A chain: by customer and hour, by customer and day under another name, a total, and a ranking.
SELECT windowing.create_stream('hourly', $$
    SELECT customer, store, window_start, sum(amount), count(DISTINCT amount) FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2, 3 $$,
    changes => 'retracting', clock_by => 'customer', paused => true);
SELECT windowing.create_stream('daily', $$
    SELECT customer AS buyer, w.window_start, sum(sum) FROM hourly, tumble(hourly.window_start, '1 day') w GROUP BY 1, 2 $$,
    changes => 'accumulating', paused => true);
SELECT windowing.create_stream('total', $$
    SELECT w.window_start, sum(sum) FROM hourly, tumble(hourly.window_start, '2 hours') w GROUP BY 1 $$, paused => true);
SELECT windowing.create_stream('best', $$
    SELECT buyer AS who, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum DESC, buyer DESC) FROM daily $$,
    changes => 'retracting', paused => true);
CALL fill();
SELECT tables_with('zelda');
SELECT listed('total');
SELECT windowing.erase('hourly', '{"customer": "zelda"}');
SELECT tables_with('zelda');

-- The other customer has all that she had, the totals are hers alone, and the source is as it was.
SELECT listed('hourly');
SELECT listed('daily');
SELECT listed('total');
SELECT listed('best');
SELECT data->>'customer', reason FROM hourly_late ORDER BY late_id;
SELECT 'source rows of the erased key', count(*) FROM orders WHERE customer = 'zelda';

-- The key starts afresh.  Deleting a row that was erased does not take it from the new window.
INSERT INTO orders (customer, store, ts, amount) VALUES ('zelda', 2, at('12:02'), 50);
SELECT windowing.refresh('hourly');
DELETE FROM orders WHERE customer = 'zelda' AND ts = at('12:01');
SELECT windowing.refresh('hourly');
SELECT 'sum, distinct amounts', sum, count FROM hourly WHERE customer = 'zelda';

-- Several columns pick out fewer windows, and leave the clock that the others go by.
SELECT windowing.erase('hourly', '{"customer": "amy", "store": 2}');
SELECT store, count(*) FROM hourly WHERE customer = 'amy' GROUP BY 1;
SELECT value_1 FROM hourly_windowing_clocks ORDER BY 1;
DROP TABLE best, total, daily, hourly;
TRUNCATE orders;

-- Every kind of query: sessions, sliding windows, keys that are computed or joined, grouping sets, ranks, joins and kept rows.
CREATE TABLE customers (name text PRIMARY KEY, shouted text);
INSERT INTO customers VALUES ('zelda', 'ZELDA'), ('amy', 'AMY');
CREATE TABLE shapes (name text, query text, clock_by text);
INSERT INTO shapes (name, query, clock_by) VALUES
    ('sessions', $$SELECT customer, window_start, count(*) FROM orders, session(ts, '30 min') GROUP BY 1, 2$$, NULL),
    ('slides', $$SELECT customer, window_start, window_end, count(*) FROM orders, sliding(ts, '1 hour') GROUP BY 1, 2, 3$$, 'customer'),
    ('computed', $$SELECT lower(customer) AS customer, window_start, count(*) FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2$$, NULL),
    ('joined', $$SELECT lower(shouted) AS customer, window_start, count(*) FROM orders JOIN customers ON name = customer, tumble(ts, '1 hour') GROUP BY 1, 2$$, NULL),
    ('rolled', $$SELECT customer, window_start, count(*) FROM orders, tumble(ts, '1 hour') GROUP BY 2, ROLLUP (1)$$, 'customer'),
    ('ranks', $$SELECT customer, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2$$, 'customer'),
    ('pairs', $$SELECT a.customer, a.window_start, a.n, b.top FROM
        (SELECT customer, window_start, count(*) n FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2) a JOIN
        (SELECT customer AS who, window_start, max(amount) top FROM orders, tumble(ts, '1 hour') WHERE amount > 1 GROUP BY 1, 2) b
        ON b.who = a.customer AND b.window_start = a.window_start$$, NULL),
    ('dedup', $$SELECT DISTINCT ON (window_start, customer) customer, window_start, amount FROM orders, tumble(ts, '1 hour') ORDER BY window_start, customer, amount$$, NULL),
    ('nested', $$SELECT customer, w.window_start, max(n) FROM
        (SELECT customer, window_start, count(*) n FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2) h, tumble(h.window_start, '4 hours') w GROUP BY 1, 2$$, NULL),
    ('arrivals', $$SELECT customer, window_start, count(*) FROM orders, tumble(now(), '100 years') GROUP BY 1, 2$$, NULL);
SET client_min_messages = error;
SELECT 'streams created', count(windowing.create_stream(name, query, clock_by => clock_by, changes => 'accumulating', paused => true)) FROM shapes;
CALL fill();
SELECT 'streams refreshed', count(windowing.refresh(name)) FROM shapes;
CREATE TABLE amys AS SELECT name, (SELECT count(*) FROM listed(name) line WHERE line LIKE '(amy,%') AS count FROM shapes;
SELECT 'streams erased from', count(windowing.erase(name, '{"customer": "zelda"}')) FROM shapes;
SELECT tables_with('zelda');

-- This lists any stream that had no rows of the other customer, or has lost some.
SELECT name FROM amys WHERE count = 0 OR count <> (SELECT count(*) FROM listed(name) line WHERE line LIKE '(amy,%');

-- With a key, verify() shows only that key's windows, and repair() changes just those.
-- With ROLLUP the late records stay, since their rows are still missing from the totals.
DELETE FROM shapes WHERE name = 'arrivals';
CREATE VIEW differing AS
    SELECT name, (SELECT count(*) > 0 FROM windowing.verify(name, key => '{"customer": "zelda"}')) AS zelda,
                 (SELECT count(*) > 0 FROM windowing.verify(name, key => '{"customer": "amy"}')) AS amy,
                 (SELECT count(*) FROM listed(name || '_late') line WHERE line LIKE '%,late,%') AS late
    FROM shapes;

-- Each line has a stream, whether it differs for zelda, whether it differs for amy, and its number of late rows.
TABLE differing;
SELECT 'streams repaired for zelda', count(windowing.repair(name, '-infinity', key => '{"customer": "zelda"}')) FROM shapes;
TABLE differing;
SELECT 'streams repaired for amy', count(windowing.repair(name, '-infinity', key => '{"customer": "amy"}')) FROM shapes;
TABLE differing;
SELECT 'streams dropped', count(windowing.drop_stream(stream)) FROM windowing.streams;
RESET client_min_messages;

-- A key is read as its column's type, and null picks out the NULL key.
SELECT windowing.create_stream('stores', $$
    SELECT nullif(store, 2) AS "Store No", window_start, count(*) FROM orders, tumble(ts, '1 day') GROUP BY 1, 2 $$, paused => true);
SELECT windowing.erase('stores', '{"Store No": null}');
SELECT listed('stores');
SELECT windowing.erase('stores', '{"Store No": "1"}');
SELECT 'windows left', count(*) FROM stores;

-- Refusals.
SELECT error_of(format('SELECT windowing.erase(''stores'', %L)', key))
FROM unnest(ARRAY[NULL, '{}', '[1]', '1', '{"store": 1}', '{"count": 1}', '{"window_start": "2025-01-01"}', '{"Store No": "one"}']) key;
SELECT error_of($$SELECT windowing.repair('stores', '-infinity', key => '{"count": 1}')$$);
SELECT error_of($$SELECT windowing.verify('stores', key => '{"count": 1}')$$);
SELECT error_of($$SELECT windowing.erase('orders', '{"store": 1}')$$);
SELECT windowing.create_stream('ranks', $$
    SELECT customer, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2 $$, paused => true);
SELECT error_of($$SELECT windowing.erase('ranks', '{"rank": 1}')$$);
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT error_of($$SELECT windowing.erase('stores', '{"Store No": 1}')$$);
ROLLBACK;

-- Only the owner may erase.  Another role's stream further down is left to that role.
CREATE ROLE regress_windowing_owner;
GRANT USAGE, CREATE ON SCHEMA test TO regress_windowing_owner;
GRANT SELECT, TRIGGER ON orders TO regress_windowing_owner;
SET ROLE regress_windowing_owner;
SELECT error_of($$SELECT windowing.erase('stores', '{"Store No": 1}')$$);
SELECT error_of($$SELECT windowing.repair('stores', '-infinity', key => '{"Store No": 1}')$$);
SELECT windowing.create_stream('theirs', $$ SELECT store, window_start, count(*) FROM orders, tumble(ts, '1 hour') GROUP BY 1, 2 $$, paused => true);
RESET ROLE;
SELECT windowing.create_stream('below', $$
    SELECT store, w.window_start, sum(count) FROM theirs, tumble(theirs.window_start, '1 day') w GROUP BY 1, 2 $$, paused => true);
SELECT refreshed('below');
SET ROLE regress_windowing_owner;
SELECT windowing.erase('theirs', '{"store": 1}');
RESET ROLE;
SELECT refreshed('below');
DROP TABLE below;
DROP OWNED BY regress_windowing_owner;
DROP ROLE regress_windowing_owner;

-- A key downstream that only looks like the erased one loses just that one's part.
CREATE TABLE fares (cab int, ts timestamptz, fare int);
INSERT INTO fares VALUES (1, at('09:10'), 1), (2, at('09:10'), 10), (NULL, at('09:10'), 100);
SELECT windowing.create_stream('cabs', $$SELECT cab, window_start, sum(fare) FROM fares, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true);
SELECT windowing.refresh(windowing.create_stream(name, format($$SELECT %s AS fleet, w.window_start, sum(sum) FROM cabs, tumble(cabs.window_start, '1 day') w GROUP BY 1, 2$$, key), paused => true))
FROM (VALUES ('by_case', 'CASE WHEN cab > 5 THEN cab ELSE 1 END'), ('by_coalesce', 'coalesce(cab, 1)')) streams (name, key);
DELETE FROM fares WHERE cab = 1;
SELECT windowing.erase('cabs', '{"cab": 1}');
SELECT listed('by_case') UNION ALL SELECT listed('by_coalesce');

-- Under ROLLUP, a null needs its grouping set, or the totals would go too.
SELECT windowing.create_stream('with_totals', $$SELECT cab, window_start, sum(fare) FROM fares, tumble(ts, '1 hour') GROUP BY 2, ROLLUP (cab)$$, paused => true);
SELECT error_of($$SELECT windowing.erase('with_totals', '{"cab": null}')$$);
DELETE FROM fares WHERE cab IS NULL;
SELECT windowing.erase('with_totals', '{"cab": null, "grouping_set": 2}');
SELECT listed('with_totals');
