-- Queries that must neither fail nor run away, whatever plan they get.
\set ECHO none
\i test/include/setup.sql

-- A query's rows on one line, or the error that it fails with.
CREATE FUNCTION answer(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT string_agg(r::text, ' ' ORDER BY r) FROM (%s) r$q$, query) INTO result;
    RETURN coalesce(result, 'no rows');
EXCEPTION WHEN OTHERS THEN
    RETURN 'error: ' || SQLERRM;
END $$;

-- The same, which must not change when the generator runs as a plain function.
CREATE FUNCTION either_way(query text) RETURNS text LANGUAGE plpgsql SET windowing.enable_panes = on AS $$
DECLARE
    with_panes text := answer(query);
BEGIN
    SET LOCAL windowing.enable_panes = off;
    RETURN with_panes || coalesce(', but without panes ' || nullif(answer(query), with_panes), '');
END $$;

-- The nodes of a query's plan, from the top.
CREATE FUNCTION nodes(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN (SELECT string_agg(coalesce(node->>'Custom Plan Provider', node->>'Node Type'), ' < ')
            FROM jsonb_path_query(plan, 'strict $.**?(exists(@."Node Type"))') node);
END $$;
\pset format unaligned
\pset tuples_only on
\set ECHO all

--
-- Merging panes overflows only where the built-in aggregate does.
--

-- Two panes of 1,000 rows each have means that are far apart.
CREATE TABLE large AS
SELECT at('00:00') + i % 2 * interval '1 hour' AS ts, i % 2 * 2::float8 ^ 500 AS v FROM generate_series(1, 2000) i;
SELECT either_way($$SELECT avg(v) / 2 ^ 500 FROM large, hop(ts, '2 hours', '1 hour') GROUP BY window_start$$);
SELECT either_way($$SELECT avg(v) / 2 ^ 500 FROM large, cumulate(ts, '2 hours', '1 hour') GROUP BY window_end$$);
SELECT answer($$SELECT avg(v) / 2 ^ 500 FROM large, session(ts, '1 hour') GROUP BY window_start$$);
SELECT answer($$SELECT avg(v) / 2 ^ 500 FROM large, sliding(ts, '1 hour') GROUP BY window_start$$);

-- Each pair of arrays gives the values of the two panes of one window.
SELECT first, second, call, either_way(format($$
    SELECT %s FROM (SELECT at('00:00'), unnest(%L::float8[]) UNION ALL SELECT at('01:00'), unnest(%L::float8[])) r (ts, v),
                   hop(ts, '2 hours', '1 hour')
    WHERE window_start = at('00:00') GROUP BY window_start$$, call, first, second))
FROM (VALUES ('{1e200,1e200,1e200}', '{1e200}'),    -- Equal values have no spread.
             ('{1e200}', '{-1e200}'),               -- The spread really overflows.
             ('{1e308}', '{1e308}'),                -- So does the sum.
             ('{1e308,1e308}', '{1}'),              -- One pane's overflow is not forgotten.
             ('{NaN}', '{1e308,1e308}'),            -- Nothing overflows after a NaN ...
             ('{-Infinity}', '{1e308,1e308}'),      -- ... or after an infinity ...
             ('{-Infinity}', '{1e308,1e308,Infinity}')  -- ... but the rows after it still count.
     ) panes (first, second), unnest('{sum(v),avg(v)}'::text[]) call;

--
-- An array of windows that can never fit is refused before it is built.
--

SELECT error_of($$SELECT hop_agg(ts, 1, '1000000 s', '1 s' ORDER BY ts)
                  FROM generate_series(timestamptz '2000-01-01', '2080-01-01', '1 month') ts$$);

-- Windows with values and without them differ in size, and share an array.
SELECT window_start::time, count, sum
FROM unnest((SELECT hop_agg(at(time), v, '2 hours', '1 hour' ORDER BY time)
             FROM (VALUES (time '01:00', NULL), ('02:00', 5), ('03:00', NULL), ('09:00', NULL), ('10:00', 7)) r (time, v)));

--
-- A plan needs no right to the functions in the schema windowing.
--

CREATE TABLE days (ts timestamptz, local timestamp) PARTITION BY RANGE (ts);
CREATE TABLE day_1 PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2025-01-02');
CREATE TABLE day_2 PARTITION OF days FOR VALUES FROM ('2025-01-02') TO (MAXVALUE);
INSERT INTO days SELECT ts, ts FROM generate_series(at('00:00'), '2025-01-02 23:30', '30 minutes') ts;
CREATE FUNCTION unfolded(value anyelement) RETURNS anyelement STABLE LANGUAGE plpgsql AS 'BEGIN RETURN value; END';

BEGIN;
CREATE ROLE regress_analyst;
GRANT USAGE ON SCHEMA test TO regress_analyst;
GRANT SELECT ON days TO regress_analyst;
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA windowing FROM PUBLIC;
REVOKE USAGE ON SCHEMA windowing FROM PUBLIC;
SET LOCAL ROLE regress_analyst;

-- This counts the windows that pass, with limits that are constant and not, up to the ends of time.
SELECT time_column, condition, either_way(format($$
    SELECT count(*) FROM (SELECT FROM days, tumble(%s, '1 hour') WHERE %s GROUP BY window_start, window_end) w$$,
    time_column, replace(condition, 'TYPE', type)))
FROM (VALUES ('ts', 'timestamptz'), ('local', 'timestamp')) times (time_column, type), unnest(ARRAY[
    $$window_start < '2025-01-01 03:00'$$,
    $$window_start <= unfolded(TYPE '2025-01-01 03:00')$$,
    $$window_end >= unfolded(TYPE '2025-01-02 22:00')$$,
    $$window_start < unfolded(TYPE '294276-12-31 23:59')$$,
    $$window_end > unfolded(TYPE '4714-11-24 00:00 BC')$$,
    $$window_start < unfolded(TYPE 'infinity')$$,
    $$window_start < unfolded(TYPE '-infinity')$$,
    $$window_start < unfolded(NULL::TYPE)$$]) condition;

-- Our own aggregates work too.
SELECT either_way($$SELECT latest(local, ts), forecast(1, ts, '1 hour'), cardinality(tumble_agg(ts, 1, '1 hour' ORDER BY ts))
                    FROM days, tumble(ts, '1 year') GROUP BY window_start$$);
ROLLBACK;

-- A constant limit prunes partitions in the planner, and any other in the executor.
SELECT nodes($$SELECT FROM days, tumble(ts, '1 hour') WHERE window_start < at('03:00') GROUP BY window_start$$);
SELECT nodes($$SELECT FROM days, tumble(ts, '1 hour') WHERE window_start < unfolded(at('03:00')) GROUP BY window_start$$);

-- Either can use an index.
CREATE INDEX ON day_1 (ts);
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT FROM day_1, tumble(ts, '1 hour') WHERE window_end > now() GROUP BY window_start;
RESET enable_seqscan;
RESET enable_bitmapscan;

--
-- Nothing is computed from a row that is in no window, or in none that passes WHERE.
--

-- Only the rows from 10:00 to 11:00 have a number in their text.
CREATE TABLE readings (ts timestamptz, sensor int, reading text, price numeric(8, 2) DEFAULT 1);
INSERT INTO readings VALUES
    (at('10:10'), 1, '1'), (at('08:30'), 1, 'n/a'), (at('10:50'), 1, '2'), (at('11:00'), 2, 'n/a'),
    (at('10:20'), 2, '4'), (NULL, 1, 'n/a'), ('infinity', 1, 'n/a'), ('-infinity', 2, 'n/a');

-- The cast is an input, a filter, a key, the key of a sort, and inside a subquery or a function.
CREATE FUNCTION parsed(digits text) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN RETURN digits::int; END';
CREATE TABLE uses (selected text, key text);
INSERT INTO uses VALUES
    ('sum(reading::int)', ''), ('count(*) FILTER (WHERE reading::int > 1)', ''), ('reading::int', ', 1'),
    ('reading::int, count(DISTINCT sensor)', ', 1'), ('sum((SELECT reading::int))', ''), ('sum(parsed(reading))', '');

-- First, the bad rows are those with a NULL or infinite time.
SELECT generator, selected, either_way(format($$
    SELECT %s FROM readings, %s WHERE reading <> 'n/a' OR isfinite(ts) IS NOT TRUE
    GROUP BY window_start, window_end %s$$, selected, generator, key))
FROM unnest(ARRAY[$$tumble(ts, '1 hour')$$, $$session(ts, '1 hour')$$]) generator, uses;

-- Then they are also those whose windows all fail a condition.
SELECT generator, selected, either_way(format($$
    SELECT %s FROM readings, %s WHERE window_start >= at('10:00') AND window_end <= at('11:00')
    GROUP BY window_start, window_end %s$$, selected, generator, key))
FROM unnest(ARRAY[$$tumble(ts, '1 hour')$$, $$hop(ts, '1 hour', '20 minutes')$$,
                  $$cumulate(ts, '2 hours', '30 minutes')$$]) generator, uses;

-- Sessions and sliding windows need every row's key, but no more than that.
SELECT generator, selected, answer(format($$
    SELECT %s FROM readings, %s WHERE window_start >= at('10:00') AND window_end < at('11:00')
    GROUP BY window_start, window_end$$, selected, generator))
FROM unnest(ARRAY[$$session(ts, '5 minutes')$$, $$sliding(ts, '10 minutes')$$]) generator, uses WHERE key = '';

-- A condition can have any form, can read a key or nothing at all, and can come from outside.
SELECT condition, either_way(format($$
    SELECT sensor, sum(reading::int) FROM readings, tumble(ts, '1 hour') WHERE %s GROUP BY sensor, window_start$$, condition))
FROM unnest(ARRAY[
    $$extract(hour FROM window_start) = 10$$,
    $$window_start = (SELECT at('10:00'))$$,
    $$window_start NOT IN (SELECT at('08:00') UNION SELECT at('11:00'))$$,
    $$window_start = at('09:00') + sensor * interval '1 hour' AND sensor = 1$$,
    $$window_start = at('10:00') OR sensor = 3$$,
    $$unfolded(false)$$]) condition;
SELECT either_way($$
    SELECT hour, (SELECT sum(reading::int) FROM readings, tumble(ts, '1 hour') WHERE extract(hour FROM window_start) = hour GROUP BY window_start)
    FROM unnest('{9,10,12,10}'::int[]) hour$$);
SELECT answer($$SELECT reading::int FROM readings, session(ts, '1 hour') WHERE unfolded(false) GROUP BY 1, window_start$$);

-- A bad row still fails the query if just one of its windows passes.
SELECT either_way($$SELECT sum(reading::int) FROM readings, hop(ts, '1 hour', '20 minutes')
                    WHERE window_start BETWEEN at('10:00') AND at('10:20') GROUP BY window_start$$);
SELECT error_of(format($$SELECT %s FROM readings, %s(ts, '10 minutes') WHERE window_start > at('10:00') GROUP BY window_start$$, call, generator))
FROM unnest('{session,sliding}'::text[]) generator, unnest(ARRAY['sum(reading::int)', 'sum(parsed(reading))', 'max(1 / (sensor - 2))']) call;

-- So does a bad key, since sessions cannot form without it.
SELECT answer($$SELECT sum(10 / sensor) FROM readings, session(ts, '5 minutes') WHERE window_start = at('10:10') GROUP BY reading::int, window_start$$);

-- An aggregate itself can fail in a window that is removed: as it adds a row, merges or finishes.
CREATE FUNCTION share_of_limit(total float8) RETURNS float8 IMMUTABLE RETURN 6 / (4 - total);
CREATE AGGREGATE bad_finish(float8) (SFUNC = float8pl, STYPE = float8, COMBINEFUNC = float8pl, FINALFUNC = share_of_limit);
CREATE TABLE extremes (ts timestamptz, huge float8, single float4, span interval, small float8);
INSERT INTO extremes VALUES (at('10:00'), 1, 1, '1 day', 1);
INSERT INTO extremes SELECT at('11:00') + i / 2 * interval '1 minute', 1e308, 3e38, '2000000000 days', 1 FROM generate_series(0, 3) i;
SELECT generator, either_way(format($$
    SELECT DISTINCT sum(huge), avg(huge), sum(single), stddev_pop(huge), sum(span), bad_finish(small)
    FROM extremes, %s WHERE window_end < at('10:59') GROUP BY window_start, window_end$$, generator)),
    either_way(format($$
    SELECT DISTINCT sum(huge), avg(huge)
    FROM extremes, %s WHERE window_end - at('10:59') < '0' GROUP BY window_start, window_end$$, generator))
FROM unnest(ARRAY[$$tumble(ts, '10 minutes')$$, $$hop(ts, '10 minutes', '1 minute')$$,
                  $$session(ts, '10 minutes')$$, $$sliding(ts, '10 minutes')$$]) generator;

-- Only a query that can fail pays for this, and it keeps its panes unless a session calls an unknown function.
SELECT generator, call, nodes(format($$SELECT %s FROM readings, %s(ts, '1 hour') WHERE window_start > now() GROUP BY window_start$$, call, generator))
FROM unnest('{tumble,session}'::text[]) generator,
     unnest(ARRAY['sum(sensor::float8), max(reading), latest(price, ts)', 'sum(price * sensor) FILTER (WHERE sensor > 1)',
                  'sum(sensor * sensor)', 'sum(parsed(reading))']) call;

-- Many rows, in and out of order, give what they give with an input that cannot fail.
CREATE TABLE many AS
SELECT at('00:00') + CASE WHEN i < 3000 THEN i ELSE i * 7919 % 6000 END / 5 * interval '7 s' AS ts, i % 3 AS sensor, i AS v, i::text AS digits
FROM generate_series(1, 6000) i WHERE i % 100 < 90;
ANALYZE many;
CREATE VIEW mismatches AS
SELECT generator, condition, input
FROM unnest(ARRAY[$$tumble(ts, '1 s')$$, $$hop(ts, '100 s', '7 s')$$, $$hop(ts, '5 min', '1 min', 'Asia/Kathmandu')$$,
                  $$cumulate(ts, '10 min', '1 min')$$, $$session(ts, '8 s')$$, $$sliding(ts, '1 min')$$]) generator,
     unnest(ARRAY[$$window_start >= '2025-01-01 01:00'$$, $$extract(minute FROM window_end)::int % 7 = 0$$,
                  $$extract(minute FROM window_end) = sensor$$]) condition,
     unnest(ARRAY['digits::int', 'parsed(digits)']) input,
     format($$SELECT sensor, window_start, window_end, count(*), sum(INPUT), max(INPUT), sum(sensor) FROM many, %s WHERE %s GROUP BY 1, 2, 3$$,
            generator, condition) query
WHERE differences(replace(query, 'INPUT', input), replace(query, 'INPUT', 'v')) > 0;
TABLE mismatches;

-- So they do when they spill, and in parallel.
SET work_mem = '64kB';
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT nodes(format($$SELECT sum(%s) FROM many, %s(ts, '1 hour') WHERE window_start > '2025-01-01' GROUP BY window_start$$, input, generator))
FROM (VALUES ('digits::int', 'tumble'), ('digits::int', 'session'), ('parsed(digits)', 'session')) uses (input, generator);
TABLE mismatches;

-- An error is still raised only for a window that passes.  Each session has 90 rows, and one has a zero divisor.
SELECT answer(format($$SELECT count(1 / (v - 150)) FROM many, session(ts, '7 s') WHERE v < 300 AND %s GROUP BY window_start$$, condition))
FROM unnest(ARRAY[$$window_start > '2025-01-01 00:04'$$, $$window_start > '2025-01-01 00:01'$$]) condition;

-- A subquery in an input runs only if a window passes, and its error is then raised.
CREATE FUNCTION failing() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN 1 / (SELECT count(*) FROM many WHERE v < -1); END';
SELECT answer(format($$SELECT sum(v / (%s)) FROM many, session(ts, '7 s') WHERE v < 300 AND window_start > %L GROUP BY window_start$$, subquery, since))
FROM (VALUES ('SELECT failing()', '2030-01-01'), ('SELECT failing()', '2025-01-01 00:04'),
             ('SELECT 1 / n FROM generate_series(0, 1) n', '2025-01-01 00:04')) uses (subquery, since);
