-- Streams with random options, under random changes, against a model of the rules.  model_driver.sql explains a trial.
\set ECHO none
\i test/include/setup.sql
\i test/include/model_driver.sql
\pset tuples_only
\pset format unaligned

-- Each trial is a transaction of its own.
SELECT format('SELECT %L, trial(%s)', 'seed ' || seed, seed) FROM generate_series(1, 91) seed \gexec

-- In these two, a repair changes a final session that the feed has in another mode than today's.
SELECT format('SELECT %L, trial(%s)', 'seed ' || seed, seed) FROM unnest('{2353, 2453}'::int[]) seed \gexec

-- Every kind has met every value of every setting, and every alteration.  If a new value has not, add seeds.
SELECT 'untried',
       coalesce(string_agg(format('%s with %s = %L', kind, setting, value), E'\n' ORDER BY kind, setting, value), 'none')
FROM untried;
