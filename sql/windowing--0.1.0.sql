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


--
-- What streams keep.  The library reads these tables by position, and users have
-- no rights on them.  A stream's definition is a rule on its own table.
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
) WITH (fillfactor = 25, vacuum_truncate = false);
COMMENT ON TABLE windowing.progress IS 'internal: each stream''s clock and counters';

-- Truncating would block writers.  A chunk fills a page, and is not worth compressing.
CREATE TABLE windowing.queue (
    stream    regclass NOT NULL,
    row_count integer NOT NULL,
    writer    xid8 NOT NULL,
    queued_at timestamptz NOT NULL,
    chunk     bytea NOT NULL,
    PRIMARY KEY (stream, writer, queued_at)
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false, toast_tuple_target = 8160,
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE windowing.queue ALTER chunk SET STORAGE EXTERNAL;
ALTER TABLE windowing.queue ALTER chunk SET STATISTICS 0;
COMMENT ON TABLE windowing.queue IS 'internal: captured rows that no step has taken yet';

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
) WITH (fillfactor = 70, vacuum_truncate = false);
CREATE INDEX state_by_key ON windowing.state (stream, key_hash, window_end);
CREATE INDEX state_by_due ON windowing.state (stream, phase, due);
ALTER TABLE windowing.state REPLICA IDENTITY FULL;
COMMENT ON TABLE windowing.state IS 'internal: the windows that are not yet final';

REVOKE ALL ON windowing.progress, windowing.queue, windowing.state FROM PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('windowing.progress', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.queue', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.state', '');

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


--
-- Managing streams
--

CREATE FUNCTION windowing.create_stream(
    name text, query text,
    grace interval DEFAULT NULL, on_late text DEFAULT 'record', late_deletes boolean DEFAULT false,
    idle interval DEFAULT NULL, emit text DEFAULT 'continuous', early text DEFAULT NULL,
    close_when text DEFAULT NULL, changes text DEFAULT NULL, since timestamptz DEFAULT NULL,
    retention interval DEFAULT NULL, min_interval interval DEFAULT NULL, paused boolean DEFAULT false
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
    paused boolean DEFAULT NULL
) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_alter_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.alter_stream IS 'changes the options that are given; NULL unsets one';

CREATE FUNCTION windowing.drop_stream(stream text, if_exists boolean DEFAULT false) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.drop_stream(text, boolean) IS 'removes all that a stream made';

CREATE FUNCTION windowing.drop_stream(stream regclass, if_exists boolean DEFAULT false) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.drop_stream(regclass, boolean) IS 'removes all that a stream made';

CREATE FUNCTION windowing.refresh(stream regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_refresh' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.refresh IS 'brings a stream up to date, in this transaction';

CREATE FUNCTION windowing.advance(stream regclass, to_ts timestamptz) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_advance' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.advance IS 'refreshes a stream, then moves its clock forward';

CREATE FUNCTION windowing.repair(stream regclass, from_ts timestamptz, to_ts timestamptz DEFAULT NULL) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.repair IS 'makes the windows that overlap a range match the source, final ones too';

CREATE FUNCTION windowing.verify(stream regclass, from_ts timestamptz DEFAULT NULL, to_ts timestamptz DEFAULT NULL)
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

CREATE VIEW windowing.streams AS SELECT stream::text AS name, * FROM windowing.status();
GRANT SELECT ON windowing.streams TO PUBLIC;
COMMENT ON VIEW windowing.streams IS 'each stream that the current role can read, with its options and state';
