# Each row counts once, in whatever order writers commit, and no writer waits.

setup
{
	CREATE TABLE e (ts timestamptz DEFAULT '2025-01-01 10:00Z', v int);
	SELECT windowing.create_stream('s', $$SELECT window_start, sum(v) FROM e, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
	SELECT windowing.refresh('s');
	CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS $$ SELECT windowing.refresh('s'); SELECT sum FROM s $$;
}
teardown { DROP FUNCTION total; DROP TABLE s, e; }

session long
step long_begin { BEGIN; INSERT INTO e (v) SELECT 1 FROM generate_series(1, 1000); }
step long_more { INSERT INTO e (v) VALUES (2000); }
step long_delete { DELETE FROM e WHERE v = 10000; }
step long_commit { COMMIT; }
step long_abort { ROLLBACK; }

session repeatable
step repeatable_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO e (v) VALUES (100); }
step repeatable_commit { INSERT INTO e (v) VALUES (200); COMMIT; }

session serial_a
step a_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM windowing.streams; }
step a_write { INSERT INTO e (v) VALUES (10); }
step a_commit { COMMIT; }

session serial_b
step b_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM windowing.streams; }
step b_write { INSERT INTO e (v) VALUES (20); }
step b_commit { COMMIT; }

session short
step short { INSERT INTO e (v) VALUES (10000); }

session stepper
step total { SELECT total(); }
step hold { BEGIN; SELECT total(); }
step own { INSERT INTO e (v) VALUES (5); }
step release { COMMIT; }
step undo { ROLLBACK; }

session rival
step rival { SELECT total(); }

# A long transaction commits after later ones, or never.
permutation long_begin short total short total long_more long_commit total
permutation long_begin short total long_abort total

# A recompute sees just the changes that were drained.
permutation short total long_begin long_delete short total long_commit total

# Writers at every level go on while a step is held open.
permutation repeatable_begin a_begin b_begin short hold a_write b_write a_commit b_commit repeatable_commit release total

# Steps queue up, and one that is rolled back leaves its rows.
permutation short hold rival short own release
permutation short hold rival undo
