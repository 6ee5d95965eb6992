# A table that is rewritten looks empty to an older snapshot, so no step may read it with one.

setup
{
	CREATE TABLE e (k int, ts timestamptz DEFAULT '2025-01-01 10:00Z') PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF e DEFAULT;
	CREATE TABLE known AS SELECT generate_series(1, 3) AS k;
	CREATE VIEW behind AS TABLE known;
	INSERT INTO e VALUES (1), (2);
	DO $d$ BEGIN PERFORM windowing.refresh(windowing.create_stream('s',
		$$SELECT window_start, count(*) FROM e JOIN behind USING (k), tumble(ts, '1 hour') GROUP BY 1$$, lookups => ARRAY['behind']::regclass[], paused => true)); END $d$;
}
teardown { DROP TABLE s, e; DROP VIEW behind; DROP TABLE known; }

session other
step insert { INSERT INTO e VALUES (3); }
step delete { DELETE FROM e WHERE k = 1; }
step rewrite { BEGIN; ALTER TABLE part SET UNLOGGED; }
step reload { BEGIN; TRUNCATE known; INSERT INTO known VALUES (1), (2), (3); }
step commit { COMMIT; }

session stepper
step refresh { SELECT windowing.refresh('s'); }
step show { SELECT count FROM s; }

session cleaner
step vacuum { VACUUM FULL s_windowing_progress; }

permutation insert reload refresh commit show
permutation delete rewrite refresh commit refresh show

# A step that reads no partition waits for none.
permutation insert rewrite refresh commit show

# Nor may its row of progress move from under it.
permutation delete rewrite refresh vacuum commit refresh show
