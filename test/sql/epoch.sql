-- Times that are stored as integers, counted from 1970.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;

-- Every generator gives what it does for the same times as timestamptz, on either side of 1970.
CREATE DOMAIN seconds AS integer;
CREATE DOMAIN millis AS bigint;
CREATE TABLE times AS
    SELECT i % 3 AS k, timestamptz 'epoch' + s * interval '1 s' AS ts, s::int2 AS s2, s::int4 AS s4, s::seconds AS sd,
           s * 1000 AS ms, (s * 1000)::millis AS msd, s * 1000000 AS us, s * 1000000000 + 999 AS ns
    FROM generate_series(1::bigint, 600) i, LATERAL (SELECT nullif(i * i * 7 % 20011 - 10000, -9993)) x (s);
CREATE FUNCTION mismatches() RETURNS TABLE (tried bigint, wrong numeric) LANGUAGE sql AS $$
    SELECT count(*), sum(differences(format(query, format(call, 'ts', '')), format(query, format(call, count, format(', unit => %L', unit)))))
    FROM (VALUES ('s2', 's'), ('s4', 's'), ('sd', 's'), ('ms', 'ms'), ('msd', 'ms'), ('ms + 0', 'ms'), ('us', 'us'), ('ns', 'ns')) c (count, unit),
         unnest(ARRAY[$c$tumble(%s, '10 min'%s)$c$, $c$hop(%s, '25 min', '10 min', 'Asia/Kathmandu'%s)$c$,
                      $c$cumulate(%s, '1 h', '20 min', 'Asia/Kolkata', '2000-01-03 00:07'%s)$c$,
                      $c$tumble(%s, '1 h', origin => date '2000-01-03'%s)$c$, $c$tumble(%s, '1 h', origin => '2000-01-03 00:00+05:30'%s)$c$,
                      $c$session(%s, '2 min'%s)$c$, $c$sliding(%s, '2 min'%s)$c$]) call,
         unnest(ARRAY['SELECT k, window_start, window_end, count(*) FROM times, %s GROUP BY 1, 2, 3',
                      $q$SELECT window_start, window_end, count(DISTINCT k) FROM times, %s
                         WHERE window_start >= '1969-12-31 23:00Z' AND window_end <= timestamp '1970-01-01 01:00' GROUP BY 1, 2$q$]) query
$$;
SELECT allow_cache_discards(false) \gset
SELECT 'tried, wrong with panes', * FROM mismatches();
SET windowing.enable_panes = off;
SELECT 'tried, wrong without panes', * FROM mismatches();
RESET windowing.enable_panes;
SELECT allow_cache_discards(true) \gset

-- Nanoseconds round down, to the ends of bigint's range.
SELECT ns, window_start FROM unnest('{-9223372036854775808,-1001,-1000,-1,0,999,9223372036854775807}'::int8[]) ns, tumble(ns, '1 us', unit => 'ns');

-- The unit can come from a column or a parameter.
SELECT w.* FROM (VALUES (1735725600, 's'::varchar), (1735725600000, 'ms')) v (t, u), tumble(t, '1 hour', unit => u) w;
PREPARE bucket(bigint) AS SELECT * FROM tumble($1, '1 hour', unit => $2);
SET plan_cache_mode = force_generic_plan;
EXECUTE bucket(1735725600, 's');
EXECUTE bucket(1735725600, NULL);
RESET plan_cache_mode;

-- A unit that is missing, misplaced or unknown is an error that shows the right form.
SELECT call, error_of('SELECT count(*) FROM times, ' || call || ' GROUP BY window_start') FROM unnest(ARRAY[
    $$tumble(ms, '5 min')$$, $$tumble(ms, '5 min', 'ms')$$, $$tumble(s4, interval '5 min', 'ms')$$,
    $$tumble(ms, '1 day', 'Europe/Paris', origin => '2000-01-03')$$, $$tumble(ms, '1 day', origin => now())$$,
    $$hop(msd, '1 h', '5 min')$$, $$hop(ms, '1 h', '5 min', 'ms')$$, $$cumulate(ms, '1 h', '5 min', 'ms')$$,
    $$session(ms, '5 min')$$, $$session(ms, '5 min', 'ms')$$, $$sliding(s2, '5 min')$$,
    $$tumble(ms, '5 min', unit => 'millis')$$, $$hop('times', 'ms', '1 h', '5 min')$$]) call;
SELECT error_of($$SELECT windowing.create_stream('s', 'SELECT window_start FROM times, tumble(ms, ''5 min'', ''ms'') GROUP BY 1')$$);

-- A time out of range is an error in either plan, and never wraps.
CREATE TABLE extremes (t bigint);
INSERT INTO extremes VALUES (9223372036854775807), (-9223372036854775808), (18446744073710), (-210866803201);
SELECT split_part(error_of(format($$SELECT count(*) FROM extremes, tumble(t, '1 s', unit => 's') WHERE t = %s %s$$, t, rest)), E'\n', 1)
FROM extremes, unnest(ARRAY['', 'GROUP BY window_start']) rest ORDER BY t;

-- A range on a bound becomes a range on the column.  There is a partition for each hour from 09:00.
CREATE FUNCTION ms(time) RETURNS bigint IMMUTABLE RETURN extract(epoch FROM date '2025-01-01' + $1) * 1000;
CREATE TABLE events (k int, t bigint, v int) PARTITION BY RANGE (t);
CREATE TABLE events_09 PARTITION OF events FOR VALUES FROM (ms('09:00')) TO (ms('10:00'));
CREATE TABLE events_10 PARTITION OF events FOR VALUES FROM (ms('10:00')) TO (ms('11:00'));
CREATE TABLE events_11 PARTITION OF events FOR VALUES FROM (ms('11:00')) TO (ms('12:00'));
CREATE INDEX ON events (t);
INSERT INTO events SELECT i % 2, ms('09:00') + i * 1000, i % 10 FROM generate_series(0, 10799) i;
ANALYZE events;
CREATE VIEW minutes AS SELECT window_start, window_end, count(*) FROM events, tumble(t, '1 minute', unit => 'ms') GROUP BY 1, 2;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM minutes WHERE window_start >= at('10:10') AND window_end <= at('10:12');
SELECT * FROM minutes WHERE window_start >= at('10:10') AND window_end <= at('10:12');

-- With a limit that is not a constant, the executor prunes.
CREATE FUNCTION scanned(condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
    windows bigint;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) SELECT * FROM minutes WHERE ' || condition INTO plan;
    EXECUTE 'SELECT count(*) FROM minutes WHERE ' || condition INTO windows;
    RETURN windows || ' windows from ' || jsonb_path_query_array(plan, 'strict $.**."Relation Name"');
END $$;
SET TimeZone = 'Pacific/Honolulu';
SELECT condition, scanned(condition) FROM unnest(ARRAY[
    $$window_start >= now() - (now() - at('11:30'))$$, $$window_start >= now() + interval '100 years'$$, 'window_end < current_date - 100000',
    $$window_start >= date '2025-01-01'$$, $$window_end <= timestamp '2024-12-31 23:30'$$, $$window_start < date '5000000-01-01'$$,
    $$window_end > '-infinity' AND window_start < 'infinity'$$, 'window_start > nullif(now(), now())']) condition;
SET TimeZone = 'UTC';
RESET enable_bitmapscan;

-- None of this needs the right to execute anything in the schema "windowing", but the generator's is checked.
BEGIN;
CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA test TO regress_reader;
GRANT SELECT ON minutes TO regress_reader;
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA windowing FROM PUBLIC;
SET ROLE regress_reader;
SELECT 'windows', count(*) FROM minutes WHERE window_start >= date '2025-01-01';
RESET ROLE;
REVOKE EXECUTE ON FUNCTION tumble(window_epoch, interval, text, timestamp, window_unit) FROM PUBLIC;
SET ROLE regress_reader;
SELECT count(*) FROM minutes;
ROLLBACK;

-- A view reads back as it is printed, as a restore needs.
CREATE VIEW kinds AS
    SELECT a.window_start, b.window_end, count(*)
    FROM times, hop(sd, '1 h', '30 min', origin => '2000-01-03 00:10+05:30', unit => 's') a, session(msd, '2 min', unit => 'ms') b
    GROUP BY 1, 2;
SELECT 'differences', differences('TABLE kinds', rtrim(pg_get_viewdef('kinds'), ';'));

-- Streams of every kind, and a composite one, follow inserts, updates and deletes.
CREATE TABLE queries (name text, query text);
INSERT INTO queries
SELECT split_part(call, '(', 1) || 's', format('SELECT k, window_start, window_end, count(*), max(v) FROM events, %s, unit => ''ms'') GROUP BY 1, 2, 3', call)
FROM unnest(ARRAY[$$tumble(t, '10 min'$$, $$hop(t, '25 min', '10 min'$$, $$cumulate(t, '1 h', '20 min'$$, $$session(t, '2 s'$$, $$sliding(t, '3 s'$$]) call
UNION ALL
SELECT 'ranks', $$SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum(v)) FROM events, tumble(t, '10 min', unit => 'ms') GROUP BY 1, 2$$;
SELECT 'streams created', count(windowing.create_stream(name, query, grace => '1 hour', paused => true)) FROM queries;
SELECT 'streams refreshed', count(windowing.refresh(name::regclass)) FROM queries;
INSERT INTO events VALUES (0, ms('11:30:00.5'), 50), (2, ms('11:59:59.999'), 7);
UPDATE events SET t = t + 1 WHERE t BETWEEN ms('11:20') AND ms('11:20:09');
DELETE FROM events WHERE t BETWEEN ms('11:40') AND ms('11:45');
SELECT 'streams refreshed', count(windowing.refresh(name::regclass)) FROM queries;

-- Each line has a stream, the rows in which it differs from its query, and the rows that verify finds.
SELECT name, differences(format('SELECT to_jsonb(s) - ''is_final'' FROM %s s', name), format('SELECT to_jsonb(q) FROM (%s) q', query)),
       (SELECT count(*) FROM windowing.verify(name::regclass))
FROM queries;

-- A repair reads just its own rows, through the index of just one partition.
CREATE FUNCTION scans_to_repair(stream regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    before jsonb := (SELECT jsonb_object_agg(relname, ARRAY[seq_scan, idx_scan]) FROM pg_stat_xact_user_tables WHERE relname ~ '^events_\d\d$');
BEGIN
    PERFORM windowing.repair(stream, at('10:10'), at('10:15'));
    RETURN QUERY SELECT format('%s: sequential %s, index %s', relname, seq_scan > (before->relname->0)::int, idx_scan > (before->relname->1)::int)
                 FROM pg_stat_xact_user_tables WHERE relname ~ '^events_\d\d$' ORDER BY 1;
END $$;
SET random_page_cost = 1;
SELECT rows_reread AS reread FROM windowing.streams WHERE name = 'tumbles' \gset
SELECT scans_to_repair('tumbles');
SELECT 'rows read again', rows_reread - :reread FROM windowing.streams WHERE name = 'tumbles';
SELECT scans_to_repair('ranks');
RESET random_page_cost;
SELECT 'streams dropped', count(windowing.drop_stream(name)) FROM queries;

-- Dropping a partition purges just its times: a late row repairs the window after them, but not the last one in them.
SELECT windowing.create_stream('counts', $$SELECT window_start, count(*) FROM events, tumble(t, '30 min', unit => 'ms') GROUP BY 1$$,
                               on_late => 'repair', paused => true);
SELECT windowing.refresh('counts');
DROP TABLE events_10;
CREATE TABLE rest PARTITION OF events DEFAULT;
SELECT windowing.refresh('counts');
INSERT INTO events VALUES (0, ms('09:59:59.999'), 1), (0, ms('10:00'), 1), (0, ms('10:59:59.999'), 1), (0, ms('11:00'), 1);
SELECT refreshed('counts');
SELECT event_time, reason FROM counts_late ORDER BY 1;
DROP TABLE counts;

-- A bound in nanoseconds can fall within a microsecond, which the partitions on both sides of it then share.
CREATE TABLE fine (t bigint) PARTITION BY RANGE (t);
CREATE TABLE fine_1 PARTITION OF fine FOR VALUES FROM (MINVALUE) TO (ms('10:00') * 1000000 + 500);
CREATE TABLE fine_2 PARTITION OF fine DEFAULT;
INSERT INTO fine SELECT ms(t) * 1000000 FROM unnest('{10:00,10:00,10:01,11:00}'::time[]) t;
SELECT windowing.create_stream('counts', $$SELECT window_start, count(*) FROM fine, tumble(t, '1 min', unit => 'ns') GROUP BY 1$$,
                               on_late => 'repair', paused => true);
SELECT windowing.refresh('counts');
DROP TABLE fine_1;
INSERT INTO fine VALUES (ms('10:00') * 1000000 + 500), (ms('10:01') * 1000000);
SELECT refreshed('counts');
SELECT event_time, reason FROM counts_late;
DROP TABLE counts;

-- A narrower integer, here under a domain, is read through its index too.
CREATE INDEX ON times (sd);
SELECT windowing.create_stream('counts', $$SELECT window_start, count(*) FROM times, tumble(sd, '1 min', unit => 's') GROUP BY 1$$, paused => true);
SELECT windowing.refresh('counts');
SELECT rows_reread AS reread FROM windowing.streams WHERE name = 'counts' \gset
SELECT windowing.repair('counts', '1969-12-31 23:55Z', '1970-01-01 00:05Z');
SELECT 'rows read again, rows in the range', rows_reread - :reread, (SELECT count(*) FROM times WHERE sd >= -300 AND sd < 300) FROM windowing.streams WHERE name = 'counts';
DROP TABLE counts;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT k FROM times, tumble(sd, '1 min', unit => 's') WHERE window_start = 'epoch' GROUP BY k, window_end;
RESET enable_seqscan;
RESET enable_bitmapscan;

-- In a stream, a time out of range is no time, in the first load as in a step.
INSERT INTO events SELECT 0, t, 0 FROM unnest('{9223372036854775807,-9223372036854775808,NULL}'::int8[]) t;
CREATE TABLE keys AS SELECT 0 AS k;
SELECT windowing.create_stream('counts', $$SELECT window_start, count(*) FROM events, tumble(t, '1 day', unit => 'ms') GROUP BY 1$$, paused => true);
SELECT windowing.create_stream('joined', $$SELECT window_start, count(*) FROM events JOIN keys USING (k), tumble(t, '1 day', unit => 'ms') GROUP BY 1$$, paused => true);
SELECT windowing.refresh('counts'), windowing.refresh('joined');
INSERT INTO events VALUES (0, 18446744073709552, 0);
SELECT refreshed('counts'), refreshed('joined');
SELECT data->'t', reason, count(*) FROM (TABLE counts_late UNION ALL TABLE joined_late) l GROUP BY 1, 2 ORDER BY 1;
SELECT 'differences', count(*) FROM windowing.verify('counts');
DROP TABLE counts, joined;
