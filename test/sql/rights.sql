-- Steps run as the owner, and a role learns nothing through a stream.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
CREATE ROLE regress_keeper;
CREATE ROLE regress_analyst;
CREATE ROLE regress_other;
GRANT ALL ON SCHEMA test TO PUBLIC;
SET ROLE regress_keeper;
CREATE TABLE events (ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE private (v int);

-- The stream's query reports the role and the search path that its step runs with.
\set query '$$SELECT window_start, count(*), max(whoami(v)) FROM events, tumble(ts, ''1 hour'') GROUP BY 1$$'
CREATE FUNCTION whoami(int) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_user || ' ' || current_setting('search_path'); END $$;

-- It takes SELECT and TRIGGER on the whole source, and SELECT on what is joined.
GRANT SELECT (ts, v) ON events TO regress_analyst;
SET ROLE regress_analyst;
SELECT windowing.create_stream('hourly', :query);
SET ROLE regress_keeper;
GRANT SELECT ON events TO regress_analyst;
SET ROLE regress_analyst;
SELECT windowing.create_stream('hourly', :query);
SET ROLE regress_keeper;
GRANT TRIGGER ON events TO regress_analyst;
SET ROLE regress_analyst;
SELECT windowing.create_stream('hourly', $$SELECT window_start FROM events JOIN private USING (v), tumble(ts, '1 hour') GROUP BY 1$$);
SELECT windowing.create_stream('hourly', :query, changes => 'accumulating', paused => true);

-- The source's owner needs no rights on the stream, to write or to add a partition.
SET ROLE regress_keeper;
CREATE TABLE events_default PARTITION OF events DEFAULT;
INSERT INTO events VALUES (at('10:00'), 1);
RESET ROLE;
SELECT refreshed('hourly');

-- Others can neither drive it, see it, nor feed it.
SET ROLE regress_other;
SELECT split_part(error_of(command), E'\n', 1) FROM unnest(ARRAY[
    $$SELECT windowing.refresh('hourly')$$, $$SELECT windowing.pause('hourly')$$, $$SELECT windowing.verify('hourly')$$, $$SELECT windowing.alter_stream('hourly')$$,
    $$SELECT windowing.drop_stream('hourly')$$, 'TABLE windowing.queue', 'TABLE windowing.state', 'TABLE windowing.progress', 'TABLE hourly_late',
    $$SELECT * FROM tumble('events', 'ts', '1 hour')$$, 'SELECT windowing.capture()']) command;
SELECT 'streams visible to another role', count(*) FROM windowing.streams;
CREATE TABLE fake (ts timestamptz, v int);
CREATE TRIGGER forged AFTER INSERT ON fake FOR EACH ROW WHEN ('hourly'::regclass IS NOT NULL) EXECUTE FUNCTION windowing.capture();
INSERT INTO fake VALUES (at('10:00'), 1);
RESET ROLE;
SELECT refreshed('hourly');
DROP TABLE fake;

-- Without SELECT, or under row security, it fails and keeps its rows.  Only the owner sees why.
GRANT SELECT ON hourly TO regress_other;
BEGIN;
SELECT windowing.resume('hourly');
REVOKE SELECT ON events FROM regress_analyst;
INSERT INTO events VALUES (at('10:00'), 2);
SELECT 'as a superuser', state, last_error FROM windowing.streams;
SET ROLE regress_other;
SELECT 'as another role', state, last_error FROM windowing.streams;
RESET ROLE;
GRANT SELECT ON events TO regress_analyst;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
SELECT error_of($$SELECT windowing.refresh('hourly')$$);
ALTER TABLE events DISABLE ROW LEVEL SECURITY;
SELECT windowing.pause('hourly');
COMMIT;
SELECT refreshed('hourly');

-- A step is a security-restricted operation, so the owner's code cannot take the caller's rights.
SET ROLE regress_analyst;
CREATE FUNCTION escape() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RESET ROLE; RETURN NEW; END $$;
CREATE TRIGGER escape BEFORE UPDATE ON hourly FOR EACH ROW EXECUTE FUNCTION escape();
RESET ROLE;
INSERT INTO events VALUES (at('10:00'), 3);
SELECT windowing.refresh('hourly');
DROP TRIGGER escape ON hourly;

-- Nor can the owner point the stream at a table that is not theirs.
BEGIN;
CREATE TABLE vault (LIKE hourly_late INCLUDING ALL);
SELECT replace(replace(pg_get_ruledef(oid), 'CREATE', 'CREATE OR REPLACE'), 'hourly_late', 'vault') AS forgery FROM pg_rewrite WHERE ev_class = 'hourly'::regclass \gset
SET ROLE regress_analyst;
:forgery
SELECT windowing.refresh('hourly');
ROLLBACK;

-- A new owner takes the other tables too, and DROP OWNED leaves nothing.
ALTER TABLE hourly OWNER TO regress_keeper;
INSERT INTO events VALUES (at('10:00'), 4);
SELECT refreshed('hourly');
SELECT relname, relowner::regrole FROM pg_class WHERE relname IN ('hourly_late', 'hourly_changes') ORDER BY 1;

-- A function that the plan does without still needs EXECUTE.
BEGIN;
REVOKE EXECUTE ON FUNCTION session(timestamptz, interval), latest(anyelement, anycompatible) FROM PUBLIC;
SET ROLE regress_keeper;
SELECT error_of($$SELECT count(*) FROM events, session(ts, '1 hour') GROUP BY window_start$$), error_of($$SELECT latest(v, ts) FROM events, tumble(ts, '1 hour') GROUP BY window_start$$);
ROLLBACK;
DROP OWNED BY regress_keeper, regress_analyst, regress_other;
DROP ROLE regress_keeper, regress_analyst, regress_other;
SELECT 'bookkeeping relations left', count(*) FROM pg_class WHERE relname LIKE '%\_windowing\_%';

-- REVOKE and GRANT take a function's arguments as release 0.1.0 had them, as its dumps do.
BEGIN;
REVOKE EXECUTE ON FUNCTION windowing.repair(regclass, timestamptz, timestamptz), windowing.drop_stream(text, boolean) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION windowing.drop_stream(text, boolean) TO PUBLIC;
SELECT 'revoked from', proname FROM pg_proc WHERE pronamespace = 'windowing'::regnamespace AND NOT has_function_privilege('public', oid, 'EXECUTE');
ROLLBACK;
