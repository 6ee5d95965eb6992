-- What a stream stores: who can reach it, what its owner can do to it, and formats that are not known.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
\set sums '$$SELECT k, window_start, sum(v) FROM events, tumble(ts, ''1 hour'') GROUP BY 1, 2$$'

-- The source has 60 columns before the ones that the stream reads.
SELECT format('CREATE TABLE events (%s, k text DEFAULT ''a'', ts timestamptz DEFAULT at(''10:00''), v numeric)', string_agg('c' || i || ' int', ', ')) AS wide
FROM generate_series(1, 60) i \gset
:wide;

-- Neither default privileges nor the default access method reach the bookkeeping tables.
CREATE ROLE regress_reader;
CREATE ACCESS METHOD regress_heap TYPE TABLE HANDLER heap_tableam_handler;
BEGIN;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_reader;
SET LOCAL default_table_access_method = regress_heap;
SET LOCAL client_min_messages = warning;
DROP EXTENSION windowing CASCADE;
CREATE EXTENSION windowing SCHEMA public;
SELECT windowing.create_stream('totals', :sums, paused => true);
SELECT c.oid::regclass::text COLLATE "C", amname, has_table_privilege('regress_reader', c.oid, 'SELECT, INSERT, UPDATE, DELETE')
FROM pg_class c JOIN pg_am a ON a.oid = relam
WHERE relkind = 'r' AND (relname LIKE 'totals\_%' OR relnamespace = 'windowing'::regnamespace) ORDER BY 1;
ROLLBACK;
DROP ACCESS METHOD regress_heap;
DROP ROLE regress_reader;

-- The rules that hold a definition do nothing if they are enabled.
SELECT windowing.create_stream('totals', :sums, paused => true);
INSERT INTO events (v) VALUES (1);
SELECT refreshed('totals');
BEGIN;
ALTER TABLE totals ENABLE RULE windowing_stream;
ALTER TABLE totals_windowing_state ENABLE RULE windowing_state;
DELETE FROM totals WHERE false;
DELETE FROM totals_windowing_state WHERE false;
INSERT INTO events (v) VALUES (2);
SELECT refreshed('totals');
ROLLBACK;

-- Each stored form has a number, and one that is not known is refused.  Writes go on.
CREATE FUNCTION after(change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    EXECUTE change;
    INSERT INTO events (v) VALUES (2);
    outcome := error_of($s$SELECT windowing.refresh('totals')$s$);
    RAISE SQLSTATE 'UNDO0' USING MESSAGE = CASE outcome WHEN 'no error' THEN (SELECT string_agg(l, ' ') FROM listed('totals') l) ELSE outcome END;
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN SQLERRM;
END $$;

-- Each call of after() makes a change, takes a step, shows the rows or the error, and undoes it all.
SELECT after(replace(replace(pg_get_ruledef(oid), 'CREATE', 'CREATE OR REPLACE'), '2 AS format', '3 AS format'))
FROM pg_rewrite WHERE ev_class = 'totals'::regclass;
SELECT after('UPDATE totals_windowing_progress SET format = 3');
INSERT INTO events (v) VALUES (4);
SELECT after($$UPDATE totals_windowing_queue SET chunk = '{3,what comes next}'$$);
SELECT after($$UPDATE totals_windowing_state SET state = '{99,what comes next}'$$);

-- Forged bytes are never read, and an altered table is refused.
SELECT after($$UPDATE totals_windowing_state SET state = (left(state::text, 44) || ',"\\x' || repeat('ff', 40) || '"}')::windowing.aggregate_state$$);
SELECT after('ALTER TABLE totals_windowing_queue DROP COLUMN chunk');
SELECT after('ALTER TABLE totals_windowing_state ALTER flags TYPE text');
SELECT after('ALTER TABLE totals_windowing_state ADD id serial');
SELECT after('CREATE UNIQUE INDEX ON totals_windowing_queue (writer)');
SELECT after('UPDATE totals_windowing_state SET flags = -1');
SELECT after('TRUNCATE totals_windowing_state');
SELECT 'refused for its dependents', error_of('DROP TABLE totals_windowing_state') ~ '^2BP01';

-- An event trigger sees drop_stream as it sees DROP TABLE.
CREATE FUNCTION no_drops() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no drops'; END $$;
CREATE EVENT TRIGGER no_drops ON sql_drop EXECUTE FUNCTION no_drops();
SELECT windowing.drop_stream('totals');
DROP EVENT TRIGGER no_drops;
SELECT windowing.drop_stream('totals');

-- A bookkeeping table takes another name if its own is in use.
CREATE TYPE totals_windowing_state AS ENUM ();
SELECT refreshed(windowing.create_stream('totals', :sums, paused => true));
DROP TABLE totals;

-- A stream cannot depend on what will vanish with the session, and the attempt leaves nothing.
CREATE FUNCTION pg_temp.same(numeric) RETURNS numeric IMMUTABLE RETURN $1;
CREATE TYPE pg_temp.mood AS ENUM ('a');
SELECT regexp_replace(error_of(format('SELECT windowing.create_stream(%L, %L)', 'totals', query)), 'pg_temp_\d+', 'pg_temp')
FROM unnest(ARRAY[$$SELECT window_start, sum(pg_temp.same(v)) FROM events, tumble(ts, '1 hour') GROUP BY 1$$,
                  $$SELECT window_start, count('a'::pg_temp.mood) FROM events, tumble(ts, '1 hour') GROUP BY 1$$]) query;
SELECT 'relations left', count(*) FROM pg_class WHERE relnamespace = 'test'::regnamespace AND relname <> 'events';
SELECT 'triggers left', count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass;

-- An index goes where its table is, since no one checks the right to use the caller's default tablespace.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_space LOCATION '';
CREATE TABLE readings (k int, ts timestamptz);
SELECT windowing.create_stream('placed', $$SELECT k, window_start, count(*) FROM readings, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true);
SET default_tablespace = regress_space;
SELECT windowing.alter_stream('placed', clock_by => 'k');
RESET default_tablespace;
SELECT 'relations in the tablespace', count(*) FROM pg_class JOIN pg_tablespace t ON t.oid = reltablespace WHERE spcname = 'regress_space';
DROP TABLE placed;
DROP TABLESPACE regress_space;
