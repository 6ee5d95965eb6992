-- windowing.explain(), and whether rows_reread then bears it out.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE orders (id serial, customer int, ts timestamptz, amount numeric, weight float8);
CREATE TABLE customers (id int PRIMARY KEY, region text);
CREATE TABLE plans (id int PRIMARY KEY, name text);
INSERT INTO customers VALUES (1, 'north');
INSERT INTO plans VALUES (1, 'free');

SELECT windowing.explain($$
    SELECT customer, window_start, count(*) AS n, sum(amount) AS total, avg(weight), max(amount), count(DISTINCT amount) AS prices
    FROM orders, hop(ts, '1 hour', '5 minutes') GROUP BY 1, 2 HAVING min(ts) IS NOT NULL; $$, clock_by => 'customer');
SELECT windowing.explain($$
    SELECT region, name, window_start, string_agg(amount::text, ',' ORDER BY amount) AS amounts
    FROM orders JOIN customers c ON c.id = customer JOIN plans p ON p.id = customer, cumulate(ts + interval '1 s', '1 year', '1 month')
    GROUP BY 1, 2, 3, window_end $$, lookups => '{plans}', on_late => 'repair');

-- The time may be named through a join's alias.
SELECT windowing.explain($$
    SELECT window_start, count(*) FROM (orders JOIN customers USING (id)) joined, tumble(joined.ts, '1 hour') GROUP BY 1 $$);

-- A composite query has a part for each inner stream.  Explaining it leaves nothing behind.
CREATE INDEX ON orders (ts);
SELECT count(*) AS relations FROM pg_class \gset
SELECT windowing.explain($$
    SELECT customer, window_start, rank() OVER (PARTITION BY window_start ORDER BY stddev(weight)) FROM orders, tumble(ts, '1 day') GROUP BY 1, 2 $$);
SELECT count(*) - :relations FROM pg_class;

-- For each query and each kind of change: what explain() says, and whether rows_reread then rises.
CREATE FUNCTION try(query text, on_late text = 'record') RETURNS TABLE (event text, said text, reread boolean)
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    change text;
    before bigint;
BEGIN
    TRUNCATE orders;
    INSERT INTO orders (customer, ts, amount, weight) SELECT 1, at('10:00') + n * interval '1 min', n, n FROM generate_series(1, 200, 7) n;
    PERFORM windowing.refresh(windowing.create_stream('tried', query, on_late => on_late, paused => true));
    FOR event, change IN VALUES
        ('an insert', $c$INSERT INTO orders (customer, ts, amount, weight) VALUES (1, at('13:18'), 500, 1)$c$),
        ('an update or a delete', $c$DELETE FROM orders WHERE amount = 500$c$),
        ('a late row', $c$INSERT INTO orders (customer, ts, amount, weight) VALUES (1, at('08:00'), 1, 1)$c$)
    LOOP
        said := string_agg(split_part(line, ': ', 2), '; ') FROM windowing.explain(query, on_late => on_late) line WHERE line LIKE '% on ' || event || ':%';
        before := rows_reread FROM windowing.streams;
        EXECUTE change;
        PERFORM windowing.refresh('tried');
        reread := rows_reread > before FROM windowing.streams;
        RETURN NEXT;
    END LOOP;
    DROP TABLE tried;
END $$;
SELECT * FROM try($$ SELECT window_start, sum(amount), count(DISTINCT amount), percentile_cont(0.5) WITHIN GROUP (ORDER BY weight) FROM orders, tumble(ts, '1 hour') GROUP BY 1 $$);
SELECT * FROM try($$ SELECT window_start, array_agg(amount ORDER BY amount) FROM orders, tumble(ts, '1 hour') GROUP BY 1 $$, on_late => 'repair');
SELECT * FROM try($$ SELECT window_start, max(amount) FROM orders, hop(ts, '1 hour', '30 min') GROUP BY 1 $$);
SELECT * FROM try($$ SELECT window_start, stddev(amount) FROM orders, tumble(ts, '1 hour') GROUP BY 1 $$);
SELECT * FROM try($$ SELECT window_start, count(*) FROM orders, session(ts, '10 min') GROUP BY 1 $$);
SELECT * FROM try($$ SELECT window_start, window_end, max(amount) FROM orders, sliding(ts, '10 min') GROUP BY 1, 2 $$);
SELECT * FROM try($$ SELECT region, window_start, window_end, count(*) FROM orders JOIN customers c ON c.id = customer, sliding(ts, '10 min') GROUP BY 1, 2, 3 $$);
SELECT * FROM try($$ SELECT DISTINCT ON (window_start) window_start, amount FROM orders, tumble(ts, '1 hour') ORDER BY 1, 2 $$);
SELECT * FROM try($$ SELECT window_start, max(amount) FROM orders, tumble(now(), '100 years') GROUP BY 1 $$);

-- The first load is not counted.  A change to a followed table is, and so is a repair.
SELECT windowing.create_stream('regions', $$
    SELECT region, window_start, count(*) FROM orders JOIN customers c ON c.id = customer, tumble(ts, '1 hour') GROUP BY 1, 2 $$, paused => true);
SELECT rows_reread, last_step_time FROM windowing.streams;
SELECT windowing.refresh('regions');
SELECT rows_reread, last_step_time > '0' FROM windowing.streams;
UPDATE customers SET region = 'south';
SELECT windowing.refresh('regions');
SELECT rows_reread, (SELECT count(*) FROM orders WHERE ts >= at('13:00')) FROM windowing.streams;
SELECT windowing.repair('regions', at('10:00'), at('11:00'));
SELECT rows_reread, (SELECT count(*) FROM orders WHERE ts >= at('10:00') AND ts < at('11:00')) FROM windowing.streams;
SELECT windowing.explain($$ SELECT w.window_start, sum(count) FROM regions, tumble(regions.window_start, '1 day') w GROUP BY 1 $$);

-- It refuses what create_stream() would.  It needs no right to create, and for a plain query writes nothing.
SELECT error_of($q$SELECT windowing.explain('SELECT count(*) FROM orders')$q$);
SELECT error_of($q$SELECT windowing.explain($$SELECT window_start FROM orders, tumble(ts, '1 hour') GROUP BY 1$$, early => 'true')$q$);
SELECT error_of('SELECT windowing.explain(NULL)');
CREATE ROLE regress_windowing_analyst;
GRANT USAGE ON SCHEMA test TO regress_windowing_analyst;
SET ROLE regress_windowing_analyst;
\set ranked 'SELECT window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) FROM orders, tumble(ts, \'1 day\') GROUP BY customer, 1'
SELECT error_of(format('SELECT windowing.explain(%L)', :'ranked'));
RESET ROLE;
GRANT SELECT ON orders TO regress_windowing_analyst;
SET ROLE regress_windowing_analyst;
SELECT count(*) FROM windowing.explain(:'ranked');
BEGIN READ ONLY;
SELECT count(*) FROM windowing.explain($$SELECT window_start FROM orders, tumble(ts, '1 hour') GROUP BY 1$$);
SELECT error_of(format('SELECT windowing.explain(%L)', :'ranked'));
ROLLBACK;
RESET ROLE;
DROP OWNED BY regress_windowing_analyst;
DROP ROLE regress_windowing_analyst;
