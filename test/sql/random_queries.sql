-- Random windowed queries, against the same windows made with plain SQL.
\set ECHO none
\i test/include/setup.sql
SELECT setseed(0.5), allow_cache_discards(false) \gset
SET jit = off;
\i test/include/random_query.sql

CREATE FUNCTION random_trial(number int) RETURNS text LANGUAGE plpgsql SET work_mem = '4MB' SET parallel_setup_cost = 1000 SET parallel_tuple_cost = 0.1
    SET min_parallel_table_scan_size = 0 SET join_collapse_limit = 8 AS $$
DECLARE
    ours text;
    by_hand text;
    plan text;
BEGIN
    SELECT * INTO ours, by_hand FROM random_query();
    IF random() < 0.4 THEN
        SET LOCAL work_mem = '64kB';
    END IF;
    IF random() < 0.3 THEN
        SET LOCAL parallel_setup_cost = 0;
        SET LOCAL parallel_tuple_cost = 0;
    END IF;
    IF random() < 0.3 THEN
        SET LOCAL join_collapse_limit = 1;
    END IF;

    PERFORM allow_cache_discards(number % 25 = 0);
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || ours INTO plan;
    IF number % 25 = 0 THEN
        EXECUTE ours;
    END IF;
    PERFORM allow_cache_discards(false);
    IF plan ~ 'Function Scan' THEN
        RETURN 'a slow plan: ' || ours;
    END IF;
    IF differences(ours, by_hand) > 0 THEN
        RETURN 'different: ' || ours;
    END IF;
    RETURN 'same ' || CASE WHEN plan ~ '"Regroup"' THEN 'regrouped' WHEN plan ~ '"Window Join"' THEN 'with a join'
                           WHEN plan ~ '"Panes"' THEN 'with panes' ELSE 'with raw rows' END
        || CASE WHEN plan ~ '"Panes"' AND ours ~ 'DISTINCT|WITHIN' THEN ', with bags' WHEN plan ~ 'Gather' THEN ', in parallel' ELSE '' END;
END $$;

CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA test TO regress_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA test TO regress_reader;
SET ROLE regress_reader;
SELECT outcome, count(*) > 1 AS often FROM (SELECT random_trial(i) AS outcome FROM generate_series(1, 450) i) t GROUP BY 1 ORDER BY 1;
RESET ROLE;
DROP OWNED BY regress_reader;
DROP ROLE regress_reader;
