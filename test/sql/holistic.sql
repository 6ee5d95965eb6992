-- Distinct counts, percentiles and modes on the pane plan, against PostgreSQL's own over the same rows.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
SELECT setseed(0.1), allow_cache_discards(false) \gset
\set ECHO all

-- The value or the error of an aggregate in each group: is ours the same, and does it come from the pane plan?
CREATE FUNCTION agrees(aggregate text, source text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ours text := format($q$SELECT g, (%s)::text FROM %s, tumble(at('10:00') + id %% 7 * interval '1 s', '1 h') GROUP BY g, window_start$q$, aggregate, source);
    stock text := format('SELECT g, (%s)::text FROM %s GROUP BY g', aggregate, source);
    failure text := split_part(error_of(stock), E'\n', 1);
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || ours INTO plan;
    RETURN CASE WHEN split_part(error_of(ours), E'\n', 1) <> failure THEN 'ANOTHER ERROR'
                WHEN failure <> 'no error' THEN failure
                WHEN differences(ours, stock) > 0 THEN 'DIFFERENT' ELSE 'same' END
           || CASE WHEN plan !~ '"Panes"' THEN ', by PostgreSQL' ELSE '' END;
END $$;

CREATE DOMAIN grade AS int CHECK (VALUE >= 0);
CREATE TABLE odd AS SELECT row_number() OVER ()::int AS id, * FROM (VALUES
    ('nan', 1::float8), ('nan', 'NaN'), ('nan', -'NaN'::float8), ('inf', 'Infinity'), ('inf', '-Infinity'), ('inf', 3), ('zeros', '-0'), ('zeros', 0), ('zeros', 5),
    ('null', NULL), ('one', -7), ('tie', -2), ('tie', -2), ('tie', -1e30), ('tie', -1e30)) v (g, x);
SELECT aggregate, agrees(aggregate, 'odd') FROM unnest(ARRAY[
    'count(DISTINCT x)', 'count(DISTINCT x::real)', 'count(DISTINCT x::numeric)', 'count(DISTINCT x > 0)', 'count(DISTINCT (id % 2)::grade)',
    'count(DISTINCT (g, x))', 'sum(DISTINCT x)', 'sum(DISTINCT x::numeric)', 'avg(DISTINCT id * interval ''1 day'')', 'sum(DISTINCT id::money)',
    'abs(mode() WITHIN GROUP (ORDER BY x))', 'abs(mode() WITHIN GROUP (ORDER BY x::real DESC))',
    'percentile_cont(0.75) WITHIN GROUP (ORDER BY x)', 'percentile_cont(0.3) WITHIN GROUP (ORDER BY id * interval ''25 h'')',
    'percentile_disc(1) WITHIN GROUP (ORDER BY x)', 'percentile_disc(0) WITHIN GROUP (ORDER BY x DESC NULLS FIRST)',
    'percentile_disc(0.5) WITHIN GROUP (ORDER BY g || id USING ~<~)', 'percentile_disc(NULL::float8) WITHIN GROUP (ORDER BY id)',
    'percentile_cont(''{}''::float8[]) WITHIN GROUP (ORDER BY x)', 'percentile_disc(''{{0.1,NULL},{1,0}}''::float8[]) WITHIN GROUP (ORDER BY id)',
    'percentile_cont((SELECT 0.5)) WITHIN GROUP (ORDER BY id)', 'percentile_cont(length(g) / 10.0) WITHIN GROUP (ORDER BY id)',
    'percentile_cont(1.5) WITHIN GROUP (ORDER BY x) FILTER (WHERE false)', 'percentile_disc(''{0.5,NaN}''::float8[]) WITHIN GROUP (ORDER BY x)']) aggregate;

-- Windows of every size up to more than work_mem holds, with values that are random, equal, or in order.
CREATE TABLE large AS
SELECT id, floor(log(3, id))::int AS g, floor(random() * 1e4)::int - 5000 AS i, random() AS x, md5((random() * 300)::int::text) AS name FROM generate_series(1, 30000) id;
CREATE VIEW checks AS SELECT agrees(aggregate, 'large') AS outcome FROM unnest(ARRAY[
    'count(DISTINCT i)', 'count(DISTINCT i * 4294967296)', 'count(DISTINCT name)', 'mode() WITHIN GROUP (ORDER BY i)', 'mode() WITHIN GROUP (ORDER BY name)',
    'percentile_cont(0.99) WITHIN GROUP (ORDER BY x)', 'percentile_cont(0.5) WITHIN GROUP (ORDER BY id)', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY g)',
    'percentile_cont(ARRAY(SELECT n * 7 % 41 / 40.0::float8 FROM generate_series(0, 40) n)) WITHIN GROUP (ORDER BY i)',
    'percentile_disc(''{0.9,0.1}''::float8[]) WITHIN GROUP (ORDER BY name)', 'count(DISTINCT i) || '' '' || mode() WITHIN GROUP (ORDER BY i DESC)']) aggregate;
SELECT outcome, count(*) FROM checks GROUP BY 1;
SET work_mem = '64kB';
SELECT outcome, count(*) FROM checks GROUP BY 1;

-- Windows of a thousand small panes take no more room, in memory or on disk, than their values do.
SET temp_file_limit = '8MB';
SELECT count(*), sum(n) FROM (
    SELECT count(DISTINCT id::int8) AS n FROM large, hop(at('00:00') + id * interval '1 s', '10000 s', '10 s') GROUP BY window_start) w;
RESET temp_file_limit;

-- A group of many windows is the same when its state is renewed on the way.
SELECT (SELECT stddev(id::numeric) FROM large, tumble(at('00:00') + id * interval '1 s', '5 s') GROUP BY window_start::date) = stddev(id::numeric) FROM large;

-- A plan that is run again starts with nothing left over.
SELECT most, (SELECT count(DISTINCT id) FROM large, tumble(at('10:00'), '1 h') WHERE id <= most GROUP BY window_start) FROM unnest('{20000,10,30000}'::int[]) most;
RESET work_mem;

-- sum() and avg() of numeric keep PostgreSQL's scales, at every size and sign.
CREATE TABLE amounts AS
SELECT id, id % 40 AS g, round(((random() - 0.5) * 10 ^ (id % 40 - 18))::numeric, pick('0', '2', '7', '20')::int) AS n FROM generate_series(1, 2000) id
UNION ALL VALUES (1, 40, 'NaN'::numeric), (1, 41, 'Infinity'), (1, 42, 'Infinity'), (2, 42, '-Infinity'), (1, 43, 0e-3000), (2, 43, 1), (1, 44, NULL);
SELECT agrees('sum(n)', 'amounts'), agrees('avg(n)', 'amounts'), agrees('sum(n * 3)', 'amounts');
