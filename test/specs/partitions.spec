# Partitions that come or go while a step is running must not make it lose rows, or count any twice.

setup
{
	CREATE TABLE e (k int, ts timestamptz, v int) PARTITION BY LIST (k);
	CREATE TABLE middle PARTITION OF e FOR VALUES IN (1) PARTITION BY RANGE (v);
	CREATE TABLE low PARTITION OF middle FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF middle FOR VALUES FROM (10) TO (100);
	CREATE TABLE staging (LIKE e) PARTITION BY LIST (k);
	CREATE TABLE staged PARTITION OF staging DEFAULT;
	INSERT INTO e VALUES (1, '2025-01-01Z', 1), (1, '2025-01-01Z', 20), (1, '2025-01-01Z', 30), (1, '2025-01-02Z', 40);
	INSERT INTO staged VALUES (2, '2025-01-01Z', 5);
	DO $d$ BEGIN PERFORM windowing.refresh(windowing.create_stream('s',
		$$SELECT window_start, sum(v), max(v) FROM e, tumble(ts, '1 day') GROUP BY 1$$, grace => '1 year', paused => true)); END $d$;

	CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$;
	CREATE TRIGGER hold BEFORE INSERT ON s FOR EACH ROW EXECUTE FUNCTION hold();
}
teardown { DROP TABLE s, e, staging; DROP FUNCTION hold; }

# The step writes a new window, where it can be held, and then recomputes the one whose maximum has gone.
session holder
setup { INSERT INTO e VALUES (1, '2024-12-31Z', 50); DELETE FROM e WHERE v = 30; }
step hold { BEGIN; SELECT pg_advisory_xact_lock(1); }
step release { COMMIT; }

session stepper
step refresh { SELECT windowing.refresh('s'); }
step dump { SELECT partitions::text IS NOT NULL AS dumped FROM s_windowing_progress; }
step show { SELECT sum, max FROM s ORDER BY window_start; }
step reset { SELECT windowing.reset('s'); }
step rename { ALTER TABLE s RENAME TO t; }
step names { SELECT DISTINCT tgname FROM pg_trigger WHERE tgname LIKE 'windowing%rows'; ALTER TABLE t RENAME TO s; }

session other
step drop { DROP TABLE low; }
step lock { BEGIN; LOCK low; }
step add { BEGIN; CREATE TABLE added PARTITION OF e DEFAULT; }
step unlock { COMMIT; }
step move { ALTER TABLE staging DETACH PARTITION staged; ALTER TABLE e ATTACH PARTITION staged FOR VALUES IN (2); }

permutation hold refresh drop release show
permutation hold refresh move release refresh show

# A dump looks at each partition, but waits for none.
permutation lock dump unlock

# A partition that is added while the stream is renamed has a trigger of the new name.
permutation add rename unlock names

# A reset looks into a partition that was added while it waited.
permutation add reset unlock refresh show
