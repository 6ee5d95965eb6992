-- The same random changes, with HAVING and conditions: the feed alone must rebuild the table.
\set ECHO none
\i test/include/setup.sql
\i test/include/model.sql
SELECT setseed(0.2) \gset
\pset tuples_only
\pset format unaligned

SELECT format('SELECT %L, trial(%L, 6, %L, %L, %L, %L, %s, %L, 20)', concat_ws(' ', kind, changes, emit, early, on_late, combines),
              kind, combines, emit, changes, early, having_rows, on_late)
FROM unnest('{tumble,hop,cumulate,session,sliding}'::text[]) kind,
     unnest('{accumulating,retracting,discarding}'::text[]) changes,
     (VALUES (1, 'continuous', NULL, 1, 'record', true), (2, 'on_time', 'new_rows >= 2', 0, 'record', true),
             (3, 'on_time', 'total > 60', 1, 'record', false), (4, 'final', NULL, 0, 'record', true),
             (5, 'on_time', NULL, 1, 'repair', true)) v (number, emit, early, having_rows, on_late, combines)
WHERE changes <> 'discarding' OR (combines AND kind NOT IN ('session', 'sliding'))
ORDER BY kind, changes, number \gexec
