-- Taking over a table with use_existing, and leaving one with keep_table.
\set ECHO none
\i test/include/setup.sql
\pset tuples_only
\pset format unaligned
\set ECHO all

CREATE TABLE events (k int, ts timestamptz, v int);
\set hourly 'SELECT k, window_start, sum(v) AS total FROM events, tumble(ts, \'1 hour\') GROUP BY 1, 2'
CREATE VIEW since AS SELECT name, (since AT TIME ZONE 'UTC')::time FROM windowing.streams;

-- An old rollup, with its columns in another order and one of its own.  The stream starts after its last window.
CREATE TABLE sums (note text DEFAULT 'new', total bigint, window_start timestamptz, k int);
INSERT INTO sums VALUES ('old', 10, at('08:00'), 1), ('old', 20, at('09:00'), 1);
INSERT INTO events VALUES (1, at('09:59'), 1), (1, at('10:10'), 2), (1, at('11:30'), 4);
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, paused => true);
TABLE since;
SELECT refreshed('sums');
SELECT count(*) FROM windowing.verify('sums');

-- Run again with or_replace, that call changes nothing.
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, or_replace => true, paused => true);
TABLE since;
SELECT error_of(format('SELECT windowing.create_stream(''sums'', %L, use_existing => true)', :'hourly'));

-- keep_table leaves a plain table, and nothing else.  That gets past DDL which the stream forbids.
DELETE FROM events WHERE ts < at('11:00');
SELECT windowing.drop_stream('sums', keep_table => true);
SELECT relname FROM pg_class WHERE relnamespace = 'test'::regnamespace AND relkind IN ('r', 'i') ORDER BY 1;
SELECT (SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('sums'::regclass, 'events'::regclass)),
       (SELECT count(*) FROM pg_depend WHERE objid = 'sums'::regclass AND refclassid = 'pg_extension'::regclass);
ALTER TABLE events ALTER v TYPE bigint;
ALTER TABLE sums ALTER total TYPE numeric;
INSERT INTO events VALUES (1, at('11:40'), 8);

-- Now it starts at the first window that was not final, and uses the index that is there.
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, paused => true);
TABLE since;
SELECT refreshed('sums');
SELECT count(*) FROM pg_index WHERE indrelid = 'sums'::regclass;

-- Given "since", it makes all windows from there on again.
SELECT windowing.drop_stream('sums', keep_table => true);
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, since => at('10:00'), paused => true);
SELECT refreshed('sums');
DROP TABLE sums;
TRUNCATE events;

-- If each key had its own clock, there are final windows after the first open one.  They stay, though their rows are gone.
SELECT windowing.create_stream('sums', :'hourly', clock_by => 'k', paused => true);
INSERT INTO events VALUES (1, at('08:00'), 1), (2, at('09:00'), 2), (2, at('12:00'), 4);
SELECT windowing.refresh('sums'), windowing.drop_stream('sums', keep_table => true);
DELETE FROM events WHERE ts = at('09:00');
SELECT windowing.create_stream('sums', :'hourly', clock_by => 'k', use_existing => true, paused => true);
INSERT INTO events VALUES (1, at('08:30'), 8), (2, at('09:30'), 16);
SELECT refreshed('sums');
SELECT data->>'v', reason FROM sums_late;
DROP TABLE sums;
TRUNCATE events;

-- A partitioned table.  One partition has its columns in another order, and the default one has times on both sides.
CREATE TABLE sums (k int, window_start timestamptz, total numeric, is_final boolean) PARTITION BY RANGE (window_start);
CREATE TABLE sums_09 PARTITION OF sums FOR VALUES FROM ('2025-01-01 09:00Z') TO ('2025-01-01 10:00Z');
CREATE TABLE sums_10 (is_final boolean, total numeric, window_start timestamptz, k int);
ALTER TABLE sums ATTACH PARTITION sums_10 FOR VALUES FROM ('2025-01-01 10:00Z') TO ('2025-01-01 12:00Z');
CREATE TABLE firings (what text);
CREATE FUNCTION note_firing() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO test.firings VALUES (concat_ws(' ', TG_TABLE_NAME, TG_LEVEL, TG_OP)); RETURN NULL; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE OF total ON sums FOR EACH ROW EXECUTE FUNCTION note_firing();
CREATE TRIGGER each_statement AFTER INSERT ON sums EXECUTE FUNCTION note_firing();
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, changes => 'retracting', paused => true);
SELECT windowing.create_stream('days', $$ SELECT w.window_start, sum(total) FROM sums, tumble(sums.window_start, '1 day') w GROUP BY 1 $$, paused => true);
SELECT windowing.create_stream('ranks', $$ SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY total) FROM sums $$, paused => true);
INSERT INTO events VALUES (1, at('09:10'), 1), (1, at('10:05'), 2), (2, at('10:05'), 1);
SELECT windowing.refresh('sums');
INSERT INTO events VALUES (1, at('09:20'), 4), (1, at('10:06'), 8);
SELECT refreshed('sums');
SELECT what, count(*) FROM firings GROUP BY 1 ORDER BY 1;

-- A window with no partition stops the stream until there is one.
INSERT INTO events VALUES (1, at('13:00'), 16);
SELECT error_of($$SELECT windowing.refresh('sums')$$);
CREATE TABLE sums_other PARTITION OF sums DEFAULT;
INSERT INTO events VALUES (1, at('07:00'), 32);
SELECT windowing.refresh('sums'), windowing.repair('sums', '-infinity');
SELECT tableoid::regclass, k, window_start::time, total, is_final FROM sums ORDER BY 3, 2;
SELECT count(*), (SELECT sum(weight * total) FROM sums_changes) FROM windowing.verify('sums');
SELECT refreshed('days');
SELECT refreshed('ranks');

-- Dropping an old partition is a purge for the streams below, and erase, retention and TRUNCATE reach all the others.
DROP TABLE sums_09;
SELECT refreshed('days');
SELECT windowing.erase('sums', '{"k": 2}');
DROP TABLE days, ranks;
SELECT windowing.alter_stream('sums', retention => '3 hours');
SELECT refreshed('sums');
TRUNCATE sums;
SELECT refreshed('sums');
DROP TABLE sums;
TRUNCATE events;

-- A session that grows backwards moves to another partition.
CREATE TABLE visits (k int, window_start timestamptz, window_end timestamptz, count bigint) PARTITION BY RANGE (window_start);
CREATE TABLE visits_early PARTITION OF visits FOR VALUES FROM (MINVALUE) TO ('2025-01-01 10:00Z');
CREATE TABLE visits_later PARTITION OF visits FOR VALUES FROM ('2025-01-01 10:00Z') TO (MAXVALUE);
SELECT windowing.create_stream('visits', $$ SELECT k, window_start, window_end, count(*) FROM events, session(ts, '10 min') GROUP BY 1, 2, 3 $$,
                               use_existing => true, paused => true);
INSERT INTO events VALUES (1, at('10:02'), 1);
SELECT refreshed('visits');
INSERT INTO events VALUES (1, at('09:58'), 1), (1, at('11:00'), 1);
SELECT refreshed('visits');
SELECT count(*), (SELECT count(*) FROM windowing.verify('visits', at('10:05'))) FROM visits_early;
DROP TABLE visits;

-- A composite stream's history stays too, through a repair of all time.
CREATE TABLE ranks (k int, window_start timestamptz, rank bigint);
INSERT INTO ranks VALUES (7, at('09:00'), 1);
SELECT windowing.create_stream('ranks', $$
    SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) FROM events, tumble(ts, '1 hour') GROUP BY 1, 2 $$,
    use_existing => true, paused => true);
SELECT windowing.repair('ranks', '-infinity');
SELECT refreshed('ranks');
SELECT windowing.drop_stream('ranks', keep_table => true);
SELECT relname FROM pg_class WHERE relname LIKE 'ranks%' ORDER BY 1;
DROP TABLE ranks;

-- Tables that will not do.
CREATE FUNCTION take_over(definition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE definition;
    result := error_of($q$SELECT windowing.create_stream('sums', 'SELECT k, window_start, sum(v) AS total FROM events, tumble(ts, ''1 hour'') GROUP BY 1, 2',
                                                         use_existing => true)$q$);
    RAISE EXCEPTION '%', result;
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END $$;
SELECT take_over(definition) FROM unnest(ARRAY[
    'SELECT',
    'CREATE TABLE sums (k int, window_start timestamptz)',
    'CREATE TABLE sums (k int, window_start timestamptz, total numeric(8, 2))',
    'CREATE TABLE sums (k int, window_start timestamp, total numeric)',
    'CREATE TABLE sums (k int, window_start timestamptz, total numeric, is_final text)',
    'CREATE UNLOGGED TABLE sums (k int, window_start timestamptz, total numeric)',
    'CREATE VIEW sums AS SELECT 1',
    'CREATE TABLE sums (k int, window_start timestamptz, total numeric) PARTITION BY HASH (k)',
    $$CREATE TABLE sums (k int, window_start timestamptz, total numeric) PARTITION BY RANGE (window_start);
      CREATE TABLE sums_all PARTITION OF sums DEFAULT PARTITION BY HASH (k)$$,
    $$CREATE TABLE sums AS SELECT 1 AS k, timestamptz '2025-01-01' AS window_start, 1.0 AS total FROM generate_series(1, 2)$$]) definition;

-- It takes the table's owner to give it away, and the stream's to take it back.
CREATE TABLE sums (k int, window_start timestamptz, total numeric);
CREATE ROLE regress_windowing_other;
GRANT ALL ON SCHEMA test TO regress_windowing_other;
GRANT ALL ON sums, events TO regress_windowing_other;
SET ROLE regress_windowing_other;
SELECT take_over('SELECT');
RESET ROLE;
SELECT windowing.create_stream('sums', :'hourly', use_existing => true, paused => true);
SET ROLE regress_windowing_other;
SELECT error_of($$SELECT windowing.drop_stream('sums', keep_table => true)$$);
RESET ROLE;
DROP OWNED BY regress_windowing_other;
DROP ROLE regress_windowing_other;

-- There and back again loses nothing, even where the table does not show all the open windows, or where those start.
SET client_min_messages = warning;
CREATE TABLE visits (k int, ts timestamptz);
CREATE FUNCTION round_trip(query text, options text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    different bigint;
BEGIN
    TRUNCATE visits;
    INSERT INTO visits SELECT 1, at('09:00') + n * interval '4 min' FROM generate_series(0, 30) n;
    INSERT INTO visits VALUES (2, at('09:30')), (2, at('09:33')), (2, at('09:36')), (2, at('10:55')), (3, at('08:00'));
    EXECUTE format('SELECT windowing.refresh(windowing.create_stream(''trip'', $1, paused => true %s))', options) USING query;
    PERFORM windowing.drop_stream('trip', keep_table => true);
    EXECUTE format('SELECT windowing.create_stream(''trip'', $1, paused => true, use_existing => true %s)', options) USING query;
    INSERT INTO visits VALUES (1, at('11:01'));
    PERFORM windowing.advance('trip', '2025-03-01');
    different = differences('SELECT bound, n FROM trip', format('SELECT bound, n FROM (%s) q', query));
    DROP TABLE trip;
    RETURN different;
END $$;
SELECT generator, bound, options, round_trip(format(outer_query, format('SELECT k, %s AS bound, count(*) AS n FROM visits, %s GROUP BY 1, 2', bound, generator)), options)
FROM (VALUES ($$session(ts, '5 min')$$, 'window_start', $$, clock_by => 'k'$$, '%s'),
             ($$session(ts, '5 min')$$, 'window_start', $$, emit => 'final'$$, '%s'),
             ($$session(ts, '5 min')$$, 'window_end', '', '%s'),
             ($$tumble(ts, '1 hour')$$, 'window_start', $$, clock_by => 'k', emit => 'final'$$, '%s'),
             ($$cumulate(ts, '4 hours', '5 min')$$, 'window_end', '', '%s'),
             ($$tumble(ts, '1 month')$$, 'window_end', '', 'SELECT *, rank() OVER (PARTITION BY bound ORDER BY n) FROM (%s) counts')
     ) cases (generator, bound, options, outer_query);

-- History that "since" no longer covers counts as purged, so a late row does not replace it.
TRUNCATE visits;
CREATE TABLE imported AS SELECT at('08:00') AS window_start, 900::bigint AS count;
\set counts 'SELECT window_start, count(*) FROM visits, tumble(ts, \'1 hour\') GROUP BY 1'
SELECT windowing.create_stream('imported', :'counts', use_existing => true, on_late => 'repair', paused => true);
SELECT windowing.create_stream('imported', :'counts', or_replace => true, on_late => 'repair', paused => true);
INSERT INTO visits VALUES (1, at('08:10'));
SELECT refreshed('imported');
SELECT reason FROM imported_late;

-- A policy must not hide history from the one who takes a table over.
CREATE ROLE regress_windowing_other;
GRANT ALL ON SCHEMA test TO regress_windowing_other;
GRANT ALL ON visits TO regress_windowing_other;
SET ROLE regress_windowing_other;
CREATE TABLE guarded AS SELECT at('08:00') AS window_start, 900::bigint AS count;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT error_of(format('SELECT windowing.create_stream(''guarded'', %L, use_existing => true)', :'counts'));
RESET ROLE;
DROP OWNED BY regress_windowing_other;
DROP ROLE regress_windowing_other;
