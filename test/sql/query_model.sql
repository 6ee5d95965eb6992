-- Queries composed at random are kept as streams, and compared with the query after each step.
\set ECHO none
\i test/include/setup.sql
\i test/include/query_model.sql
\pset tuples_only
\pset format unaligned
SET jit = off;
SELECT allow_cache_discards(false) \gset
SELECT format('SELECT %s, run_trial(%1$s)', seed) FROM generate_series(1, 60) seed \gexec
