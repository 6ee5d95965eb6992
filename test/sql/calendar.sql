-- Properties of windows in every zone, around its changes of clocks.
\set ECHO none
\i test/include/setup.sql
SELECT allow_cache_discards(false) \gset
\set ECHO all
SELECT setseed(0.3);
SET jit = off;
CREATE TABLE zones AS SELECT name FROM pg_timezone_names WHERE name !~ '^(posix|right)/' AND name <> 'localtime';

-- AT TIME ZONE reads these names as abbreviations, but a leading colon makes them zones.
UPDATE zones SET name = ':' || name WHERE name IN ('CET', 'EET', 'MET', 'WET');

-- For each zone: its biggest changes, and others at random, found to the second.
CREATE FUNCTION utc_offset(ts timestamptz, zone text) RETURNS interval IMMUTABLE RETURN (ts AT TIME ZONE zone) - (ts AT TIME ZONE 'UTC');
CREATE FUNCTION change_after(low timestamptz, zone text) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    step bigint := 4194304 * 2;
BEGIN
    WHILE step > 1 LOOP
        step := step / 2;
        IF utc_offset(low + step * interval '1 s', zone) = utc_offset(low, zone) THEN
            low := low + step * interval '1 s';
        END IF;
    END LOOP;
    RETURN low + '1 s';
END $$;
CREATE TABLE changes AS
SELECT name AS zone, change_after(ts, name) AS ts FROM (
    SELECT name, ts, row_number() OVER (PARTITION BY name ORDER BY abs(extract(epoch FROM jump)) DESC, random()) AS by_size,
           row_number() OVER (PARTITION BY name ORDER BY random()) AS by_chance
    FROM zones, generate_series(timestamptz '1900-01-01Z', '2040-01-01Z', '8388608 s') ts,
         LATERAL (SELECT utc_offset(ts + '8388608 s', name) - utc_offset(ts, name) AS jump) j
    WHERE jump <> '0') c
WHERE by_size = 1 OR by_chance <= 2
UNION SELECT name, '2025-01-01Z' FROM zones
-- A skipped day, half an hour, and a midnight that is skipped or repeated.
UNION VALUES ('Pacific/Apia', timestamptz '2011-12-30 10:00Z'), ('Australia/Lord_Howe', '2025-04-05 15:00Z'), ('Australia/Lord_Howe', '2025-10-04 15:30Z'),
             ('America/Sao_Paulo', '2017-10-15 03:00Z'), ('America/Havana', '2024-11-03 05:00Z'), ('America/St_Johns', '2006-10-29 02:31Z');
SELECT count(DISTINCT zone) = (SELECT count(*) FROM zones) AS every_zone, count(*) > 1500 AS enough FROM changes;

CREATE TABLE times AS
SELECT zone, ts + unnest(ARRAY['0', '-1 us', (random() - 0.5) * interval '3 hours', (random() - 0.5) * interval '50 hours']) AS ts FROM changes;
CREATE TABLE tumbled AS
SELECT zone, ts, size, origin, w.* FROM times,
     (VALUES (interval '15 min', timestamp '1970-01-01'), ('1 hour', '1970-01-01'), ('7 hours', '2000-01-01 00:20'), ('1 day', '1970-01-01'),
             ('1 day', '2000-01-01 02:30'), ('1 week', '2024-01-01'), ('1 month', '1970-01-01'), ('1 year', '1970-01-01')) s (size, origin),
     tumble(ts, size, zone, origin) w;

-- A window holds its row, and windows tile time.
SELECT count(*) FILTER (WHERE NOT (t.window_start <= ts AND ts < t.window_end)) AS not_holding,
       count(*) FILTER (WHERE (f.*, l.*) IS DISTINCT FROM (t.window_start, t.window_end, t.window_start, t.window_end)) AS not_one_window,
       count(*) FILTER (WHERE n.window_start <> t.window_end OR p.window_end <> t.window_start) AS not_tiling
FROM tumbled t, tumble(t.window_start, size, zone, origin) f, tumble(t.window_end - interval '1 us', size, zone, origin) l,
     tumble(t.window_end, size, zone, origin) n, tumble(t.window_start - interval '1 us', size, zone, origin) p;

-- A start shows a grid time on the zone's clock, or is a jump over one.
SELECT count(*) AS off_grid FROM tumbled
WHERE size < '28 days' AND date_bin(size, window_start AT TIME ZONE zone, origin - 100000 * size) <> window_start AT TIME ZONE zone
  AND date_bin(size, window_start AT TIME ZONE zone, origin - 100000 * size) <= (window_start - interval '1 us') AT TIME ZONE zone
  AND window_start > origin - 100000 * size + '2 days';

-- date_trunc is well defined where the midnights on either side are shown exactly once.
SELECT unit, count(*) > 5000 AS enough, count(*) FILTER (WHERE window_start <> truncated) AS different
FROM tumbled JOIN (VALUES (interval '1 day', 'day'), ('1 month', 'month'), ('1 year', 'year')) u (size, unit) USING (size),
     date_trunc(unit, ts, zone) truncated
WHERE origin = '1970-01-01' AND (truncated AT TIME ZONE zone)::time = '00:00'
  AND NOT EXISTS (SELECT FROM unnest(ARRAY[truncated, ((truncated AT TIME ZONE zone) + size) AT TIME ZONE zone]) midnight,
                  LATERAL (SELECT greatest(utc_offset(midnight - '25 hours'::interval, zone) - utc_offset(midnight + '25 hours'::interval, zone), '0') AS setback) b
                  WHERE utc_offset(midnight - setback - interval '1 us', zone) > utc_offset(midnight + setback, zone))
GROUP BY unit ORDER BY unit;

-- hop with slide = size, cumulate with step = size, and window_series all give tumble's window.
SELECT count(*) FILTER (WHERE ARRAY(SELECT h::text FROM hop(ts, size, size, zone, origin) h) <> own) AS hop,
       count(*) FILTER (WHERE ARRAY(SELECT c::text FROM cumulate(ts, size, size, zone, origin) c) <> own) AS cumulate,
       count(*) FILTER (WHERE ARRAY(SELECT s::text FROM window_series(window_start, window_end, size, zone, origin) s) <> own) AS series
FROM tumbled, LATERAL (SELECT ARRAY[(window_start, window_end)::text] AS own) o;

-- Overlapping windows hold their row, and are those of the series around it that do.
SELECT count(*) AS different FROM times, (VALUES (interval '2 hours', interval '30 min'), ('1 day', '7 hours'), ('1 month', '1 week')) s (size, slide)
WHERE ARRAY(SELECT h::text FROM hop(ts, size, slide, zone) h) <>
      ARRAY(SELECT w::text FROM window_series(ts - 2 * slide, ts + 2 * slide, size, zone, slide => slide) w WHERE window_start <= ts AND ts < window_end)
   OR NOT EXISTS (SELECT FROM hop(ts, size, slide, zone));

-- The pane plan gives what the plain functions do.
CREATE FUNCTION plans_differ(zone text, query text) RETURNS boolean LANGUAGE plpgsql SET windowing.enable_panes = on AS $$
DECLARE
    panes text;
    plain text;
BEGIN
    PERFORM allow_cache_discards(zone = 'Pacific/Apia');
    EXECUTE query INTO panes;
    SET LOCAL windowing.enable_panes = off;
    EXECUTE query INTO plain;
    RETURN panes IS DISTINCT FROM plain OR panes IS NULL;
END $$;
SELECT zone, ts, call FROM changes, unnest(ARRAY[$$hop(t, '90 min', '30 min', %L)$$, $$hop(t, '1 day', '5 hours', %L)$$, $$cumulate(t, '1 day', '3 hours', %L)$$]) call
WHERE CASE WHEN random() < 0.15 OR zone IN ('Pacific/Apia', 'Australia/Lord_Howe', 'America/Havana', 'America/St_Johns') THEN plans_differ(zone, format(
    $$SELECT string_agg(w::text, '' ORDER BY w) FROM (SELECT window_start, window_end, count(*)
      FROM generate_series(%L::timestamptz - '30 hours'::interval, %1$L::timestamptz + '30 hours', '23 min') t, %s GROUP BY 1, 2) w$$, ts, format(call, zone))) END;
