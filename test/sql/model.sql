-- Random inserts, updates, deletes and refreshes, against a model of the rules.
\set ECHO none
\i test/include/setup.sql
\i test/include/model.sql
\set ECHO all
SELECT setseed(0.1);
CREATE VIEW kinds AS SELECT unnest('{tumble,hop,cumulate,session,sliding}'::text[]) AS kind;

-- Each trial is a transaction of its own.
SELECT format('SELECT %L AS trial, trial(%L, %s, %L)', concat_ws(' ', kind, grace, combines), kind, grace, combines)
FROM kinds, unnest('{0,7,1000}'::int[]) grace, unnest('{t,f}'::boolean[]) combines ORDER BY kind, grace, combines
\set ECHO none
\pset tuples_only
\pset format unaligned
\gexec

SELECT format('SELECT %L, trial(%L, 5, %L, emit => %L)', concat_ws(' ', kind, emit, combines), kind, combines, emit)
FROM kinds, unnest('{on_time,final}'::text[]) emit, unnest('{t,f}'::boolean[]) combines ORDER BY kind, emit, combines \gexec

SELECT format('SELECT %L, trial(%L, 3, %L, on_late => ''repair'')', concat_ws(' ', kind, 'repair', combines), kind, combines)
FROM kinds, unnest('{t,f}'::boolean[]) combines ORDER BY kind, combines \gexec
