-- More trials of sessions, which merge, split and reopen, and so have the most ways to go wrong.
-- model_driver.sql explains a trial.
\set ECHO none
\i test/include/setup.sql
\i test/include/model_driver.sql
\pset tuples_only
\pset format unaligned

CREATE TABLE themes (theme text, first_seed int, fixed jsonb);
INSERT INTO themes VALUES
    ('always firing', 226, '{"emit": "on_time", "early": "new_rows >= 1", "combines": true, "grace": 7, "on_late": "record"}'),
    ('reopened, and slow to fire', 241, '{"emit": "on_time", "early": "new_rows >= 12", "on_late": "repair", "grace": 0}'),
    ('repaired, hidden', 251, '{"having_clause": "sum(value) < 120", "on_late": "repair", "late_deletes": true, "grace": 3}'),
    ('reopened under a chain', 261, '{"bounds": "both", "chained": true, "on_late": "repair", "grace": 3}');

SELECT format('SELECT %L, trial(%s, %L)', format('seed %s, %s', seed, theme),
              seed, fixed || '{"kind": "session", "alters": null}')
FROM themes, generate_series(first_seed, first_seed + 4) seed ORDER BY seed \gexec

-- In these, a repair changes a session that turned final while the feed was in another mode.
SELECT format('SELECT %L, trial(%s)', 'seed ' || seed, seed) FROM unnest('{1053,2013}'::int[]) seed \gexec
