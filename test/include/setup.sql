-- Start a test in an empty schema, with output that is the same on every server.
SET client_min_messages = warning;
DROP SCHEMA IF EXISTS test CASCADE;
CREATE SCHEMA test;
RESET client_min_messages;
SET search_path = test, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\pset null '(null)'
\set SHOW_CONTEXT never

-- A time of day on 2025-01-01, in UTC.
CREATE FUNCTION at(time) RETURNS timestamptz IMMUTABLE RETURN (date '2025-01-01' + $1) AT TIME ZONE 'UTC';

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text VOLATILE
    RETURN choices[1 + floor(random() * cardinality(choices))];

-- With debug_discard_caches a step takes seconds, so tests that take thousands have it on for only some.
CREATE FUNCTION allow_cache_discards(allowed boolean) RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF allowed THEN
        RESET debug_discard_caches;
    ELSE
        SET debug_discard_caches = 0;
    END IF;
END $$;

-- How many rows, counting repeats, one query gives and the other does not.
CREATE FUNCTION differences(a text, b text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('WITH a AS MATERIALIZED (%s), b AS MATERIALIZED (%s)
                    SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d', a, b)
        INTO result;
    RETURN result;
END $$;

-- What a statement fails with, for errors whose position differs between servers.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN SQLSTATE || ' ' || SQLERRM || coalesce(E'\n  ' || nullif(hint, ''), '');
END $$;

-- The rows of a relation, in order, with times of day in place of times.
CREATE FUNCTION listed(relation text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$SELECT regexp_replace(r::text, '"2025-01-01 (\d\d:\d\d)(?::00)?([^+"]*)(?:\+00)?"', '\1\2', 'g') FROM %s r ORDER BY r$q$, relation);
END $$;
CREATE FUNCTION refreshed(stream regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.refresh(stream);
    RETURN QUERY SELECT listed(stream::text);
END $$;
