\echo Use "CREATE EXTENSION windowing" to load this file. \quit

-- Query functions go in the extension's schema, and all else in "windowing".
-- This fails if another role has made that schema, and so could put things in it.
DO $$
BEGIN
    IF pg_catalog.current_schema() OPERATOR(pg_catalog.=) 'windowing' THEN
        RAISE EXCEPTION 'extension "windowing" cannot be created in schema "windowing"'
            USING ERRCODE = 'duplicate_schema',
                  HINT = 'It makes that schema itself. Drop the schema, and leave SCHEMA out.';
    ELSIF pg_catalog.to_regnamespace('windowing') IS NOT NULL THEN
        RAISE EXCEPTION 'schema "windowing" already exists'
            USING ERRCODE = 'duplicate_schema',
                  HINT = 'The extension makes that schema itself. Rename or drop the existing one.';
    END IF;
END
$$;

CREATE SCHEMA windowing;
GRANT USAGE ON SCHEMA windowing TO PUBLIC;
COMMENT ON SCHEMA windowing IS 'streams: tables that keep a windowed query current';


--
-- The planner's helpers
--

CREATE FUNCTION windowing.support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.support IS 'internal: planner support for the generators';

CREATE FUNCTION windowing.pane_state() RETURNS bytea
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN NULL::bytea;
COMMENT ON FUNCTION windowing.pane_state IS 'internal: stands for a pane''s aggregate states in a plan';

CREATE FUNCTION windowing.shift(timestamptz, bigint) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'windowing_shift' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.shift(timestamptz, bigint) IS 'internal: adds microseconds, giving infinity on overflow';

CREATE FUNCTION windowing.shift(timestamp, bigint) RETURNS timestamp
    AS 'MODULE_PATHNAME', 'windowing_shift' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.shift(timestamp, bigint) IS 'internal: adds microseconds, giving infinity on overflow';


--
-- Aggregates' support functions, and those aggregates that take no time
--

CREATE TYPE window_summary AS (
    window_start timestamptz, window_end timestamptz, count bigint,
    sum float8, avg float8, min float8, max float8, first float8, last float8
);
COMMENT ON TYPE window_summary IS 'one window from tumble_agg, hop_agg or session_agg';

DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT * FROM (VALUES
        ('tumble_agg_add', 'internal, anyelement, float8, interval', 'internal', false),
        ('hop_agg_add', 'internal, anyelement, float8, interval, interval', 'internal', false),
        ('session_agg_add', 'internal, anyelement, float8, interval', 'internal', false),
        ('window_agg_final', 'internal', '@extschema@.window_summary[]', true),
        ('earliest_add', 'internal, anyelement, anycompatible', 'internal', false),
        ('latest_add', 'internal, anyelement, anycompatible', 'internal', false),
        ('earliest_combine', 'internal, internal', 'internal', false),
        ('latest_combine', 'internal, internal', 'internal', false),
        ('extreme_serialize', 'internal', 'bytea', true),
        ('extreme_deserialize', 'bytea, internal', 'internal', true),
        ('extreme_final', 'internal, anyelement, anycompatible', 'anyelement', false),
        ('forecast_add', 'internal, float8, anyelement, interval', 'internal', false),
        ('forecast_combine', 'internal, internal', 'internal', false),
        ('forecast_serialize', 'internal', 'bytea', true),
        ('forecast_deserialize', 'bytea, internal', 'internal', true),
        ('forecast_final', 'internal', 'float8', true)
    ) f (name, arguments, result, is_strict)
    LOOP
        EXECUTE pg_catalog.format($sql$
            CREATE FUNCTION windowing.%1$s(%2$s) RETURNS %3$s
                AS 'MODULE_PATHNAME', 'windowing_%1$s' LANGUAGE c IMMUTABLE %4$s PARALLEL SAFE;
            COMMENT ON FUNCTION windowing.%1$s IS 'internal: aggregate support'$sql$,
            f.name, f.arguments, f.result,
            CASE WHEN f.is_strict THEN 'STRICT' ELSE 'CALLED ON NULL INPUT' END);
    END LOOP;
END
$$;

CREATE AGGREGATE earliest(value anyelement, "by" anycompatible) (
    STYPE = internal, SFUNC = windowing.earliest_add, COMBINEFUNC = windowing.earliest_combine,
    SERIALFUNC = windowing.extreme_serialize, DESERIALFUNC = windowing.extreme_deserialize,
    FINALFUNC = windowing.extreme_final, FINALFUNC_EXTRA, PARALLEL = SAFE
);
COMMENT ON AGGREGATE earliest(anyelement, anycompatible) IS 'the value at the lowest non-null "by"';

CREATE AGGREGATE latest(value anyelement, "by" anycompatible) (
    STYPE = internal, SFUNC = windowing.latest_add, COMBINEFUNC = windowing.latest_combine,
    SERIALFUNC = windowing.extreme_serialize, DESERIALFUNC = windowing.extreme_deserialize,
    FINALFUNC = windowing.extreme_final, FINALFUNC_EXTRA, PARALLEL = SAFE
);
COMMENT ON AGGREGATE latest(anyelement, anycompatible) IS 'the value at the highest non-null "by"';


--
-- All that takes a time, for each type of time.  An implicit cast in place of
-- these overloads would make results depend on the connection's TimeZone.
--

DO $$
DECLARE
    t record;
    g record;
BEGIN
    FOR t IN SELECT * FROM (VALUES
        ('timestamptz', 'timestamptz', 'tstzrange'),
        ('timestamp', 'timestamp', 'tsrange'),
        ('date', 'timestamp', 'tsrange')
    ) t (type, bound, range)
    LOOP
        FOR g IN SELECT * FROM (VALUES
            ('tumble', 'size interval', true, 1, 'the one window of a fixed grid that holds a time'),
            ('hop', 'size interval, slide interval', true, 10, 'every overlapping window that holds a time'),
            ('cumulate', 'size interval, step interval', true, 10, 'every growing window that holds a time'),
            ('session', 'gap interval', false, 1, 'in a grouped query, the run of rows that a time is part of'),
            ('sliding', 'size interval', false, 10, 'in a grouped query, every row-aligned window that holds a time')
        ) g (name, lengths, on_grid, windows, comment)
        LOOP
            EXECUTE pg_catalog.format($sql$
                CREATE FUNCTION %1$s(ts %2$s, %3$s %4$s)
                    RETURNS TABLE (window_start %5$s, window_end %5$s)
                    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
                    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS %6$s SUPPORT windowing.support;
                COMMENT ON FUNCTION %1$s(%2$s, %3$s %7$s) IS %8$L$sql$,
                g.name, t.type, g.lengths,
                CASE WHEN g.on_grid THEN ', timezone text DEFAULT NULL, origin timestamp DEFAULT NULL' END,
                t.bound, g.windows, CASE WHEN g.on_grid THEN ', text, timestamp' END, g.comment);
        END LOOP;

        EXECUTE pg_catalog.format($sql$
            CREATE FUNCTION window_series(from_ts %1$s, to_ts %1$s, size interval, timezone text DEFAULT NULL,
                                          origin timestamp DEFAULT NULL, slide interval DEFAULT NULL)
                RETURNS TABLE (window_start %2$s, window_end %2$s)
                AS 'MODULE_PATHNAME', 'windowing_series' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
            COMMENT ON FUNCTION window_series(%1$s, %1$s, interval, text, timestamp, interval)
                IS 'every window that overlaps a range, for filling gaps';

            CREATE FUNCTION session_of(ts %1$s, gap interval) RETURNS %3$s
                AS 'MODULE_PATHNAME', 'windowing_session_of' LANGUAGE c
                WINDOW IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
            COMMENT ON FUNCTION session_of(%1$s, interval)
                IS 'the session of a row, OVER (PARTITION BY key ORDER BY ts)';

            CREATE AGGREGATE tumble_agg(ts %1$s, value float8, size interval) (
                STYPE = internal, SFUNC = windowing.tumble_agg_add,
                FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE);
            COMMENT ON AGGREGATE tumble_agg(%1$s, float8, interval)
                IS 'tumbling windows over rows in order of time, as an array';

            CREATE AGGREGATE hop_agg(ts %1$s, value float8, size interval, slide interval) (
                STYPE = internal, SFUNC = windowing.hop_agg_add,
                FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE);
            COMMENT ON AGGREGATE hop_agg(%1$s, float8, interval, interval)
                IS 'hopping windows over rows in order of time, as an array';

            CREATE AGGREGATE session_agg(ts %1$s, value float8, gap interval) (
                STYPE = internal, SFUNC = windowing.session_agg_add,
                FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE);
            COMMENT ON AGGREGATE session_agg(%1$s, float8, interval)
                IS 'sessions over rows in order of time, as an array';

            CREATE AGGREGATE forecast(value float8, ts %1$s, ahead interval) (
                STYPE = internal, SFUNC = windowing.forecast_add, COMBINEFUNC = windowing.forecast_combine,
                SERIALFUNC = windowing.forecast_serialize, DESERIALFUNC = windowing.forecast_deserialize,
                FINALFUNC = windowing.forecast_final, PARALLEL = SAFE);
            COMMENT ON AGGREGATE forecast(float8, %1$s, interval)
                IS 'the least-squares line through the rows, read ahead of the latest'$sql$,
            t.type, t.bound, t.range);
    END LOOP;
END
$$;


--
-- The table forms.  An untyped literal prefers text to any other type, so a call
-- with several is ambiguous unless an overload takes text in each such place.
--

DO $$
DECLARE
    f record;
    s record;
BEGIN
    FOR f IN SELECT * FROM (VALUES
        ('tumble', 'size interval', true),
        ('tumble', 'size text', false),
        ('hop', 'size interval, slide interval', true),
        ('hop', 'size interval, slide text', false),
        ('hop', 'size text, slide text', false),
        ('cumulate', 'size interval, step interval', true),
        ('cumulate', 'size interval, step text', false),
        ('cumulate', 'size text, step text', false),
        ('session', 'gap interval', true)
    ) f (name, lengths, has_typed_twin)
    LOOP
        FOR s IN SELECT * FROM (VALUES ('text', 'jsonb', true), ('anyelement', 'anyelement', f.has_typed_twin)) s (source, event, wanted)
                 WHERE wanted
        LOOP
            EXECUTE pg_catalog.format($sql$
                CREATE FUNCTION %1$s(source %2$s, time_column text, %3$s, %4$s)
                    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event %5$s)
                    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
                    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED;
                COMMENT ON FUNCTION %1$s(%2$s, text, %3$s, %6$s) IS 'each row of a table, with its window'$sql$,
                f.name, s.source, f.lengths,
                CASE f.name WHEN 'session' THEN 'partition_by text[] DEFAULT NULL'
                            ELSE 'timezone text DEFAULT NULL, origin timestamp DEFAULT NULL' END,
                s.event, CASE f.name WHEN 'session' THEN 'text[]' ELSE 'text, timestamp' END);
        END LOOP;
    END LOOP;
END
$$;


--
-- Likely slips, caught to show the right form
--

CREATE FUNCTION sliding(ts timestamptz, size interval, slide interval)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_sliding_as_hop' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION sliding(timestamptz, interval, interval) IS 'raises an error that points to hop';

CREATE FUNCTION tumble(ts timestamptz, size interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION tumble(timestamptz, interval, timestamptz) IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION hop(ts timestamptz, size interval, slide interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION hop(timestamptz, interval, interval, timestamptz) IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION cumulate(ts timestamptz, size interval, step interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION cumulate(timestamptz, interval, interval, timestamptz) IS 'raises an error that shows how to pass an origin';
