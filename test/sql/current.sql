-- emit => 'current' shows a window once it is the next to end.  The model test tries it with every option.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE sales (shop text, ts timestamptz, amount int);
\set last_hour 'SELECT shop, window_end, sum(amount) FROM sales, hop(ts, \'1 hour\', \'10 min\') GROUP BY 1, 2'
\set so_far 'SELECT shop, window_end, sum(amount) FROM sales, cumulate(ts, \'1 hour\', \'10 min\') GROUP BY 1, 2'
SELECT windowing.create_stream('last_hour', :'last_hour', emit => 'current', grace => '0', changes => 'retracting', paused => true),
       windowing.create_stream('so_far', :'so_far', emit => 'current', grace => '0', paused => true);

-- Of the six windows that hold a row, one is shown, and it fills.
INSERT INTO sales VALUES ('north', at('10:01'), 1), ('south', at('10:02'), 10);
SELECT refreshed('last_hour');
INSERT INTO sales VALUES ('north', at('10:05'), 2);
SELECT refreshed('last_hour');

-- The clock brings on the next, also for a key with no new rows.  Each key has one row that is not final.
INSERT INTO sales VALUES ('north', at('10:21'), 4);
SELECT refreshed('last_hour');
SELECT refreshed('so_far');

-- A row leaves the hop's window after an hour.  The cumulate starts again on the hour.
INSERT INTO sales VALUES ('north', at('11:01'), 8);
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%f)';
SELECT * FROM refreshed('so_far') r WHERE r LIKE '%f)';

-- An update or a delete reaches the windows that have yet to be shown.
INSERT INTO sales VALUES ('north', at('11:02'), 16), ('north', at('11:03'), 32);
SELECT windowing.refresh('last_hour');
UPDATE sales SET amount = 64 WHERE amount = 16;
DELETE FROM sales WHERE amount = 32;
SELECT windowing.advance('last_hour', at('11:35'));
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%f)';

-- The table agrees with the query, and the feed adds up to it.
SELECT count(*) FROM windowing.verify('last_hour');
SELECT differences('SELECT shop, window_end, sum FROM last_hour',
                   'SELECT shop, window_end, sum FROM last_hour_changes GROUP BY 1, 2, 3 HAVING sum(weight) = 1');

-- Rows that wait for their windows go through a change of emit, a new query and an erase.
INSERT INTO sales VALUES ('north', at('11:36'), 100), ('south', at('11:37'), 200), ('west', at('11:38'), 300);
SELECT windowing.refresh('last_hour');
DELETE FROM sales WHERE shop = 'west';
SELECT windowing.erase('last_hour', '{"shop": "west"}');
SELECT windowing.alter_stream('last_hour', query => replace(:'last_hour', 'sum(amount)', 'sum(amount), max(amount)'));
INSERT INTO sales VALUES ('south', at('11:41'), 400);
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%,f,%';
SELECT windowing.alter_stream('last_hour', emit => 'continuous');
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%,f,%';
SELECT windowing.alter_stream('last_hour', emit => 'current');
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%,f,%';
DROP TABLE last_hour, so_far;
TRUNCATE sales;

-- With a clock for each key, each has its own current window.
SELECT windowing.create_stream('last_hour', :'last_hour', emit => 'current', grace => '0', clock_by => 'shop', paused => true);
INSERT INTO sales VALUES ('north', at('10:01'), 1), ('south', at('08:01'), 10);
SELECT windowing.refresh('last_hour');
INSERT INTO sales VALUES ('north', at('10:11'), 2), ('south', at('08:21'), 20);
SELECT * FROM refreshed('last_hour') r WHERE r LIKE '%f)';
DROP TABLE last_hour;
TRUNCATE sales;

-- It works under a query that ranks, and with days.
SELECT windowing.create_stream('best', $$
    SELECT shop, window_end, total FROM (
        SELECT shop, window_end, sum(amount) AS total, rank() OVER (PARTITION BY window_end ORDER BY sum(amount) DESC)
        FROM sales, hop(ts, '1 hour', '10 min') GROUP BY 1, 2) ranked
    WHERE rank = 1 $$, emit => 'current', grace => '0', paused => true);
INSERT INTO sales VALUES ('north', at('10:01'), 1), ('south', at('10:02'), 10);
SELECT refreshed('best');
INSERT INTO sales VALUES ('north', at('10:11'), 20);
SELECT refreshed('best');
SELECT count(*) FROM windowing.verify('best');
CREATE TABLE visits (day date);
SELECT windowing.create_stream('last_week', $$ SELECT window_end, count(*) FROM visits, hop(day, '7 days', '1 day') GROUP BY 1 $$,
                               emit => 'current', grace => '0', paused => true);
INSERT INTO visits VALUES ('2025-01-01');
SELECT refreshed('last_week');
INSERT INTO visits VALUES ('2025-01-03');
SELECT refreshed('last_week');

-- A row that breaks an aggregate while it waits can be deleted.
CREATE TABLE huge (ts timestamptz, x float8);
SELECT windowing.refresh(windowing.create_stream('huge_sums', $$ SELECT window_end, sum(x) FROM huge, hop(ts, '1 hour', '10 min') GROUP BY 1 $$,
                                                 emit => 'on_time', grace => '0', paused => true));
INSERT INTO huge VALUES (at('10:01'), 1e308);
SELECT windowing.refresh('huge_sums');
INSERT INTO huge VALUES (at('10:02'), 1e308), (at('10:03'), 1), (at('10:11'), 2);
SELECT error_of($$ SELECT windowing.refresh('huge_sums') $$);
DELETE FROM huge WHERE x > 2;
SELECT refreshed('huge_sums');

-- That costs no other key the rows that it has had purged.  Each window of "good" keeps the 100.
CREATE TABLE parts (k text, ts timestamptz, x float8) PARTITION BY RANGE (ts);
CREATE TABLE early_part PARTITION OF parts FOR VALUES FROM (at('10:00')) TO (at('10:10'));
CREATE TABLE later_part PARTITION OF parts FOR VALUES FROM (at('10:10')) TO (MAXVALUE);
SELECT windowing.create_stream('part_sums', $$ SELECT k, window_end, sum(x), stddev(x) > 0 AS varies FROM parts, hop(ts, '1 hour', '10 min') GROUP BY 1, 2 $$,
                               emit => 'current', paused => true);
INSERT INTO parts VALUES ('good', at('10:05'), 100), ('good', at('10:15'), 1);
SELECT windowing.refresh('part_sums');
DROP TABLE early_part;
INSERT INTO parts VALUES ('bad', at('10:16'), 1e200), ('bad', at('10:16'), -1e200);
DELETE FROM parts WHERE k = 'bad';
SELECT windowing.erase('part_sums', '{"k": "bad"}'), windowing.advance('part_sums', at('12:00'));
SELECT listed('part_sums');

-- On processing time nothing can be recomputed, so a call that meets such a row just fails.
CREATE TABLE arrivals (k text, x float8);
SELECT windowing.create_stream('arrived', $$ SELECT k, window_end, stddev(x) FROM arrivals, tumble(now(), '1 day') GROUP BY 1, 2 $$, paused => true);
INSERT INTO arrivals VALUES ('bad', 1e200), ('bad', -1e200);
SELECT error_of($$ SELECT windowing.erase('arrived', '{"k": "bad"}') $$);

-- Windows of two sizes can be joined by their end.
SELECT windowing.create_stream('both_sizes', $$
    SELECT window_end, a.sum AS short, b.sum AS long
    FROM (SELECT window_end, sum(amount) FROM sales, hop(ts, '10 min', '10 min') GROUP BY 1) a
    JOIN (SELECT window_end, sum(amount) FROM sales, hop(ts, '1 hour', '10 min') GROUP BY 1) b USING (window_end) $$, emit => 'current', paused => true);
SELECT refreshed('both_sizes');

-- It is refused where windows do not end in turn, and where another stream decides what is shown.
SELECT error_of(format($$ SELECT windowing.create_stream('s', %L, emit => 'current') $$, query))
FROM (VALUES ($$ SELECT window_start, count(*) FROM sales, session(ts, '1 hour') GROUP BY 1 $$),
             ($$ SELECT window_start, count(*) FROM sales, sliding(ts, '1 hour') GROUP BY 1 $$),
             ($$ SELECT window_start, count(*) FROM (SELECT window_start, window_end FROM sales, cumulate(ts, '1 hour', '10 min') GROUP BY 1, 2) c GROUP BY 1 $$),
             ($$ SELECT window_start FROM (SELECT window_start FROM sales, hop(ts, '30 min', '10 min') GROUP BY 1) a
                 JOIN (SELECT window_start FROM sales, hop(ts, '1 hour', '10 min') GROUP BY 1) b USING (window_start) $$),
             ($$ SELECT window_end, count FROM last_week WHERE count > 1 $$)) v(query);
