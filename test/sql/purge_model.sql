-- Trials in which partitions are dropped, truncated, detached and attached, for each kind with each aggregate.
-- model_driver.sql explains a trial.
\set ECHO none
\i test/include/setup.sql
\i test/include/model_driver.sql
\pset tuples_only
\pset format unaligned

SELECT format('SELECT %L, trial(%s, %L)', format('seed %s, %s, %s', seed, kind, name), seed,
              jsonb_build_object('kind', kind, 'aggregate', name, 'combines', combines, 'purges', true))
FROM kinds, aggregates, LATERAL (SELECT 300 + 20 * kinds.number + aggregates.number) seeds (seed)
ORDER BY seed \gexec

SELECT 'untried', coalesce(string_agg(format('%s with %s', kind, move), E'\n' ORDER BY kind, move), 'none')
FROM kinds, unnest('{drop, truncate, detach, return, fill a hole, replace, delete}'::text[]) move
WHERE (kind, 'purge', move) NOT IN (TABLE tried);
