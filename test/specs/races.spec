# Stream DDL against writers, steps and other DDL.

setup
{
	CREATE TABLE e (ts timestamptz DEFAULT '2025-01-01 10:00Z', v int);
	CREATE FUNCTION create_s() RETURNS regclass LANGUAGE sql AS $f$
		SELECT windowing.create_stream('s', $$SELECT window_start, sum(v) FROM e, tumble(ts, '1 hour') GROUP BY 1$$, paused => true) $f$;
}
teardown { DROP FUNCTION create_s; SET client_min_messages = warning; DROP FUNCTION IF EXISTS keep CASCADE; DROP TABLE IF EXISTS s; DROP TABLE e; }

session writer
step write_begin { BEGIN; INSERT INTO e (v) VALUES (1); }
step write_refresh { SELECT windowing.refresh('s'); }
step write_commit { COMMIT; }

session old_writer
step old_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class WHERE false; }
step old_write { INSERT INTO e (v) VALUES (10); COMMIT; }

session owner
step create { SELECT create_s(); }
step resume { SELECT windowing.resume('s'); }
step drop { SELECT windowing.drop_stream('s'); }
step alter_stream { SELECT windowing.alter_stream('s', grace => '1 day'); }
step alter_table { ALTER TABLE e ADD more int DEFAULT random(); }
step truncate { BEGIN; TRUNCATE e; INSERT INTO e (v) VALUES (100); }
step add_note { ALTER TABLE s ADD note text; }
step add_trigger {
	CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER keep BEFORE UPDATE ON s FOR EACH ROW EXECUTE FUNCTION keep();
}
step lock_queue { BEGIN; LOCK s_windowing_queue; }
step lock_index { BEGIN; ALTER INDEX s_windowing_queue_pkey SET TABLESPACE pg_default; }
step repair { SELECT windowing.repair('s', '-infinity'); }
step set_note { BEGIN; UPDATE s SET note = 'mine'; }
step set_sum { BEGIN; UPDATE s SET sum = sum; }
step delete_row { BEGIN; DELETE FROM s; }
step commit { COMMIT; }

session stepper
step hold { BEGIN; SELECT windowing.refresh('s'); }
step hold_and_alter { SELECT windowing.alter_stream('s', min_interval => '1 s'); }
step release { COMMIT; }
step refresh { SELECT windowing.refresh('s'); }
step show { SELECT sum FROM s; }
step show_note { SELECT sum, note FROM s; }
step leftovers { SELECT (SELECT count(*) FROM windowing.queue) + (SELECT count(*) FROM pg_class WHERE relname LIKE 's\_windowing\_%') AS leftovers; }

# Creation waits for a writer, whose row the load finds.  A snapshot from before it is still captured.
permutation write_begin old_begin create write_commit refresh old_write refresh show

# DDL waits for a step.
permutation create write_begin write_commit hold drop release leftovers
permutation create hold alter_table release write_begin write_commit refresh show
permutation create hold alter_stream write_begin write_commit release refresh show

# A writer that goes on to refresh does not deadlock with a drop that is waiting for it.
permutation create write_begin drop write_refresh write_commit leftovers

# A step that has waited for TRUNCATE sees what followed it.
permutation create write_begin write_commit truncate refresh commit show

# A step waits for someone who is changing its row, and builds on what they leave.
permutation create add_note write_begin write_commit refresh write_begin write_commit set_note refresh commit show_note
permutation create add_note write_begin write_commit refresh write_begin write_commit delete_row refresh commit show_note
permutation create add_trigger write_begin write_commit refresh write_begin write_commit set_sum refresh commit show

# A repair that is waiting for a stream holds nothing that the stream's holder may want.
permutation create write_begin write_commit hold repair hold_and_alter release show

# A writer does not wait for someone who has locked the stream's queue, and its row is not lost.
permutation create refresh lock_queue write_begin write_commit commit refresh show
permutation create refresh lock_index write_begin write_commit commit refresh show

# With the worker stepping too, between any two of these.
permutation create resume write_begin write_commit hold old_begin old_write release refresh show write_begin write_commit alter_table refresh show drop leftovers
