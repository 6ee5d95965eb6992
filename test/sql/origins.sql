-- An origin with an offset is an instant, and one without is a wall time.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = warning;
CREATE TABLE e AS SELECT timestamptz '2025-01-01 12:00Z' AS ts, timestamp '2025-01-01 12:00' AS local, date '2025-01-01' AS day;

-- The first window of a call, in UTC.  It must be the same in every TimeZone.
CREATE FUNCTION first_start(call text) RETURNS text LANGUAGE plpgsql SET TimeZone = 'UTC' AS $$
DECLARE
    zone text;
    start text;
    starts text[];
BEGIN
    FOREACH zone IN ARRAY '{UTC,Asia/Tokyo,America/Denver}'::text[] LOOP
        PERFORM set_config('TimeZone', zone, true);
        EXECUTE format($q$SELECT (timestamp 'epoch' + extract(epoch FROM min(window_start)) * interval '1 s') || ' ' || pg_typeof(min(window_start))
                          FROM e, %s$q$, call) INTO start;
        starts := starts || start;
    END LOOP;
    RETURN (SELECT string_agg(DISTINCT s, ' or ') FROM unnest(starts) s);
END $$;

-- Each way to write an instant gives what date_bin does.
SELECT date_bin('1 day', ts, '2001-01-01 00:00+05:30') FROM e;
SELECT origin, first_start(format($$tumble(ts, '1 day', origin => %s)$$, origin)) FROM unnest(ARRAY[
    $$'2001-01-01 00:00+05:30'$$, $$'2000-12-31T18:30:00Z'$$, $$'2001-01-01 Asia/Kolkata'$$, $$'2000-12-31 10:30 PST'$$, $$'2001-01-01 03:30 Japan'$$,
    $$timestamptz '2001-01-01 00:00+05:30'$$, $$(SELECT ts + '6.5 h' FROM e)$$]) origin;

-- With no offset, it is a wall time in the zone.
SELECT origin, first_start(format($$tumble(ts, '1 day', 'Asia/Kolkata', %s)$$, origin)) FROM unnest(ARRAY[
    $$'2001-01-01'$$, $$'2001-01-01T00:00:00'$$, $$'epoch'$$, $$timestamp '2001-01-01'$$, $$date '2001-01-01'$$, 'NULL', 'NULL::timestamptz']) origin;

-- Every form takes an instant, with a zone or without.  A timestamp or a date reads it in UTC, and keeps its type.
SELECT first_start(format(call, origin)) AS start, count(*), string_agg(DISTINCT split_part(call, '(', 1), ', ')
FROM (SELECT format(call, time, rest) FROM unnest(ARRAY[
          $$tumble(%s, '1 day', %s)$$, $$hop(%s, '1 day', '1 day', %s)$$, $$cumulate(%s, '1 day', '1 hour', %s)$$,
          $$window_series(%1$s, %1$s + interval '1 day', '1 day', %2$s)$$, $$window_series(%1$s, '2025-01-02', '1 day', %2$s, slide => '1 day')$$]) call,
          (VALUES ('ts', 'origin => %s'), ('ts', $$'Asia/Dubai', %s$$), ('ts', $$origin => %s, timezone => 'Asia/Dubai'$$),
                  ('local', 'origin => %s'), ('local', 'NULL, %s'), ('day', 'origin => %s')) v (time, rest)
      UNION ALL
      SELECT format(call, source, rest) FROM unnest(ARRAY[
          $$tumble(%s, '1 day', %s)$$, $$tumble(%s, interval '1 day', %s)$$, $$hop(%s, '1 day', '1 day', %s)$$,
          $$hop(%s, interval '1 day', '1 day', %s)$$, $$cumulate(%s, '1 day', interval '1 hour', %s)$$]) call,
          unnest(ARRAY[$$'e', 'ts'$$, $$NULL::e, 'ts'$$]) source, unnest(ARRAY['origin => %s', $$'Asia/Dubai', %s$$]) rest) c (call),
     unnest(ARRAY[$$'2001-01-01 00:00+05:30'$$, $$timestamptz '2001-01-01 00:00+05:30'$$]) origin
GROUP BY 1 ORDER BY 1;

-- The instant starts a window, and the others keep its time on the zone's clock.  The zone can vary by row.
SELECT zone, w.* FROM unnest('{Europe/Paris,Asia/Kolkata}'::text[]) zone, unnest('{2024-07-01 12:00Z,2025-01-01 12:00Z}'::timestamptz[]) ts,
     tumble(ts, '1 day', zone, '2024-07-01 04:00Z') w;

-- An untyped parameter can be any of these, and can be used again as a timestamp.
PREPARE daily AS SELECT window_start, local > $1 FROM e, tumble(ts, '1 day', 'Asia/Tokyo', $1) GROUP BY 1, 2;
SET plan_cache_mode = force_generic_plan;
EXECUTE daily('2001-01-01 00:00+05:30');
EXECUTE daily(timestamptz '2001-01-01 00:00+05:30');
EXECUTE daily('2001-01-01 01:00');
EXECUTE daily(timestamp '2001-01-01 01:00');
EXECUTE daily(date '2001-01-01');
EXECUTE daily(NULL);
RESET plan_cache_mode;

-- An origin prints the same under any settings, and so survives a dump.
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Tokyo';
SELECT origin, origin::text::window_origin::text = origin::text, windowing.window_origin_send(origin)
FROM unnest('{02/01/2001 00:00+05:30, 02/01/2001 00:00:00.5, 0044-03-15 12:00Z BC, infinity}'::window_origin[]) origin;
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'UTC';

-- What is no origin.
SELECT split_part(error_of('SELECT * FROM e, ' || call), E'\n', 1) FROM unnest(ARRAY[
    $$tumble(ts, '1 day', origin => 'soon')$$, $$tumble(ts, '1 day', 'Asia/Tokyo', timestamptz 'infinity')$$,
    $$tumble(ts, '1 day', 'Asia/Tokyo', '294276-12-31 23:00Z')$$, $$tumble(local, '1 day', 'Asia/Tokyo', '2001-01-01 00:00Z')$$,
    $$tumble(ts, '1 day', ts)$$, $$tumble(ts, '1 day', local)$$, $$tumble(local, '1 day', ts)$$, $$tumble(ts, '1 day', '2001-01-01 00:00Z')$$]) call;

-- Streams: on a generator, on a table form, and with a zone for each row.
ALTER TABLE e ADD zone text DEFAULT 'Asia/Dubai';
SELECT windowing.create_stream(name, format('SELECT window_start, count(*) FROM %s GROUP BY 1', source), paused => true) FROM (VALUES
    ('generator', $$e, hop(ts, '1 day', '1 day', 'Asia/Dubai', '2001-01-01 00:00+05:30')$$),
    ('form', $$tumble('e', 'ts', '1 day', origin => timestamptz '2001-01-01 00:00+05:30')$$),
    ('zoned', $$e, tumble(ts, '1 day', zone, '2001-01-01 00:00+05:30')$$)) s (name, source);
SELECT refreshed('generator'), refreshed('form'), refreshed('zoned');
DROP TABLE generator, form, zoned;

-- A call that works with only the overloads of release 0.1.0 gives the same with the rest.  Each
-- argument is untyped or typed, and passed by position or by name.
CREATE TABLE parameters (function text, names text[], types text[], given text[]);
INSERT INTO parameters VALUES
    ('tumble', '{ts,size,timezone,origin}', '{timestamptz,interval,text,timestamp}', '{2025-01-01,2 days,Asia/Tokyo,2000-01-03}'),
    ('hop', '{ts,size,slide,timezone,origin}', '{date,interval,interval,text,date}', '{2025-01-01,2 days,1 day,NULL,2000-01-03}'),
    ('tumble', '{source,time_column,size,timezone,origin}', '{text,text,interval,text,timestamp}', '{e,ts,2 days,Asia/Tokyo,2000-01-03}'),
    ('cumulate', '{source,time_column,size,step,timezone,origin}', '{text,text,interval,interval,text,date}', '{e,ts,2 days,1 day,UTC,2000-01-03}'),
    ('session', '{source,time_column,gap,partition_by}', '{text,text,interval,text[]}', '{e,ts,1 day,"{day}"}'),
    ('window_series', '{from_ts,to_ts,size,timezone,origin,slide}', '{timestamptz,timestamptz,interval,text,timestamp,interval}',
     '{2025-01-01,2025-01-02,2 days,Asia/Tokyo,2000-01-03,1 day}');
CREATE TABLE calls AS
    SELECT DISTINCT format('%s(%s)', function, string_agg(
               CASE WHEN i > positional THEN names[i] || ' => ' ELSE '' END || quote_nullable(given[i]) ||
               CASE WHEN typed & (1 << (i - 1)) > 0 THEN '::' || types[i] ELSE '' END, ', ' ORDER BY i)) AS call
    FROM parameters, generate_series(0, (1 << cardinality(names)) - 1) typed, generate_series(0, cardinality(names)) positional,
         generate_series(2, cardinality(names)) count, generate_series(1, count) i
    GROUP BY function, names, typed, positional, count;
CREATE FUNCTION result_of(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT array_agg(w)::text FROM %s w', call) INTO result;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;
SELECT allow_cache_discards(false) \gset
BEGIN;
CREATE TABLE results AS SELECT call, result_of(call) AS result FROM calls;
DO $$
DECLARE
    function regprocedure;
BEGIN
    FOR function IN SELECT oid FROM pg_proc WHERE prosrc ~ '^windowing.*shorthand$' LOOP
        EXECUTE format('ALTER FUNCTION %s SET SCHEMA windowing', function);
    END LOOP;
END $$;
SELECT count(*) AS worked, count(*) FILTER (WHERE result IS DISTINCT FROM old) AS changed FROM results, result_of(call) old WHERE old IS NOT NULL;
ROLLBACK;
