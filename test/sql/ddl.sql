-- DDL on and around streams.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE TABLE raw_events (id int PRIMARY KEY, spare int, k text, ts timestamptz, v int);
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
\set sums '$$SELECT k, window_start, sum(twice(v)) AS total FROM raw_events, tumble(ts, ''1 hour'') GROUP BY 1, 2$$'

-- What is left of streams: rows in the extension's tables, capture triggers, and the stream's own tables.
CREATE VIEW leftovers AS SELECT (SELECT count(*) FROM windowing.progress) + (SELECT count(*) FROM windowing.queue) + (SELECT count(*) FROM windowing.state) AS internal_rows,
    (SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'windowing%') AS triggers, (SELECT count(*) FROM pg_class WHERE relname ~ '^totals(_late|_changes|_windowing_.*)?$') AS tables;
SELECT windowing.create_stream('totals', :sums, close_when => 'total > 1000', changes => 'retracting', paused => true);
INSERT INTO raw_events VALUES (1, 0, 'a', at('10:00'), 1);
SELECT refreshed('totals');

-- Renames, new and dropped columns and rewrites are followed, with rows pending.
INSERT INTO raw_events VALUES (2, 0, 'a', at('10:00'), 2);
CREATE SCHEMA "Else where";
ALTER TABLE raw_events RENAME v TO amount;
ALTER TABLE raw_events DROP spare, ADD added int DEFAULT random(), ALTER id TYPE bigint;
ALTER TABLE raw_events RENAME TO events;
ALTER FUNCTION twice RENAME TO doubled;
ALTER TABLE totals RENAME total TO "Total";
ALTER TABLE totals ADD note text DEFAULT 'new', ADD half bigint GENERATED ALWAYS AS ("Total" / 2) STORED;
UPDATE totals SET note = 'mine';
ALTER TABLE totals_late RENAME TO stragglers;
ALTER TABLE totals SET SCHEMA "Else where";
ALTER TABLE "Else where".totals RENAME TO "x""; DROP TABLE events; --";
VACUUM FULL events, "Else where"."x""; DROP TABLE events; --";
REINDEX TABLE CONCURRENTLY "Else where"."x""; DROP TABLE events; --";
INSERT INTO events VALUES (3, 'b', at('10:00'), 600), (4, 'b', at('10:00'), 1);
SELECT refreshed(stream) FROM windowing.streams;
SELECT 'late row', data FROM stragglers;
SELECT 'name, source, query has the new names', name, source, query ~ 'doubled\((events\.)?amount\)' FROM windowing.streams;
ALTER TABLE "Else where"."x""; DROP TABLE events; --" RENAME TO totals;
ALTER TABLE "Else where".totals SET SCHEMA test;
DROP SCHEMA "Else where";

-- What would break it is refused.
SELECT left(error_of(command), 5), command FROM unnest(ARRAY[
    'DROP TABLE events', 'ALTER TABLE events DROP amount', 'ALTER TABLE events ALTER amount TYPE bigint', 'DROP FUNCTION doubled',
    'ALTER TABLE totals DROP is_final', 'ALTER TABLE totals ALTER k TYPE varchar', 'DROP TABLE stragglers', 'ALTER TABLE totals_changes DROP weight',
    'DROP INDEX totals_window_start_k_idx', 'DROP TRIGGER "windowing_test.totals_rows" ON events',
    'DROP TRIGGER windowing_reset ON totals', 'DROP EXTENSION windowing']) command;

-- A disabled trigger is reported.  Once it is enabled, the open windows catch up.
ALTER TABLE events DISABLE TRIGGER USER;
INSERT INTO events VALUES (5, 'a', at('10:00'), 4);
SELECT 'resume, state and whether the error names the trigger, pause', windowing.resume('totals'), (SELECT state || ' ' || (last_error ~ 'capture trigger .* is disabled') FROM windowing.streams), windowing.pause('totals');
SELECT 'SQLSTATE of a step', left(error_of($$SELECT windowing.refresh('totals')$$), 5);
ALTER TABLE events ENABLE TRIGGER USER;
SELECT refreshed('totals');

-- Capture goes on for a replica's writes, and under a publication of all tables.
ALTER TABLE totals DROP half;
SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
RESET client_min_messages;
SET session_replication_role = replica;
INSERT INTO events VALUES (6, 'a', at('10:00'), 8);
RESET session_replication_role;
SELECT refreshed('totals');
DROP PUBLICATION everything;

-- Users' triggers and constraints on the table apply.  A step that they fail loses nothing.
CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '% % %', TG_WHEN, TG_LEVEL, TG_OP; RETURN NEW; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE ON totals FOR EACH ROW EXECUTE FUNCTION say();
CREATE TRIGGER on_total BEFORE UPDATE OF "Total" ON totals FOR EACH ROW EXECUTE FUNCTION say();
CREATE TRIGGER on_note BEFORE UPDATE OF note ON totals FOR EACH STATEMENT EXECUTE FUNCTION say();
CREATE TRIGGER each_step AFTER INSERT OR UPDATE ON totals FOR EACH STATEMENT EXECUTE FUNCTION say();
ALTER TABLE totals ADD CONSTRAINT no_c CHECK (k <> 'c');
INSERT INTO events VALUES (7, 'c', at('10:00'), 1);
SELECT windowing.refresh('totals');
ALTER TABLE totals DROP CONSTRAINT no_c;
SELECT windowing.refresh('totals');
UPDATE events SET amount = 2 WHERE id = 7;
SELECT windowing.refresh('totals');

-- However it goes, nothing is left behind.
INSERT INTO events VALUES (8, 'c', at('10:00'), 1);
SET client_min_messages = warning;
DROP FUNCTION doubled CASCADE;
SELECT 'internal rows, triggers, tables', * FROM leftovers;
\set counts '$$SELECT window_start, count(*) FROM events, tumble(ts, ''1 hour'') GROUP BY 1$$'
BEGIN;
SELECT windowing.create_stream('totals', :counts);
SELECT windowing.refresh('totals');
INSERT INTO events VALUES (9, 'c', at('10:00'), 1);
DROP TABLE totals;
COMMIT;
SELECT 'internal rows, triggers, tables', * FROM leftovers;
SELECT windowing.create_stream('totals', :counts);
SELECT windowing.refresh('totals');
BEGIN;
SELECT windowing.create_stream(name, format($$SELECT w.window_start FROM %s u, tumble(u.window_start, '1 day') w GROUP BY 1$$, upstream))
FROM (VALUES ('second_level', 'totals'), ('third_level', 'second_level')) v (name, upstream);
SELECT refreshed('third_level');
DROP TABLE events CASCADE;
SELECT 'internal rows, triggers, tables, last of the chain', *, to_regclass('third_level') FROM leftovers;
ROLLBACK;
BEGIN;
DROP EXTENSION windowing CASCADE;
SELECT 'triggers, table, late table, schema', count(*), to_regclass('totals'), to_regclass('totals_late'), to_regnamespace('windowing') FROM pg_trigger WHERE tgname LIKE 'windowing%';

-- Installation refuses a schema that someone else made.
CREATE SCHEMA windowing;
SELECT error_of('CREATE EXTENSION windowing');
ROLLBACK;
DROP TABLE totals;

-- A step that updates one window and then adds another computes a user's generated column for both.
CREATE TABLE visits (page int, ts timestamptz DEFAULT at('10:00'));
INSERT INTO visits VALUES (1);
SELECT windowing.refresh(windowing.create_stream('views', $$SELECT page, window_start, count(*) FROM visits, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true));
ALTER TABLE views ADD note text DEFAULT 'new', ADD shout text GENERATED ALWAYS AS (upper(note)) STORED;
INSERT INTO visits VALUES (1), (2);
SELECT windowing.refresh('views');
SELECT 'page, visits, generated', page, count, shout FROM views ORDER BY page;

-- A step obeys the domain of a user's column that has no default, as an INSERT would.
CREATE DOMAIN required AS int NOT NULL;
ALTER TABLE views ADD reviewer required DEFAULT 1;
ALTER TABLE views ALTER reviewer DROP DEFAULT;
INSERT INTO visits VALUES (3);
SELECT error_of($$SELECT windowing.refresh('views')$$);
DROP TABLE views;

-- A stream of a partitioned table leaves alone a partition's trigger that has the name it would choose.
CREATE TABLE clicks (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE clicks_all PARTITION OF clicks DEFAULT;
BEGIN;
CREATE SCHEMA live;
SELECT windowing.create_stream('live.counts', $$SELECT window_start, count(*) FROM clicks_all, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
ALTER SCHEMA live RENAME TO retired;
CREATE SCHEMA live;
SELECT windowing.create_stream('live.counts', $$SELECT window_start, count(*) FROM clicks, tumble(ts, '1 hour') GROUP BY 1$$, paused => true);
INSERT INTO clicks VALUES (at('10:00'));
SELECT 'old and new stream', refreshed('retired.counts'), refreshed('live.counts');
ROLLBACK;
