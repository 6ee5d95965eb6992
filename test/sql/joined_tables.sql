-- Tables that a stream joins to its source, which it follows or looks up, and streams with several sources.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all
CREATE TABLE orders (id int PRIMARY KEY, customer int, ts timestamptz);
CREATE INDEX ON orders (ts);
CREATE TABLE lines (of_order int, amount int);
CREATE TABLE customers (id int PRIMARY KEY, plan text);
INSERT INTO customers VALUES (1, 'basic'), (2, 'basic');
\set query 'SELECT customer, plan, window_start, sum(amount) FROM orders JOIN lines ON of_order = orders.id JOIN customers c ON c.id = customer, tumble(ts, ''1 hour'') GROUP BY 1, 2, 3'
SELECT windowing.refresh(windowing.create_stream('followed', :'query', paused => true)),
       windowing.refresh(windowing.create_stream('looked_up', :'query', lookups => '{customers}', paused => true));
SELECT name, lookups FROM windowing.streams ORDER BY 1;

-- Lines may commit after their order, or before it.
INSERT INTO orders VALUES (1, 1, at('10:00')), (2, 2, at('10:00')), (3, 3, at('10:00'));
INSERT INTO lines VALUES (4, 1);
SELECT refreshed('followed'), refreshed('looked_up');
INSERT INTO lines VALUES (1, 100), (2, 5), (3, 77);
SELECT refreshed('followed'), refreshed('looked_up');

-- A customer changes and another appears.  With a lookup, that shows only in later rows.
UPDATE customers SET plan = 'pro' WHERE id = 1;
INSERT INTO customers VALUES (3, 'basic');
INSERT INTO orders VALUES (4, 1, at('10:30'));
SELECT refreshed('followed');
SELECT refreshed('looked_up');

-- A change to one customer's rows recomputes no other's.
UPDATE lines SET amount = 6 WHERE of_order = 2;
SELECT refreshed('looked_up');

-- A table that is no longer a lookup is caught up with.
SELECT windowing.alter_stream('looked_up', lookups => '{}');
SELECT refreshed('looked_up');
SELECT error_of($$SELECT windowing.alter_stream('looked_up', lookups => '{orders}')$$);
DROP TABLE looked_up;

-- Final windows stand, and verify shows the difference.
SELECT windowing.advance('followed', at('12:00'));
UPDATE customers SET plan = 'pro' WHERE id = 2;
SELECT refreshed('followed');
SELECT count(*) FROM followed_late;
SELECT key, stored->'sum', expected->'sum' FROM windowing.verify('followed') ORDER BY 1;
DROP TABLE followed;

-- A long open session moves whole to its new key, though each old row would be late alone.  The final one stands.
TRUNCATE orders, lines;
INSERT INTO orders SELECT n, 1, at('10:00') + n * interval '10 min' FROM generate_series(-4, 10) n WHERE n NOT IN (-2, -1);
INSERT INTO orders SELECT 100 + n, 3, at('09:00') + n * interval '10 min' FROM generate_series(0, 16) n;
SELECT refreshed(windowing.create_stream('visits', $$
    SELECT c.id, plan, window_start, window_end, count(*) FROM orders JOIN customers c ON c.id = customer, session(ts, '15 min') GROUP BY 1, 2, 3, 4$$, paused => true));
UPDATE customers SET plan = 'gold' WHERE id = 1;
SELECT refreshed('visits');
SELECT count(*) FROM visits_late;
DROP TABLE visits;

-- If the new key has a final session in the way, the rows up to its end are late, and have one record.
DELETE FROM orders WHERE customer = 3 OR id < 0;
INSERT INTO orders VALUES (50, 2, at('10:50'));
SELECT refreshed(windowing.create_stream('visits', $$
    SELECT plan, window_start, window_end, count(*) FROM orders JOIN customers c ON c.id = customer, session(ts, '15 min') GROUP BY 1, 2, 3$$, paused => true));
UPDATE customers SET plan = 'pro' WHERE id = 1;
SELECT refreshed('visits');
SELECT listed('(SELECT operation, event_time, reason, data FROM visits_late)');
DROP TABLE visits;
UPDATE customers SET plan = 'gold' WHERE id = 1;

-- A row that a joined table makes fail is recorded once, however often that table changes.
TRUNCATE orders;
INSERT INTO orders VALUES (1, 1, at('10:00'));
SELECT refreshed(windowing.create_stream('ratios', $$
    SELECT window_start, plan, sum(8 / (length(plan) - 3)) FROM orders JOIN customers c ON c.id = customer, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
UPDATE customers SET plan = 'pro' WHERE id = 1;
SELECT refreshed('ratios');
UPDATE customers SET plan = 'max' WHERE id = 1;
SELECT refreshed('ratios');
SELECT reason FROM ratios_late;
DROP TABLE ratios;

-- A list partition that is emptied, detached or attached is a change.  Dropping a range partition is a purge.
CREATE TABLE regions (customer int, region text) PARTITION BY LIST (customer);
CREATE TABLE regions_1 PARTITION OF regions FOR VALUES IN (1);
CREATE TABLE items (of_order int, amount int) PARTITION BY RANGE (of_order);
CREATE TABLE items_1 PARTITION OF items FOR VALUES FROM (0) TO (10);
INSERT INTO regions VALUES (1, 'north');
INSERT INTO items VALUES (1, 5);
SELECT refreshed(windowing.create_stream('by_region', $$
    SELECT window_start, region, sum(amount) FROM orders JOIN regions USING (customer) JOIN items ON of_order = id, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
TRUNCATE regions_1;
INSERT INTO regions VALUES (1, 'south');
SELECT refreshed('by_region');
ALTER TABLE regions DETACH PARTITION regions_1;
SELECT refreshed('by_region');
ALTER TABLE regions ATTACH PARTITION regions_1 FOR VALUES IN (1);
SELECT refreshed('by_region');
DROP TABLE items_1;
SELECT refreshed('by_region');
DROP TABLE by_region;

-- A view through which a stream reads can be given again or gain a column, but not change.
CREATE VIEW paying AS SELECT id, plan FROM customers WHERE plan <> 'basic';
SELECT refreshed(windowing.create_stream('paid', $$SELECT window_start, count(*) FROM orders JOIN paying p ON p.id = customer, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
CREATE OR REPLACE VIEW paying AS SELECT id, plan, 1 AS one FROM customers WHERE plan <> 'basic';
CREATE OR REPLACE VIEW paying AS SELECT id, plan, 1 AS one FROM customers;
CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO paying DO INSTEAD SELECT id, plan, 1 AS one FROM customers;
DROP TABLE paid;

-- A late row's repair does not count a renamed team's tickets under both of its names.
CREATE TABLE teams AS SELECT 1 AS id, 'billing' AS name;
CREATE TABLE tickets AS SELECT 1 AS team, at(opened) AS ts FROM unnest('{09:00, 09:10, 12:00}'::time[]) opened;
SELECT refreshed(windowing.create_stream('by_team', $$SELECT name, window_start, count(*) FROM tickets JOIN teams ON id = team, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                         on_late => 'repair', paused => true));
UPDATE teams SET name = 'payments';
SELECT refreshed('by_team');
INSERT INTO tickets VALUES (1, at('09:20'));
SELECT refreshed('by_team');

-- Once a ticket is purged, the window cannot move to a third name.  It stays whole, and late changes are recorded:
-- first a ticket that leaves the window, then one that comes into it.
DELETE FROM tickets WHERE ts = at('09:00');
SELECT refreshed('by_team');
UPDATE teams SET name = 'finance';
SELECT refreshed('by_team');
UPDATE tickets SET ts = at('12:10') WHERE ts = at('09:10');
SELECT refreshed('by_team');
INSERT INTO tickets VALUES (1, at('09:30'));
SELECT refreshed('by_team');
SELECT operation, reason FROM by_team_late ORDER BY 1;
DROP TABLE by_team;

-- A ticket that is purged after the renaming goes on counting under the old name.
SELECT refreshed(windowing.create_stream('by_team', $$SELECT name, window_start, count(*) FROM tickets JOIN teams ON id = team, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                         on_late => 'repair', paused => true));
UPDATE teams SET name = 'treasury';
SELECT refreshed('by_team');
DELETE FROM tickets WHERE ts = at('09:20');
SELECT refreshed('by_team');
INSERT INTO tickets VALUES (1, at('09:40'));
SELECT refreshed('by_team');
SELECT operation, reason FROM by_team_late ORDER BY 1;
DROP TABLE by_team;

-- A delete that open windows have taken is no purge, though it is behind the clock.  So a late ticket is repaired.
TRUNCATE tickets;
INSERT INTO tickets VALUES (1, at('09:10')), (1, at('10:10')), (1, at('10:30'));
SELECT refreshed(windowing.create_stream('by_team', $$SELECT name, window_start, count(*) FROM tickets JOIN teams ON id = team, tumble(ts, '1 hour') GROUP BY 1, 2$$,
                                         on_late => 'repair', paused => true));
DELETE FROM tickets WHERE ts = at('10:10');
INSERT INTO tickets VALUES (1, at('12:00'));
SELECT refreshed('by_team');
INSERT INTO tickets VALUES (1, at('10:20'));
SELECT refreshed('by_team');
SELECT count(*) AS refused FROM by_team_late;
DROP TABLE by_team;

-- With a zone from the table too, a ticket that cannot leave the old name's window is recorded.
ALTER TABLE teams ADD zone text DEFAULT 'UTC';
SELECT refreshed(windowing.create_stream('by_team', $$SELECT name, window_start, count(*) FROM tickets JOIN teams ON id = team, tumble(ts, '1 hour', zone) GROUP BY 1, 2$$,
                                         on_late => 'repair', paused => true));
DELETE FROM tickets WHERE ts = at('10:20');
UPDATE teams SET name = 'accounts';
SELECT refreshed('by_team');
UPDATE tickets SET ts = at('12:10') WHERE ts = at('10:30');
SELECT refreshed('by_team');
SELECT operation, reason FROM by_team_late;
DROP TABLE by_team;

-- A table that cannot be followed is a lookup.
CREATE MATERIALIZED VIEW plans AS TABLE customers;
SELECT refreshed(windowing.create_stream('planned', $$SELECT window_start, plan FROM orders JOIN plans p ON p.id = customer, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
DROP TABLE planned;

-- Windows go by the slowest source, and the late table says whose each row was.
CREATE TABLE views (ts timestamptz);
CREATE TABLE clicks (ts timestamptz);
SELECT windowing.refresh(windowing.create_stream('rates', $$
    SELECT window_start, views, clicks
    FROM (SELECT window_start, count(*) AS views FROM views, tumble(ts, '1 hour') GROUP BY 1) v
    FULL JOIN (SELECT window_start, count(*) AS clicks FROM clicks, tumble(ts, '1 hour') GROUP BY 1) c USING (window_start)$$, paused => true));
INSERT INTO views VALUES (at('10:00')), (at('13:00'));
SELECT refreshed('rates');
INSERT INTO clicks VALUES (at('10:05')), (at('11:30'));
SELECT refreshed('rates');
INSERT INTO clicks VALUES (at('10:06'));
INSERT INTO views VALUES (at('10:07')), (at('11:00'));
SELECT refreshed('rates');
SELECT listed('(SELECT source, event_time, reason FROM rates_late)');
SELECT clock FROM windowing.streams;

-- A view whose column has been renamed can be given its definition again, but no other.
CREATE TABLE moves (ts timestamptz, v int);
CREATE VIEW gains AS SELECT ts, v FROM moves;
CREATE VIEW both_ways AS SELECT ts, v FROM gains UNION ALL SELECT ts, -v FROM moves;
SELECT windowing.create_stream('balance', $$SELECT window_start, sum(v) FROM both_ways, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
ALTER VIEW gains RENAME v TO gain;
ALTER VIEW both_ways RENAME v TO amount;
SELECT name, error_of(format('CREATE OR REPLACE VIEW %s AS %s', name, pg_get_viewdef(name))) FROM unnest('{gains, both_ways}'::text[]) name;
SELECT error_of('CREATE OR REPLACE VIEW gains AS SELECT ts, v + 1 AS gain FROM moves');

-- That holds even while a temporary table has the view's name.
CREATE TEMPORARY TABLE gains ();
SELECT error_of('CREATE OR REPLACE VIEW gains AS SELECT ts, v + 1 AS gain FROM moves');
DROP TABLE pg_temp.gains;

-- A view that is named as a lookup cannot be dropped from under the option, even if the query does not read it.
CREATE TABLE depots AS SELECT 1 AS id, 'north' AS depot, interval '5 min' AS skew UNION ALL SELECT 2, 'south', '0';
CREATE VIEW known_depots AS TABLE depots;
CREATE TEMPORARY VIEW brief_depots AS TABLE depots;
CREATE VIEW depot_moves AS SELECT depot, window_start FROM moves JOIN depots ON id = v, tumble(ts, '1 hour');
SELECT windowing.create_stream('by_depot', 'TABLE depot_moves', lookups => '{depot_moves, known_depots}', paused => true);
SELECT error_of('DROP VIEW known_depots');
SELECT error_of($$SELECT windowing.alter_stream('by_depot', lookups => '{brief_depots}')$$);
SELECT windowing.alter_stream('by_depot', lookups => '{}');
DROP VIEW known_depots, brief_depots;
DROP TABLE by_depot;

-- A view that turns out to be temporary can be made with no schema in the path.
CREATE TEMPORARY TABLE scratch (n int);
SET search_path = '';
CREATE OR REPLACE VIEW scratch_view AS TABLE scratch;
SET search_path = test, public;
DROP TABLE scratch CASCADE;

-- Of the tables that the time is computed from, the source is the first in FROM.  One that only steers a LATERAL subquery is not among them.
CREATE FUNCTION source_of(from_list text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    PERFORM windowing.create_stream('traced', format('SELECT window_start, count(*) FROM %s GROUP BY 1', from_list), paused => true);
    SELECT source INTO found FROM windowing.streams WHERE name = 'traced';
    DROP TABLE traced;
    RETURN found;
EXCEPTION WHEN feature_not_supported THEN
    RETURN SQLERRM;
END $$;
SELECT source_of($$depots JOIN moves ON id = v, tumble(skew + ts, '1 hour')$$);
SELECT source_of($$depots JOIN moves ON id = v, unnest(ARRAY[ts]) t, tumble(t, '1 hour')$$);
SELECT source_of($$moves, LATERAL (SELECT skew + ts AS t FROM depots WHERE id = v LIMIT 1) own, tumble(t, '1 hour')$$);
SELECT source_of($$depots, LATERAL (SELECT ts FROM moves WHERE v = id UNION ALL SELECT ts FROM moves WHERE v = -id) own, tumble(ts, '1 hour')$$);
SET client_min_messages = warning;
SELECT source_of($$gains JOIN depots ON id = gain, tumble(skew + ts, '1 hour')$$);
SELECT source_of($$moves, LATERAL (SELECT skew + ts AS t FROM depots WHERE id = v UNION SELECT ts) own, tumble(t, '1 hour')$$);
SELECT source_of($$moves, LATERAL (SELECT min(t) AS t FROM depots, unnest(ARRAY[ts]) t WHERE id = v) own, tumble(t, '1 hour')$$);
SELECT source_of($$depots JOIN moves ON id = v, LATERAL (SELECT ts AS t WHERE skew < '1 hour' LIMIT 1) own, tumble(t, '1 hour')$$);
RESET client_min_messages;
SELECT source_of($$depots, LATERAL (SELECT ts FROM moves LEFT JOIN teams ON teams.id = depots.id) own, tumble(ts, '1 hour')$$);
SELECT source_of($$depots, LATERAL (SELECT ts FROM moves WHERE v = id ORDER BY ts LIMIT 1) own, tumble(ts, '1 hour')$$);

-- A late row repairs only its own key if that comes from a lookup, whatever other table is followed.  So north keeps its name.
CREATE TABLE open_depots AS SELECT id FROM depots;
INSERT INTO moves VALUES (at('09:00'), 1), (at('09:10'), 2), (at('12:00'), 2);
SELECT refreshed(windowing.create_stream('by_depot', $$
    SELECT depot, window_start, count(*) FROM moves JOIN depots d ON d.id = v JOIN open_depots o ON o.id = v, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    on_late => 'repair', lookups => '{depots}', paused => true));
UPDATE depots SET depot = 'renamed' WHERE id = 1;
INSERT INTO moves VALUES (at('09:20'), 2);
SELECT refreshed('by_depot');
DROP TABLE by_depot;

-- If a followed table leads to the lookup, it can change a row's key, and no row may count under both.
CREATE TABLE routes AS SELECT 2 AS route, 2 AS depot_id;
SELECT refreshed(windowing.create_stream('by_depot', $$
    SELECT depot, window_start, count(*) FROM moves JOIN routes ON route = v JOIN depots ON id = depot_id, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    on_late => 'repair', lookups => '{depots}', paused => true));
UPDATE routes SET depot_id = 1;
INSERT INTO moves VALUES (at('09:30'), 2);
SELECT refreshed('by_depot');
DROP TABLE by_depot;

-- The same goes if a followed table decides whether an outer join finds the lookup's row.
SELECT refreshed(windowing.create_stream('by_depot', $$
    SELECT depot, window_start, count(*) FROM moves JOIN routes ON route = v LEFT JOIN depots ON id = v AND depot_id = 1, tumble(ts, '1 hour') GROUP BY 1, 2$$,
    on_late => 'repair', lookups => '{depots}', paused => true));
UPDATE routes SET depot_id = 2;
INSERT INTO moves VALUES (at('09:40'), 2);
SELECT refreshed('by_depot');
