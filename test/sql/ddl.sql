-- DDL on and around streams.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE e (id int PRIMARY KEY, spare int, k text, ts timestamptz, v int);
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
\set sums '$$SELECT k, window_start, sum(twice(v)) AS total FROM e, tumble(ts, ''1 hour'') GROUP BY 1, 2$$'
CREATE VIEW leftovers AS SELECT (SELECT count(*) FROM windowing.progress) + (SELECT count(*) FROM windowing.queue) + (SELECT count(*) FROM windowing.state) AS internal_rows,
    (SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'windowing%') AS triggers, (SELECT count(*) FROM pg_class WHERE relname ~ '^s(_late|_changes|_windowing_.*)?$') AS tables;
SELECT windowing.create_stream('s', :sums, close_when => 'total > 1000', changes => 'retracting', paused => true);
INSERT INTO e VALUES (1, 0, 'a', at('10:00'), 1);
SELECT refreshed('s');

-- Renames, new and dropped columns and rewrites are followed, with rows pending.
INSERT INTO e VALUES (2, 0, 'a', at('10:00'), 2);
CREATE SCHEMA "Else where";
ALTER TABLE e RENAME v TO amount;
ALTER TABLE e DROP spare, ADD added int DEFAULT random(), ALTER id TYPE bigint;
ALTER TABLE e RENAME TO events;
ALTER FUNCTION twice RENAME TO doubled;
ALTER TABLE s RENAME total TO "Total";
ALTER TABLE s ADD note text DEFAULT 'new', ADD half bigint GENERATED ALWAYS AS ("Total" / 2) STORED;
UPDATE s SET note = 'mine';
ALTER TABLE s_late RENAME TO stragglers;
ALTER TABLE s SET SCHEMA "Else where";
ALTER TABLE "Else where".s RENAME TO "x""; DROP TABLE events; --";
VACUUM FULL events, "Else where"."x""; DROP TABLE events; --";
REINDEX TABLE CONCURRENTLY "Else where"."x""; DROP TABLE events; --";
INSERT INTO events VALUES (3, 'b', at('10:00'), 600), (4, 'b', at('10:00'), 1);
SELECT refreshed(stream) FROM windowing.streams;
SELECT data FROM stragglers;
SELECT name, source, query ~ 'doubled\((events\.)?amount\)' FROM windowing.streams;
ALTER TABLE "Else where"."x""; DROP TABLE events; --" RENAME TO s;
ALTER TABLE "Else where".s SET SCHEMA test;
DROP SCHEMA "Else where";

-- What would break it is refused.
SELECT left(error_of(command), 5), command FROM unnest(ARRAY[
    'DROP TABLE events', 'ALTER TABLE events DROP amount', 'ALTER TABLE events ALTER amount TYPE bigint', 'DROP FUNCTION doubled',
    'ALTER TABLE s DROP is_final', 'ALTER TABLE s ALTER k TYPE varchar', 'DROP TABLE stragglers', 'ALTER TABLE s_changes DROP weight',
    'DROP INDEX s_window_start_k_idx', 'DROP TRIGGER "windowing_test.s_rows" ON events',
    'DROP TRIGGER windowing_reset ON s', 'DROP EXTENSION windowing']) command;

-- A disabled trigger is reported.  Once it is enabled, the open windows catch up.
ALTER TABLE events DISABLE TRIGGER USER;
INSERT INTO events VALUES (5, 'a', at('10:00'), 4);
SELECT windowing.resume('s'), (SELECT state || ' ' || (last_error ~ 'capture trigger .* is disabled') FROM windowing.streams), windowing.pause('s');
SELECT left(error_of($$SELECT windowing.refresh('s')$$), 5);
ALTER TABLE events ENABLE TRIGGER USER;
SELECT refreshed('s');

-- Capture goes on for a replica's writes, and under a publication of all tables.
ALTER TABLE s DROP half;
SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
RESET client_min_messages;
SET session_replication_role = replica;
INSERT INTO events VALUES (6, 'a', at('10:00'), 8);
RESET session_replication_role;
SELECT refreshed('s');
DROP PUBLICATION everything;

-- Users' triggers and constraints on the table apply.  A step that they fail loses nothing.
CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '% % %', TG_WHEN, TG_LEVEL, TG_OP; RETURN NEW; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE ON s FOR EACH ROW EXECUTE FUNCTION say();
CREATE TRIGGER on_total BEFORE UPDATE OF "Total" ON s FOR EACH ROW EXECUTE FUNCTION say();
CREATE TRIGGER on_note BEFORE UPDATE OF note ON s FOR EACH STATEMENT EXECUTE FUNCTION say();
CREATE TRIGGER each_step AFTER INSERT OR UPDATE ON s FOR EACH STATEMENT EXECUTE FUNCTION say();
ALTER TABLE s ADD CONSTRAINT no_c CHECK (k <> 'c');
INSERT INTO events VALUES (7, 'c', at('10:00'), 1);
SELECT windowing.refresh('s');
ALTER TABLE s DROP CONSTRAINT no_c;
SELECT windowing.refresh('s');
UPDATE events SET amount = 2 WHERE id = 7;
SELECT windowing.refresh('s');

-- However it goes, nothing is left behind.
INSERT INTO events VALUES (8, 'c', at('10:00'), 1);
SET client_min_messages = warning;
DROP FUNCTION doubled CASCADE;
TABLE leftovers;
\set counts '$$SELECT window_start, count(*) FROM events, tumble(ts, ''1 hour'') GROUP BY 1$$'
BEGIN;
SELECT windowing.create_stream('s', :counts);
SELECT windowing.refresh('s');
INSERT INTO events VALUES (9, 'c', at('10:00'), 1);
DROP TABLE s;
COMMIT;
TABLE leftovers;
SELECT windowing.create_stream('s', :counts);
SELECT windowing.refresh('s');
BEGIN;
SELECT windowing.create_stream(name, format($$SELECT w.window_start FROM %s u, tumble(u.window_start, '1 day') w GROUP BY 1$$, upstream))
FROM (VALUES ('s2', 's'), ('s3', 's2')) v (name, upstream);
SELECT refreshed('s3');
DROP TABLE events CASCADE;
SELECT *, to_regclass('s3') FROM leftovers;
ROLLBACK;
BEGIN;
DROP EXTENSION windowing CASCADE;
SELECT count(*), to_regclass('s'), to_regclass('s_late'), to_regnamespace('windowing') FROM pg_trigger WHERE tgname LIKE 'windowing%';

-- Installation refuses a schema that someone else made.
CREATE SCHEMA windowing;
SELECT error_of('CREATE EXTENSION windowing');
ROLLBACK;
DROP TABLE s;
