# Someone updates an indexed column of their own in a stream's table, and commits
# after a step has taken its snapshot and before it looks for the row.

setup
{
	CREATE TABLE e (ts timestamptz);
	CREATE FUNCTION once_unlocked(ts timestamptz) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 1; END';
	CREATE PROCEDURE create_s(generator text) LANGUAGE plpgsql AS $f$
	BEGIN
		PERFORM windowing.create_stream('s', format(
			$$SELECT window_start, window_end, sum(public.once_unlocked(ts)) FROM e, %s(ts, '1 hour') GROUP BY 1, 2$$, generator), paused => true);
		ALTER TABLE s ADD note int DEFAULT 0;
		CREATE INDEX ON s (note);
		INSERT INTO e VALUES ('2025-01-01 10:00Z');
		PERFORM windowing.refresh('s');
		INSERT INTO e VALUES ('2025-01-01 10:01Z');
	END $f$;
}
teardown { DROP TABLE s, e; DROP ROUTINE create_s, once_unlocked; }

session user
step tumble { CALL create_s('tumble'); }
step sessions { CALL create_s('session'); }
step lock { BEGIN; SELECT FROM pg_advisory_xact_lock(1); }
step update { UPDATE s SET note = note + 1; UPDATE s SET note = note + 1; COMMIT; }

session stepper
step refresh { SELECT windowing.refresh('s'); }
step show { SELECT (window_end - window_start)::time AS length, sum, note FROM s; }

permutation tumble lock refresh update show
permutation sessions lock refresh update show
