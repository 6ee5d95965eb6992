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

CREATE FUNCTION windowing.expand(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_expand' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.expand(internal) IS 'internal: planner support for the table forms and window_series';

CREATE FUNCTION windowing.pane_state() RETURNS bytea
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN NULL::bytea;
COMMENT ON FUNCTION windowing.pane_state IS 'internal: stands for a pane''s aggregate states in a plan';

-- Only a session that still has release 0.1.0's library loaded plans with these two.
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

CREATE FUNCTION windowing.tumble_agg_add(internal, anyelement, float8, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_tumble_agg_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.tumble_agg_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.hop_agg_add(internal, anyelement, float8, interval, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_hop_agg_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.hop_agg_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.session_agg_add(internal, anyelement, float8, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.session_agg_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.window_agg_final(internal) RETURNS @extschema@.window_summary[]
    AS 'MODULE_PATHNAME', 'windowing_window_agg_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_agg_final IS 'internal: aggregate support';

CREATE FUNCTION windowing.earliest_add(internal, anyelement, anycompatible) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_earliest_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.earliest_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.latest_add(internal, anyelement, anycompatible) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_latest_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.latest_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.earliest_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_earliest_combine' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.earliest_combine IS 'internal: aggregate support';

CREATE FUNCTION windowing.latest_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_latest_combine' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.latest_combine IS 'internal: aggregate support';

CREATE FUNCTION windowing.extreme_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_extreme_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.extreme_serialize IS 'internal: aggregate support';

CREATE FUNCTION windowing.extreme_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_extreme_deserialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.extreme_deserialize IS 'internal: aggregate support';

CREATE FUNCTION windowing.extreme_final(internal, anyelement, anycompatible) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'windowing_extreme_final' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.extreme_final IS 'internal: aggregate support';

CREATE FUNCTION windowing.forecast_add(internal, float8, anyelement, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_forecast_add' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.forecast_add IS 'internal: aggregate support';

CREATE FUNCTION windowing.forecast_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_forecast_combine' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.forecast_combine IS 'internal: aggregate support';

CREATE FUNCTION windowing.forecast_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_forecast_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.forecast_serialize IS 'internal: aggregate support';

CREATE FUNCTION windowing.forecast_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_forecast_deserialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.forecast_deserialize IS 'internal: aggregate support';

CREATE FUNCTION windowing.forecast_final(internal) RETURNS float8
    AS 'MODULE_PATHNAME', 'windowing_forecast_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.forecast_final IS 'internal: aggregate support';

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

CREATE FUNCTION tumble(ts timestamptz, size interval, timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamptz, interval, text, timestamp)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts timestamp, size interval, timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamp, interval, text, timestamp)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts date, size interval, timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(date, interval, text, timestamp)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION hop(ts timestamptz, size interval, slide interval,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamptz, interval, interval, text, timestamp)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts timestamp, size interval, slide interval,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamp, interval, interval, text, timestamp)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts date, size interval, slide interval,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(date, interval, interval, text, timestamp)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION cumulate(ts timestamptz, size interval, step interval,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamptz, interval, interval, text, timestamp)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts timestamp, size interval, step interval,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamp, interval, interval, text, timestamp)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts date, size interval, step interval,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(date, interval, interval, text, timestamp)
    IS 'every growing window that holds a time';

CREATE FUNCTION session(ts timestamptz, gap interval)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION session(timestamptz, interval)
    IS 'in a grouped query, the run of rows that a time is part of';

CREATE FUNCTION session(ts timestamp, gap interval)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION session(timestamp, interval)
    IS 'in a grouped query, the run of rows that a time is part of';

CREATE FUNCTION session(ts date, gap interval)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION session(date, interval)
    IS 'in a grouped query, the run of rows that a time is part of';

CREATE FUNCTION sliding(ts timestamptz, size interval)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION sliding(timestamptz, interval)
    IS 'in a grouped query, every row-aligned window that holds a time';

CREATE FUNCTION sliding(ts timestamp, size interval)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION sliding(timestamp, interval)
    IS 'in a grouped query, every row-aligned window that holds a time';

CREATE FUNCTION sliding(ts date, size interval)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_generator' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION sliding(date, interval)
    IS 'in a grouped query, every row-aligned window that holds a time';

CREATE FUNCTION window_series(from_ts timestamptz, to_ts timestamptz, size interval, timezone text DEFAULT NULL,
                              origin timestamp DEFAULT NULL, slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_series' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_series(timestamptz, timestamptz, interval, text, timestamp, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamp, to_ts timestamp, size interval, timezone text DEFAULT NULL,
                              origin timestamp DEFAULT NULL, slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_series' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_series(timestamp, timestamp, interval, text, timestamp, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts date, to_ts date, size interval, timezone text DEFAULT NULL,
                              origin timestamp DEFAULT NULL, slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_series' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_series(date, date, interval, text, timestamp, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION session_of(ts timestamptz, gap interval) RETURNS tstzrange
    AS 'MODULE_PATHNAME', 'windowing_session_of' LANGUAGE c WINDOW IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION session_of(timestamptz, interval) IS 'the session of a row, OVER (PARTITION BY key ORDER BY ts)';

CREATE FUNCTION session_of(ts timestamp, gap interval) RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of' LANGUAGE c WINDOW IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION session_of(timestamp, interval) IS 'the session of a row, OVER (PARTITION BY key ORDER BY ts)';

CREATE FUNCTION session_of(ts date, gap interval) RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of' LANGUAGE c WINDOW IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION session_of(date, interval) IS 'the session of a row, OVER (PARTITION BY key ORDER BY ts)';

CREATE AGGREGATE tumble_agg(ts timestamptz, value float8, size interval) (
    STYPE = internal, SFUNC = windowing.tumble_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tumble_agg(timestamptz, float8, interval)
    IS 'tumbling windows over rows in order of time, as an array';

CREATE AGGREGATE tumble_agg(ts timestamp, value float8, size interval) (
    STYPE = internal, SFUNC = windowing.tumble_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tumble_agg(timestamp, float8, interval)
    IS 'tumbling windows over rows in order of time, as an array';

CREATE AGGREGATE tumble_agg(ts date, value float8, size interval) (
    STYPE = internal, SFUNC = windowing.tumble_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tumble_agg(date, float8, interval)
    IS 'tumbling windows over rows in order of time, as an array';

CREATE AGGREGATE hop_agg(ts timestamptz, value float8, size interval, slide interval) (
    STYPE = internal, SFUNC = windowing.hop_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE hop_agg(timestamptz, float8, interval, interval)
    IS 'hopping windows over rows in order of time, as an array';

CREATE AGGREGATE hop_agg(ts timestamp, value float8, size interval, slide interval) (
    STYPE = internal, SFUNC = windowing.hop_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE hop_agg(timestamp, float8, interval, interval)
    IS 'hopping windows over rows in order of time, as an array';

CREATE AGGREGATE hop_agg(ts date, value float8, size interval, slide interval) (
    STYPE = internal, SFUNC = windowing.hop_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE hop_agg(date, float8, interval, interval)
    IS 'hopping windows over rows in order of time, as an array';

CREATE AGGREGATE session_agg(ts timestamptz, value float8, gap interval) (
    STYPE = internal, SFUNC = windowing.session_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE session_agg(timestamptz, float8, interval)
    IS 'sessions over rows in order of time, as an array';

CREATE AGGREGATE session_agg(ts timestamp, value float8, gap interval) (
    STYPE = internal, SFUNC = windowing.session_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE session_agg(timestamp, float8, interval)
    IS 'sessions over rows in order of time, as an array';

CREATE AGGREGATE session_agg(ts date, value float8, gap interval) (
    STYPE = internal, SFUNC = windowing.session_agg_add, FINALFUNC = windowing.window_agg_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE session_agg(date, float8, interval)
    IS 'sessions over rows in order of time, as an array';

CREATE AGGREGATE forecast(value float8, ts timestamptz, ahead interval) (
    STYPE = internal, SFUNC = windowing.forecast_add, COMBINEFUNC = windowing.forecast_combine,
    SERIALFUNC = windowing.forecast_serialize, DESERIALFUNC = windowing.forecast_deserialize,
    FINALFUNC = windowing.forecast_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE forecast(float8, timestamptz, interval)
    IS 'the least-squares line through the rows, read ahead of the latest';

CREATE AGGREGATE forecast(value float8, ts timestamp, ahead interval) (
    STYPE = internal, SFUNC = windowing.forecast_add, COMBINEFUNC = windowing.forecast_combine,
    SERIALFUNC = windowing.forecast_serialize, DESERIALFUNC = windowing.forecast_deserialize,
    FINALFUNC = windowing.forecast_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE forecast(float8, timestamp, interval)
    IS 'the least-squares line through the rows, read ahead of the latest';

CREATE AGGREGATE forecast(value float8, ts date, ahead interval) (
    STYPE = internal, SFUNC = windowing.forecast_add, COMBINEFUNC = windowing.forecast_combine,
    SERIALFUNC = windowing.forecast_serialize, DESERIALFUNC = windowing.forecast_deserialize,
    FINALFUNC = windowing.forecast_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE forecast(float8, date, interval)
    IS 'the least-squares line through the rows, read ahead of the latest';


--
-- The table forms.  An untyped literal prefers text to any other type, so a call
-- with several is ambiguous unless an overload takes text in each such place.
--

CREATE FUNCTION tumble(source text, time_column text, size interval,
                       timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source anyelement, time_column text, size interval,
                       timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(anyelement, text, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source text, time_column text, size text,
                       timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, text, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide interval,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source anyelement, time_column text, size interval, slide interval,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(anyelement, text, interval, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide text,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, text, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size text, slide text,
                    timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, text, text, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step interval,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source anyelement, time_column text, size interval, step interval,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(anyelement, text, interval, interval, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step text,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, text, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size text, step text,
                         timezone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, text, text, text, timestamp)
    IS 'each row of a table, with its window';

CREATE FUNCTION session(source text, time_column text, gap interval,
                        partition_by text[] DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION session(text, text, interval, text[])
    IS 'each row of a table, with its window';

CREATE FUNCTION session(source anyelement, time_column text, gap interval,
                        partition_by text[] DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION session(anyelement, text, interval, text[])
    IS 'each row of a table, with its window';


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


--
-- The types of an integer time and of an origin.  They steer the choice of an overload.  For each
-- untyped argument, the parser looks at that position in every overload with room for the call.  It
-- takes a string type if there is one, and otherwise gives up unless all are of one category, whose
-- preferred type it takes.  So a new overload must keep to the category that each position has.
--

-- As a bigint, the time would make tumble('2025-01-01', interval '1 day') ambiguous.
CREATE TYPE window_epoch;

CREATE FUNCTION windowing.window_epoch_in(cstring) RETURNS window_epoch
    AS 'int8in' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_epoch_in(cstring) IS 'internal: input';

CREATE FUNCTION windowing.window_epoch_out(window_epoch) RETURNS cstring
    AS 'int8out' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_epoch_out(window_epoch) IS 'internal: output';

CREATE FUNCTION windowing.window_epoch_recv(internal) RETURNS window_epoch
    AS 'int8recv' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_epoch_recv(internal) IS 'internal: binary input';

CREATE FUNCTION windowing.window_epoch_send(window_epoch) RETURNS bytea
    AS 'int8send' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_epoch_send(window_epoch) IS 'internal: binary output';

CREATE TYPE window_epoch (
    INPUT = windowing.window_epoch_in, OUTPUT = windowing.window_epoch_out,
    RECEIVE = windowing.window_epoch_recv, SEND = windowing.window_epoch_send,
    LIKE = bigint, CATEGORY = 'D'
);
COMMENT ON TYPE window_epoch IS 'an integer that a generator is given as its time';

CREATE CAST (bigint AS window_epoch) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (bigint AS window_epoch) IS 'lets an integer be a time';

-- With int8() itself, these casts would need the one above, which pg_upgrade may restore after them.
CREATE FUNCTION window_epoch(integer) RETURNS window_epoch
    AS 'int48' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_epoch(integer) IS 'internal: cast';

CREATE CAST (integer AS window_epoch) WITH FUNCTION window_epoch(integer) AS IMPLICIT;
COMMENT ON CAST (integer AS window_epoch) IS 'lets an integer be a time';

CREATE FUNCTION window_epoch(smallint) RETURNS window_epoch
    AS 'int28' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_epoch(smallint) IS 'internal: cast';

CREATE CAST (smallint AS window_epoch) WITH FUNCTION window_epoch(smallint) AS IMPLICIT;
COMMENT ON CAST (smallint AS window_epoch) IS 'lets an integer be a time';

-- The unit of tumble(), hop() and cumulate() is where their table forms have an origin.
CREATE TYPE window_unit;

CREATE FUNCTION windowing.window_unit_in(cstring) RETURNS window_unit
    AS 'textin' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_unit_in(cstring) IS 'internal: input';

CREATE FUNCTION windowing.window_unit_out(window_unit) RETURNS cstring
    AS 'textout' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_unit_out(window_unit) IS 'internal: output';

CREATE FUNCTION windowing.window_unit_recv(internal) RETURNS window_unit
    AS 'textrecv' LANGUAGE internal STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_unit_recv(internal) IS 'internal: binary input';

CREATE FUNCTION windowing.window_unit_send(window_unit) RETURNS bytea
    AS 'textsend' LANGUAGE internal STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_unit_send(window_unit) IS 'internal: binary output';

CREATE TYPE window_unit (
    INPUT = windowing.window_unit_in, OUTPUT = windowing.window_unit_out,
    RECEIVE = windowing.window_unit_recv, SEND = windowing.window_unit_send,
    LIKE = text, CATEGORY = 'D'
);
COMMENT ON TYPE window_unit IS 'the unit of an integer time, for tumble, hop or cumulate: s, ms, us or ns';

CREATE CAST (text AS window_unit) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (text AS window_unit) IS 'lets a string be a unit';

CREATE CAST (varchar AS window_unit) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (varchar AS window_unit) IS 'lets a string be a unit';

-- That of session() is where its table form has an interval.
CREATE TYPE window_gap_unit;

CREATE FUNCTION windowing.window_gap_unit_in(cstring) RETURNS window_gap_unit
    AS 'textin' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_gap_unit_in(cstring) IS 'internal: input';

CREATE FUNCTION windowing.window_gap_unit_out(window_gap_unit) RETURNS cstring
    AS 'textout' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_gap_unit_out(window_gap_unit) IS 'internal: output';

CREATE FUNCTION windowing.window_gap_unit_recv(internal) RETURNS window_gap_unit
    AS 'textrecv' LANGUAGE internal STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_gap_unit_recv(internal) IS 'internal: binary input';

CREATE FUNCTION windowing.window_gap_unit_send(window_gap_unit) RETURNS bytea
    AS 'textsend' LANGUAGE internal STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_gap_unit_send(window_gap_unit) IS 'internal: binary output';

CREATE TYPE window_gap_unit (
    INPUT = windowing.window_gap_unit_in, OUTPUT = windowing.window_gap_unit_out,
    RECEIVE = windowing.window_gap_unit_recv, SEND = windowing.window_gap_unit_send,
    LIKE = text, CATEGORY = 'T'
);
COMMENT ON TYPE window_gap_unit IS 'the unit of an integer time, for session or sliding: s, ms, us or ns';

CREATE CAST (text AS window_gap_unit) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (text AS window_gap_unit) IS 'lets a string be a unit';

CREATE CAST (varchar AS window_gap_unit) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (varchar AS window_gap_unit) IS 'lets a string be a unit';

-- This is preferred, so an untyped origin takes it in place of timestamp, and keeps any offset.
CREATE TYPE window_origin;

CREATE FUNCTION windowing.window_origin_in(cstring) RETURNS window_origin
    AS 'MODULE_PATHNAME', 'windowing_origin_in' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_origin_in(cstring) IS 'internal: input';

CREATE FUNCTION windowing.window_origin_out(window_origin) RETURNS cstring
    AS 'MODULE_PATHNAME', 'windowing_origin_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_origin_out(window_origin) IS 'internal: output';

CREATE FUNCTION windowing.window_origin_recv(internal) RETURNS window_origin
    AS 'MODULE_PATHNAME', 'windowing_origin_recv' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_origin_recv(internal) IS 'internal: binary input';

CREATE FUNCTION windowing.window_origin_send(window_origin) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_origin_send' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.window_origin_send(window_origin) IS 'internal: binary output';

CREATE TYPE window_origin (
    INPUT = windowing.window_origin_in, OUTPUT = windowing.window_origin_out,
    RECEIVE = windowing.window_origin_recv, SEND = windowing.window_origin_send,
    INTERNALLENGTH = 16, ALIGNMENT = double, CATEGORY = 'D', PREFERRED = true
);
COMMENT ON TYPE window_origin IS 'an origin: an instant if it has an offset, and otherwise a wall time';

CREATE FUNCTION window_origin(timestamptz) RETURNS window_origin
    AS 'MODULE_PATHNAME', 'windowing_origin_from_timestamptz' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_origin(timestamptz) IS 'internal: cast';

CREATE FUNCTION window_origin(timestamp) RETURNS window_origin
    AS 'MODULE_PATHNAME', 'windowing_origin_from_timestamp' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_origin(timestamp) IS 'internal: cast';

CREATE FUNCTION window_origin(date) RETURNS window_origin
    AS 'MODULE_PATHNAME', 'windowing_origin_from_date' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_origin(date) IS 'internal: cast';

CREATE FUNCTION window_wall_time(origin window_origin) RETURNS timestamp
    AS 'MODULE_PATHNAME', 'windowing_wall_time' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_wall_time(window_origin) IS 'internal: cast';

CREATE CAST (timestamptz AS window_origin) WITH FUNCTION window_origin(timestamptz) AS IMPLICIT;
COMMENT ON CAST (timestamptz AS window_origin) IS 'an instant';

-- These let an untyped parameter that is an origin be given, and used again, as a timestamp.
CREATE CAST (timestamp AS window_origin) WITH FUNCTION window_origin(timestamp) AS ASSIGNMENT;
COMMENT ON CAST (timestamp AS window_origin) IS 'a wall time';

CREATE CAST (date AS window_origin) WITH FUNCTION window_origin(date) AS ASSIGNMENT;
COMMENT ON CAST (date AS window_origin) IS 'a wall time';

CREATE CAST (window_origin AS timestamp) WITH FUNCTION window_wall_time(window_origin) AS IMPLICIT;
COMMENT ON CAST (window_origin AS timestamp) IS 'reads an instant in UTC';


--
-- Shorthands: overloads that the planner turns into a call to another.  What it adds to that call
-- is not in the schema "windowing", where a user may have no right to execute functions.
--

CREATE FUNCTION window_time(count bigint, unit text) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'windowing_time' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_time(bigint, text) IS 'internal: the time for a count since 1970';

CREATE FUNCTION window_time_clamped(count bigint, unit text) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'windowing_time_clamped' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_time_clamped(bigint, text)
    IS 'internal: the time for a count since 1970, or an infinity if that is out of range';

CREATE FUNCTION window_epoch_limit(ts anyelement, shift bigint, unit text, upper boolean) RETURNS bigint
    AS 'MODULE_PATHNAME', 'windowing_epoch_limit' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION window_epoch_limit(anyelement, bigint, text, boolean)
    IS 'internal: the first count from a time on, or the last up to it';

CREATE FUNCTION window_wall_time(origin window_origin, timezone text) RETURNS timestamp
    AS 'MODULE_PATHNAME', 'windowing_wall_time' LANGUAGE c IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION window_wall_time(window_origin, text) IS 'internal: an origin on a zone''s clock';


--
-- Shorthands for an origin that may be an instant.  It has no default, or a call with no origin
-- would be ambiguous.  So neither has a timezone before it, and each overload comes with and without.
--

CREATE FUNCTION tumble(ts timestamptz, size interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamptz, interval, text, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts timestamptz, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamptz, interval, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts timestamp, size interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamp, interval, text, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts timestamp, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(timestamp, interval, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts date, size interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(date, interval, text, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION tumble(ts date, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(date, interval, window_origin)
    IS 'the one window of a fixed grid that holds a time';

CREATE FUNCTION hop(ts timestamptz, size interval, slide interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamptz, interval, interval, text, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts timestamptz, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamptz, interval, interval, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts timestamp, size interval, slide interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamp, interval, interval, text, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts timestamp, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(timestamp, interval, interval, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts date, size interval, slide interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(date, interval, interval, text, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION hop(ts date, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(date, interval, interval, window_origin)
    IS 'every overlapping window that holds a time';

CREATE FUNCTION cumulate(ts timestamptz, size interval, step interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamptz, interval, interval, text, window_origin)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts timestamptz, size interval, step interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamptz, interval, interval, window_origin)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts timestamp, size interval, step interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamp, interval, interval, text, window_origin)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts timestamp, size interval, step interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(timestamp, interval, interval, window_origin)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts date, size interval, step interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(date, interval, interval, text, window_origin)
    IS 'every growing window that holds a time';

CREATE FUNCTION cumulate(ts date, size interval, step interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(date, interval, interval, window_origin)
    IS 'every growing window that holds a time';

-- With no timezone, a slide after the origin would be where the others have their origin.
CREATE FUNCTION window_series(from_ts timestamptz, to_ts timestamptz, size interval, timezone text,
                              origin window_origin, slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamptz, timestamptz, interval, text, window_origin, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamptz, to_ts timestamptz, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamptz, timestamptz, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamptz, to_ts timestamptz, size interval, slide interval,
                              origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamptz, timestamptz, interval, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamp, to_ts timestamp, size interval, timezone text, origin window_origin,
                              slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamp, timestamp, interval, text, window_origin, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamp, to_ts timestamp, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamp, timestamp, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts timestamp, to_ts timestamp, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(timestamp, timestamp, interval, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts date, to_ts date, size interval, timezone text, origin window_origin,
                              slide interval DEFAULT NULL)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(date, date, interval, text, window_origin, interval)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts date, to_ts date, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(date, date, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION window_series(from_ts date, to_ts date, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.expand;
COMMENT ON FUNCTION window_series(date, date, interval, interval, window_origin)
    IS 'every window that overlaps a range, for filling gaps';

CREATE FUNCTION tumble(source text, time_column text, size interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source text, time_column text, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source anyelement, time_column text, size interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(anyelement, text, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source anyelement, time_column text, size interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(anyelement, text, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source text, time_column text, size text, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION tumble(source text, time_column text, size text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION tumble(text, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide interval, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source anyelement, time_column text, size interval, slide interval, timezone text,
                    origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(anyelement, text, interval, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source anyelement, time_column text, size interval, slide interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(anyelement, text, interval, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide text, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size interval, slide text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size text, slide text, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, text, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION hop(source text, time_column text, size text, slide text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION hop(text, text, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step interval, timezone text,
                         origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source anyelement, time_column text, size interval, step interval, timezone text,
                         origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(anyelement, text, interval, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source anyelement, time_column text, size interval, step interval, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event anyelement)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(anyelement, text, interval, interval, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step text, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size interval, step text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, interval, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size text, step text, timezone text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, text, text, text, window_origin)
    IS 'each row of a table, with its window';

CREATE FUNCTION cumulate(source text, time_column text, size text, step text, origin window_origin)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, event jsonb)
    AS 'MODULE_PATHNAME', 'windowing_table_shorthand' LANGUAGE c
    STABLE CALLED ON NULL INPUT PARALLEL RESTRICTED SUPPORT windowing.expand;
COMMENT ON FUNCTION cumulate(text, text, text, text, window_origin)
    IS 'each row of a table, with its window';

-- Like the ones for timestamptz.  Without them, such a slip would be reported as ambiguous.
CREATE FUNCTION tumble(ts timestamp, size interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION tumble(timestamp, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION tumble(ts date, size interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION tumble(date, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION hop(ts timestamp, size interval, slide interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION hop(timestamp, interval, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION hop(ts date, size interval, slide interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION hop(date, interval, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION cumulate(ts timestamp, size interval, step interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION cumulate(timestamp, interval, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';

CREATE FUNCTION cumulate(ts date, size interval, step interval, misplaced_origin timestamptz)
    RETURNS TABLE (window_start timestamp, window_end timestamp)
    AS 'MODULE_PATHNAME', 'windowing_misplaced_origin' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE;
COMMENT ON FUNCTION cumulate(date, interval, interval, timestamptz)
    IS 'raises an error that shows how to pass an origin';


--
-- Shorthands for an integer time.  The unit has a default so that the error can show it.
--

CREATE FUNCTION tumble(ts window_epoch, size interval, timezone text DEFAULT NULL, origin timestamp DEFAULT NULL,
                       unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(window_epoch, interval, text, timestamp, window_unit)
    IS 'the one window of a fixed grid that holds an integer time';

CREATE FUNCTION tumble(ts window_epoch, size interval, timezone text, origin window_origin,
                       unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(window_epoch, interval, text, window_origin, window_unit)
    IS 'the one window of a fixed grid that holds an integer time';

CREATE FUNCTION tumble(ts window_epoch, size interval, origin window_origin, unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(window_epoch, interval, window_origin, window_unit)
    IS 'the one window of a fixed grid that holds an integer time';

CREATE FUNCTION hop(ts window_epoch, size interval, slide interval, timezone text DEFAULT NULL,
                    origin timestamp DEFAULT NULL, unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(window_epoch, interval, interval, text, timestamp, window_unit)
    IS 'every overlapping window that holds an integer time';

CREATE FUNCTION hop(ts window_epoch, size interval, slide interval, timezone text, origin window_origin,
                    unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(window_epoch, interval, interval, text, window_origin, window_unit)
    IS 'every overlapping window that holds an integer time';

CREATE FUNCTION hop(ts window_epoch, size interval, slide interval, origin window_origin,
                    unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION hop(window_epoch, interval, interval, window_origin, window_unit)
    IS 'every overlapping window that holds an integer time';

CREATE FUNCTION cumulate(ts window_epoch, size interval, step interval, timezone text DEFAULT NULL,
                         origin timestamp DEFAULT NULL, unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(window_epoch, interval, interval, text, timestamp, window_unit)
    IS 'every growing window that holds an integer time';

CREATE FUNCTION cumulate(ts window_epoch, size interval, step interval, timezone text, origin window_origin,
                         unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(window_epoch, interval, interval, text, window_origin, window_unit)
    IS 'every growing window that holds an integer time';

CREATE FUNCTION cumulate(ts window_epoch, size interval, step interval, origin window_origin,
                         unit window_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(window_epoch, interval, interval, window_origin, window_unit)
    IS 'every growing window that holds an integer time';

CREATE FUNCTION session(ts window_epoch, gap interval, unit window_gap_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 1 SUPPORT windowing.support;
COMMENT ON FUNCTION session(window_epoch, interval, window_gap_unit)
    IS 'in a grouped query, the run of rows that an integer time is part of';

CREATE FUNCTION sliding(ts window_epoch, size interval, unit window_gap_unit DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE ROWS 10 SUPPORT windowing.support;
COMMENT ON FUNCTION sliding(window_epoch, interval, window_gap_unit)
    IS 'in a grouped query, every row-aligned window that holds an integer time';

-- A call such as tumble(ts, '5 minutes', 'ms') would otherwise be mistaken for a table form.
CREATE FUNCTION tumble(ts window_epoch, size text, misplaced_unit text, timezone text DEFAULT NULL,
                       origin window_origin DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.support;
COMMENT ON FUNCTION tumble(window_epoch, text, text, text, window_origin)
    IS 'raises an error that shows how to pass a unit';

CREATE FUNCTION hop(ts window_epoch, size text, slide interval, misplaced_unit text, timezone text DEFAULT NULL,
                    origin window_origin DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.support;
COMMENT ON FUNCTION hop(window_epoch, text, interval, text, text, window_origin)
    IS 'raises an error that shows how to pass a unit';

CREATE FUNCTION cumulate(ts window_epoch, size text, step interval, misplaced_unit text, timezone text DEFAULT NULL,
                         origin window_origin DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.support;
COMMENT ON FUNCTION cumulate(window_epoch, text, interval, text, text, window_origin)
    IS 'raises an error that shows how to pass a unit';

CREATE FUNCTION session(ts bigint, gap text, misplaced_unit window_gap_unit)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.support;
COMMENT ON FUNCTION session(bigint, text, window_gap_unit)
    IS 'raises an error that shows how to pass a unit';

CREATE FUNCTION session(ts integer, gap text, misplaced_unit window_gap_unit)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz)
    AS 'MODULE_PATHNAME', 'windowing_shorthand' LANGUAGE c
    IMMUTABLE CALLED ON NULL INPUT PARALLEL SAFE SUPPORT windowing.support;
COMMENT ON FUNCTION session(integer, text, window_gap_unit)
    IS 'raises an error that shows how to pass a unit';


--
-- The types of the packed bytes in a stream's own tables.  Only the library can make a
-- value that it will trust, so their owner may write those tables, as a restore does.
--

CREATE TYPE windowing.chunk;

CREATE FUNCTION windowing.chunk_in(cstring) RETURNS windowing.chunk
    AS 'MODULE_PATHNAME', 'windowing_chunk_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.chunk_in IS 'internal: input';

CREATE FUNCTION windowing.chunk_out(windowing.chunk) RETURNS cstring
    AS 'MODULE_PATHNAME', 'windowing_chunk_out' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.chunk_out IS 'internal: output';

CREATE TYPE windowing.chunk (
    INPUT = windowing.chunk_in, OUTPUT = windowing.chunk_out, INTERNALLENGTH = VARIABLE, STORAGE = external
);
COMMENT ON TYPE windowing.chunk IS 'internal: captured rows that no step has taken yet';

CREATE TYPE windowing.partition_list;

CREATE FUNCTION windowing.partition_list_in(cstring) RETURNS windowing.partition_list
    AS 'MODULE_PATHNAME', 'windowing_partition_list_in' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.partition_list_in IS 'internal: input';

CREATE FUNCTION windowing.partition_list_out(windowing.partition_list) RETURNS cstring
    AS 'MODULE_PATHNAME', 'windowing_partition_list_out' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.partition_list_out IS 'internal: output';

CREATE TYPE windowing.partition_list (
    INPUT = windowing.partition_list_in, OUTPUT = windowing.partition_list_out,
    INTERNALLENGTH = VARIABLE, STORAGE = extended
);
COMMENT ON TYPE windowing.partition_list IS 'internal: the tables of a source, as the last step found them';

CREATE TYPE windowing.aggregate_state;

CREATE FUNCTION windowing.aggregate_state_in(cstring) RETURNS windowing.aggregate_state
    AS 'MODULE_PATHNAME', 'windowing_aggregate_state_in' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.aggregate_state_in IS 'internal: input';

CREATE FUNCTION windowing.aggregate_state_out(windowing.aggregate_state) RETURNS cstring
    AS 'MODULE_PATHNAME', 'windowing_aggregate_state_out' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.aggregate_state_out IS 'internal: output';

CREATE TYPE windowing.aggregate_state (
    INPUT = windowing.aggregate_state_in, OUTPUT = windowing.aggregate_state_out,
    INTERNALLENGTH = VARIABLE, STORAGE = extended
);
COMMENT ON TYPE windowing.aggregate_state IS 'internal: the partial results of an open window''s aggregates';

-- A subscriber finds a row of a published state table by comparing all its columns.
CREATE FUNCTION windowing.aggregate_state_eq(windowing.aggregate_state, windowing.aggregate_state) RETURNS boolean
    AS 'byteaeq' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.aggregate_state_eq IS 'internal: equality';

CREATE FUNCTION windowing.aggregate_state_hash(windowing.aggregate_state) RETURNS integer
    AS 'hashvarlena' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION windowing.aggregate_state_hash IS 'internal: hash';

CREATE OPERATOR windowing.= (
    LEFTARG = windowing.aggregate_state, RIGHTARG = windowing.aggregate_state, FUNCTION = windowing.aggregate_state_eq
);
COMMENT ON OPERATOR windowing.= (windowing.aggregate_state, windowing.aggregate_state) IS 'internal: equality';

CREATE OPERATOR CLASS windowing.aggregate_state_ops DEFAULT FOR TYPE windowing.aggregate_state USING hash AS
    OPERATOR 1 windowing.=, FUNCTION 1 windowing.aggregate_state_hash(windowing.aggregate_state);
COMMENT ON OPERATOR CLASS windowing.aggregate_state_ops USING hash IS 'internal: equality';
COMMENT ON OPERATOR FAMILY windowing.aggregate_state_ops USING hash IS 'internal: equality';


--
-- The tables that all streams share.  A dump of release 0.1.0 copies into them, so their
-- columns can never change.  A stream moves its rows from here to its own tables, and so
-- these are not dumped.
--

CREATE TABLE windowing.progress (
    stream           regclass PRIMARY KEY,
    home             bigint NOT NULL,
    key_shape        text,
    key_spelling     text,
    state_shape      text,
    paused           boolean NOT NULL,
    rebuild          boolean NOT NULL,
    recount          boolean NOT NULL,
    resettle         boolean NOT NULL,
    loaded           boolean NOT NULL,
    load_from        timestamptz NOT NULL,
    load_done        timestamptz NOT NULL,
    load_changed_from timestamptz NOT NULL,
    load_changed_to  timestamptz NOT NULL,
    load_fraction    float8 NOT NULL,
    clock            timestamptz NOT NULL,
    horizon          timestamptz NOT NULL,
    settled          timestamptz NOT NULL,
    expired          timestamptz NOT NULL,
    closed_until     timestamptz NOT NULL,
    drained          bytea,
    rows_in          bigint NOT NULL,
    rows_late        bigint NOT NULL,
    last_late_id     bigint NOT NULL,
    last_emission_id bigint NOT NULL,
    last_row_at      timestamptz NOT NULL,
    last_step_at     timestamptz NOT NULL,
    wake_at          timestamptz NOT NULL,
    not_before       timestamptz NOT NULL,
    failures         bigint NOT NULL,
    unfinished       bigint NOT NULL,
    last_error       text
) USING heap WITH (fillfactor = 25, vacuum_truncate = false);
COMMENT ON TABLE windowing.progress IS 'internal: where a dump of release 0.1.0 puts its streams'' progress';

-- Truncating would block writers.  A chunk fills a page, and is not worth compressing.
CREATE TABLE windowing.queue (
    stream    regclass NOT NULL,
    row_count integer NOT NULL,
    writer    xid8 NOT NULL,
    queued_at timestamptz NOT NULL,
    chunk     bytea NOT NULL,
    PRIMARY KEY (stream, writer, queued_at)
) USING heap
  WITH (vacuum_truncate = false, toast.vacuum_truncate = false, toast_tuple_target = 8160,
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE windowing.queue ALTER chunk SET STORAGE EXTERNAL;
ALTER TABLE windowing.queue ALTER chunk SET STATISTICS 0;
COMMENT ON TABLE windowing.queue IS 'internal: captured rows that could not go to their stream''s own queue';

CREATE TABLE windowing.state (
    stream        regclass NOT NULL,
    key_hash      integer NOT NULL,
    window_end    timestamptz NOT NULL,
    window_start  timestamptz NOT NULL,
    due           bigint NOT NULL,
    shown_start   timestamptz NOT NULL,
    shown_end     timestamptz NOT NULL,
    emissions     bigint NOT NULL,
    new_rows      bigint NOT NULL,
    waiting_since timestamptz NOT NULL,
    phase         smallint NOT NULL,
    flags         smallint NOT NULL,
    key           bytea NOT NULL,
    key_text      text[] NOT NULL,
    state         bytea,
    delta         bytea
) USING heap WITH (fillfactor = 70, vacuum_truncate = false);
CREATE INDEX state_by_key ON windowing.state (stream, key_hash, window_end);
CREATE INDEX state_by_due ON windowing.state (stream, phase, due);
ALTER TABLE windowing.state REPLICA IDENTITY FULL;
COMMENT ON TABLE windowing.state IS 'internal: where a dump of release 0.1.0 puts its open windows';

-- They hold anyone's rows, in bytes that are trusted, so default privileges must not apply.
DO $$
DECLARE
    privilege record;
BEGIN
    FOR privilege IN
        SELECT oid::regclass AS relation, grantee, privilege_type
        FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
        WHERE relnamespace = 'windowing'::regnamespace AND relkind = 'r' AND grantee <> relowner
    LOOP
        EXECUTE pg_catalog.format('REVOKE %s ON %s FROM %s CASCADE', privilege.privilege_type, privilege.relation,
                                  CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END);
    END LOOP;
END
$$;


--
-- Triggers
--

CREATE FUNCTION windowing.capture() RETURNS trigger
    AS 'MODULE_PATHNAME', 'windowing_capture' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.capture IS 'internal: sends a source''s changes to a stream';

CREATE FUNCTION windowing.forget_dropped() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_forget_dropped' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION windowing.forget_dropped IS 'internal: removes what a dropped stream kept';

CREATE EVENT TRIGGER windowing_forget_dropped ON sql_drop EXECUTE FUNCTION windowing.forget_dropped();
ALTER EVENT TRIGGER windowing_forget_dropped ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_forget_dropped IS 'internal: removes what a dropped stream kept';

CREATE FUNCTION windowing.note_rewrite() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_note_rewrite' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.note_rewrite IS 'internal: tells streams that a source is being rewritten';

CREATE EVENT TRIGGER windowing_note_rewrite ON table_rewrite EXECUTE FUNCTION windowing.note_rewrite();
ALTER EVENT TRIGGER windowing_note_rewrite ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_note_rewrite IS 'internal: tells streams that a source is being rewritten';

CREATE FUNCTION windowing.note_partitions() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_note_partitions' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.note_partitions IS 'internal: tells streams that a partition has been attached or detached';

CREATE EVENT TRIGGER windowing_note_partitions ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE')
    EXECUTE FUNCTION windowing.note_partitions();
ALTER EVENT TRIGGER windowing_note_partitions ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_note_partitions IS 'internal: tells streams that a partition has been attached or detached';

CREATE FUNCTION windowing.follow_rename() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_follow_rename' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.follow_rename IS 'internal: renames all that a stream has made along with it';

CREATE EVENT TRIGGER windowing_follow_rename ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION windowing.follow_rename();
ALTER EVENT TRIGGER windowing_follow_rename ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_follow_rename IS 'internal: renames all that a stream has made along with it';

CREATE FUNCTION windowing.reset_truncated() RETURNS trigger
    AS 'MODULE_PATHNAME', 'windowing_reset_truncated' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.reset_truncated IS 'internal: resets a stream whose table has been truncated';

CREATE FUNCTION windowing.check_view() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_check_view' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.check_view IS 'internal: keeps a view that a stream reads from being replaced';

CREATE EVENT TRIGGER windowing_check_view ON ddl_command_end WHEN TAG IN ('CREATE VIEW', 'CREATE RULE')
    EXECUTE FUNCTION windowing.check_view();
ALTER EVENT TRIGGER windowing_check_view ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_check_view IS 'internal: keeps a view that a stream reads from being replaced';

CREATE FUNCTION windowing.follow_citus() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_follow_citus' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.follow_citus IS 'internal: keeps the shards of distributed streams in step with DDL';

CREATE EVENT TRIGGER windowing_prepare_shard ON ddl_command_start WHEN TAG IN ('CREATE TRIGGER')
    EXECUTE FUNCTION windowing.follow_citus();
ALTER EVENT TRIGGER windowing_prepare_shard ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_prepare_shard IS 'internal: makes a stream of the shards that a node is given';

CREATE EVENT TRIGGER windowing_review_shards ON ddl_command_end EXECUTE FUNCTION windowing.follow_citus();
ALTER EVENT TRIGGER windowing_review_shards ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_review_shards IS 'internal: keeps the shards of distributed streams in step with DDL';

CREATE FUNCTION windowing.call_shards(stream regclass, query text, time_zone text, lock_timeout integer) RETURNS text
    AS 'MODULE_PATHNAME', 'windowing_call_shards' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.call_shards IS 'internal: passes a call on to the shards of a stream that this node has';

CREATE FUNCTION windowing.complete_signatures() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_complete_signatures' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.complete_signatures IS 'internal: lets GRANT name a function by the arguments of an earlier release';

CREATE EVENT TRIGGER windowing_complete_signatures ON ddl_command_start WHEN TAG IN ('GRANT', 'REVOKE')
    EXECUTE FUNCTION windowing.complete_signatures();
ALTER EVENT TRIGGER windowing_complete_signatures ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_complete_signatures IS 'internal: lets GRANT name a function by the arguments of an earlier release';


--
-- Managing streams
--

CREATE FUNCTION windowing.create_stream(
    name text, query text,
    grace interval DEFAULT NULL, on_late text DEFAULT 'record', late_deletes boolean DEFAULT false,
    idle interval DEFAULT NULL, emit text DEFAULT 'continuous', early text DEFAULT NULL,
    close_when text DEFAULT NULL, changes text DEFAULT NULL, since timestamptz DEFAULT NULL,
    retention interval DEFAULT NULL, min_interval interval DEFAULT NULL, paused boolean DEFAULT false,
    lookups regclass[] DEFAULT NULL, clock_by text DEFAULT NULL,
    or_replace boolean DEFAULT false, use_existing boolean DEFAULT false
) RETURNS regclass
    AS 'MODULE_PATHNAME', 'windowing_create_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.create_stream IS 'makes a table that keeps a windowed query current';

-- NULL unsets an option, so the defaults that mean "unchanged" are values that none can have.
CREATE FUNCTION windowing.alter_stream(
    stream regclass,
    grace interval DEFAULT '-1000000 years', on_late text DEFAULT 'unchanged', late_deletes boolean DEFAULT NULL,
    idle interval DEFAULT '-1000000 years', emit text DEFAULT 'unchanged', early text DEFAULT 'unchanged',
    close_when text DEFAULT 'unchanged', changes text DEFAULT 'unchanged', since timestamptz DEFAULT 'infinity',
    retention interval DEFAULT '-1000000 years', min_interval interval DEFAULT '-1000000 years',
    paused boolean DEFAULT NULL, lookups regclass[] DEFAULT '{-}', clock_by text DEFAULT 'unchanged',
    query text DEFAULT NULL
) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_alter_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.alter_stream IS 'changes the options that are given; NULL unsets one';

CREATE FUNCTION windowing.drop_stream(stream text, if_exists boolean DEFAULT false, keep_table boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.drop_stream(text, boolean, boolean) IS 'removes all that a stream made';

CREATE FUNCTION windowing.drop_stream(stream regclass, if_exists boolean DEFAULT false, keep_table boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.drop_stream(regclass, boolean, boolean) IS 'removes all that a stream made';

CREATE FUNCTION windowing.refresh(stream regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_refresh' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.refresh IS 'brings a stream up to date, in this transaction';

CREATE FUNCTION windowing.advance(stream regclass, to_ts timestamptz) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_advance' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.advance IS 'refreshes a stream, then moves its clock forward';

CREATE FUNCTION windowing.repair(stream regclass, from_ts timestamptz, to_ts timestamptz DEFAULT NULL, key jsonb DEFAULT NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.repair IS 'makes the windows that overlap a range match the source, final ones too';

CREATE FUNCTION windowing.verify(stream regclass, from_ts timestamptz DEFAULT NULL, to_ts timestamptz DEFAULT NULL,
                                 key jsonb DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, key jsonb, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.verify IS 'the windows that differ from the query run now';

CREATE FUNCTION windowing.pause(stream regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_pause' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.pause IS 'has the worker leave a stream alone; capture goes on';

CREATE FUNCTION windowing.resume(stream regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_resume' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.resume IS 'has the worker take up a paused stream again';

CREATE FUNCTION windowing.status() RETURNS TABLE (
    stream regclass, source regclass, query text,
    grace interval, on_late text, late_deletes boolean, idle interval, emit text, early text, close_when text,
    changes text, since timestamptz, retention interval, min_interval interval, paused boolean,
    state text, clock timestamptz, pending_rows bigint, lag interval, rows_in bigint, rows_late bigint,
    last_step_at timestamptz, last_error text, worker_pid integer, load_progress float8
) AS 'MODULE_PATHNAME', 'windowing_status' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE ROWS 10;
COMMENT ON FUNCTION windowing.status IS 'internal: the rows of windowing.streams';

CREATE FUNCTION windowing.erase(stream regclass, key jsonb) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_erase' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.erase IS 'removes all that a stream, and those over it, have of a key';

CREATE FUNCTION windowing.reset(stream regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_reset' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.reset IS 'empties a stream, forgets its clock, and has it load again';

CREATE FUNCTION windowing.explain(
    query text,
    grace interval DEFAULT NULL, on_late text DEFAULT 'record', late_deletes boolean DEFAULT false,
    idle interval DEFAULT NULL, emit text DEFAULT 'continuous', early text DEFAULT NULL,
    close_when text DEFAULT NULL, changes text DEFAULT NULL, since timestamptz DEFAULT NULL,
    retention interval DEFAULT NULL, min_interval interval DEFAULT NULL, paused boolean DEFAULT false,
    lookups regclass[] DEFAULT NULL, clock_by text DEFAULT NULL
) RETURNS SETOF text
    AS 'MODULE_PATHNAME', 'windowing_explain' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE ROWS 10;
COMMENT ON FUNCTION windowing.explain IS 'says how a stream of a query would be kept, and makes nothing';

-- These are not in status(), since a session that still has the library of 0.1.0 would overrun a longer row.
CREATE FUNCTION windowing.details_of(
    stream regclass, OUT lookups regclass[], OUT clock_by text, OUT last_step_time interval, OUT rows_reread bigint
) AS 'MODULE_PATHNAME', 'windowing_details_of' LANGUAGE c STABLE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.details_of IS 'internal: more columns of windowing.streams';

CREATE VIEW windowing.streams AS
    SELECT stream::text AS name, *, (windowing.details_of(stream)).* FROM windowing.status();
GRANT SELECT ON windowing.streams TO PUBLIC;
COMMENT ON VIEW windowing.streams IS 'each stream that the current role can read, with its options and state';
