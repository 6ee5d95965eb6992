-- Each aggregate that a window keeps in a form of its own, with awkward values coming and going, against PostgreSQL's answer.
\set ECHO none
\i test/include/setup.sql
SELECT allow_cache_discards(false) \gset
SET client_min_messages = warning;
CREATE TYPE size AS ENUM ('small', 'medium', 'large');
CREATE TYPE pair AS (a int, b text);

-- Rows with values from a list are added, changed and deleted.  Results are compared as text, so that 1.5 is not 1.50.
CREATE FUNCTION trial(type text, choices text[], aggregates text[], rows int = 6) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outputs text := (SELECT string_agg(format('%s AS a%s', a, n), ', ') FROM unnest(aggregates) WITH ORDINALITY u (a, n));
    query text := format($q$SELECT window_start, %s FROM e, hop(ts, '2 min', '1 min') GROUP BY 1$q$, outputs);
    value text := format('pick(VARIADIC $1)::%s', type);
    found text;
BEGIN
    PERFORM setseed(0.5);
    EXECUTE format('CREATE TABLE e (id serial, ts timestamptz, v %s)', type);
    PERFORM windowing.create_stream('s', query, grace => '1 day', paused => true);
    FOR round IN 1 .. 24 LOOP
        EXECUTE format($q$INSERT INTO e (ts, v) SELECT at('00:00') + random() * interval '2 min', %s FROM generate_series(1, %s)$q$,
                       value, CASE WHEN round % 8 < 5 THEN rows ELSE 0 END) USING choices;
        EXECUTE format('UPDATE e SET v = %s WHERE random() < 0.1', value) USING choices;
        DELETE FROM e WHERE random() < CASE WHEN round % 8 < 6 THEN 0.1 ELSE 0.8 END;
        PERFORM windowing.refresh('s');
        SET LOCAL windowing.enable_panes = off;
        EXECUTE format('WITH q AS (SELECT q::text FROM (SELECT *, false FROM (%s) q) q), s AS (SELECT s::text FROM s)
                        SELECT (TABLE s EXCEPT TABLE q LIMIT 1) || %L || (TABLE q EXCEPT TABLE s LIMIT 1)
                        WHERE EXISTS ((TABLE s EXCEPT TABLE q) UNION ALL (TABLE q EXCEPT TABLE s))
                        UNION ALL SELECT %L WHERE (SELECT count(*) FROM s) <> (SELECT count(*) FROM q) ORDER BY 1',
                       query, ' should be ', 'a window is missing or extra') INTO found;
        RESET windowing.enable_panes;
        EXIT WHEN found IS NOT NULL;
    END LOOP;
    DROP TABLE e CASCADE;
    RETURN coalesce(found, 'ok');
END $$;
\set ECHO all
\pset tuples_only
\pset format unaligned
\set sums '{sum(v), avg(v), count(v)}'
\set extremes '{min(v), max(v), "earliest(v, id)", "latest(v, id)"}'
\set sets '{count(DISTINCT v), mode() WITHIN GROUP (ORDER BY v), "percentile_disc(''{0, 0.3, NULL, 1}''::float8[]) WITHIN GROUP (ORDER BY v DESC)"}'
\set distinct_sums '{sum(DISTINCT v), avg(DISTINCT v)}'
\set medians '{percentile_cont(0.5) WITHIN GROUP (ORDER BY v), "percentile_cont(''{0.25, 1}''::float8[]) WITHIN GROUP (ORDER BY v DESC)"}'

-- Floats here are sums of powers of two, so that the order of adding does not matter.
SELECT type, kind, trial(type, choices::text[], aggregates::text[]) FROM (VALUES
    ('int2', '{-32768, 32767, 0, 1, NULL}'),
    ('int8', '{-9223372036854775808, 9223372036854775807, 0, 7, NULL}'),
    ('numeric', '{1, 2.5, -0.125, 0.0000000000000000000000000001, 1e40, 99999999999999999999.99, NULL}'),
    ('numeric', '{1, 2.5, 3, 4, 5, 6, 7, 8.25, NaN, Infinity, -Infinity}'),
    ('float8', '{1, 2.5, -0.125, 1048576, NULL}'),
    ('float8', '{1, 2, 3, 4, 5, 6, 7, 8, NaN, Infinity, -Infinity}'),
    ('float4', '{1, 2.5, -0.125, 1024, NULL}'),
    ('interval', '{1 mon, -3 days, 90 min, 1 us, NULL}')) types (type, choices),
    (VALUES ('sums', :'sums'), ('extremes', :'extremes'), ('sets', :'sets'), ('distinct sums', :'distinct_sums'), ('medians', :'medians'))
        kinds (kind, aggregates);

SELECT trial('money', '{1.25, -3, 1000000, NULL}', '{sum(v), sum(DISTINCT v), max(v)}');
SELECT type, trial(type, choices, :'extremes'), trial(type, choices, :'sets') FROM (VALUES
    ('text', ARRAY['', 'a', 'B', 'é', repeat('long', 5000), NULL]),
    ('date', '{2025-01-01, infinity, -infinity, 0001-01-01 BC, NULL}'),
    ('size', '{small, medium, large, NULL}')) types (type, choices);
SELECT trial('int[]', '{"{}", "{1}", "{1,NULL}", "{{1,2},{3,4}}", NULL}', :'extremes'::text[] || '{count(DISTINCT v)}');
SELECT trial('pair', '{"(1,a)", "(1,b)", "(,)", "(2,)", NULL}', :'sets');

-- An aggregate that starts from a value of its own is no plain extreme, though it has a sort operator.
CREATE AGGREGATE at_least_zero(int) (SFUNC = int4larger, STYPE = int, INITCOND = '0', COMBINEFUNC = int4larger, SORTOP = >);
SELECT trial('int', '{-5, -7}', '{at_least_zero(v)}');

-- Any other aggregate is computed from the window's own copy of its rows.
SELECT trial('text', '{a, b, c, NULL}', ARRAY[$$string_agg(v, ',' ORDER BY id DESC)$$, 'array_agg(DISTINCT v)', 'count(*) FILTER (WHERE id % 2 = 0)']);
SELECT trial('int', '{1, 2, NULL}', ARRAY['jsonb_agg(ARRAY[ROW(v, id)] ORDER BY id)', 'count(DISTINCT CASE WHEN v > 1 THEN ROW(v) ELSE ROW(0) END)']);
SELECT trial('json', '{1, "[2]", null}', '{json_agg(v ORDER BY id)}');
SELECT trial('int', '{1, 2, 3}', '{rank(2) WITHIN GROUP (ORDER BY v), "count(DISTINCT (v, id % 3))"}');

-- Multisets of several levels, which grow and then all but empty, with sorts that spill.
SET work_mem = '64kB';
SELECT trial('int', ARRAY(SELECT generate_series(1, 3000)::text), :'sets'::text[] || :'distinct_sums'::text[] || :'medians'::text[], 1000);
SELECT trial('text', ARRAY(SELECT repeat(md5(i::text), 10) FROM generate_series(1, 1000) i), :'sets', 300);
