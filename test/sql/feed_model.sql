-- Trials of each kind with each mode of feed, which must rebuild the table.  model_driver.sql explains a trial.
\set ECHO none
\i test/include/setup.sql
\i test/include/model_driver.sql
\pset tuples_only
\pset format unaligned

-- The other settings are random, but no option changes, so that one mode sees each window through its whole life.
SELECT format('SELECT %L, trial(%s, %L)', concat_ws(' ', 'seed', seed, kind, changes), seed, fixed)
FROM kinds,
     unnest('{accumulating,retracting,discarding}'::text[]) WITH ORDINALITY AS modes (changes, place),
     LATERAL (SELECT 100 + 3 * number + place) seeds (seed),
     jsonb_build_object('kind', kind, 'changes', changes, 'combines', true, 'alters', NULL) fixed
WHERE is_allowed('changes', changes, fixed)
ORDER BY seed \gexec
