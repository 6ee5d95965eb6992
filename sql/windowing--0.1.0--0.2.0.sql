\echo Use "ALTER EXTENSION windowing UPDATE" to load this file. \quit

-- A session keeps the library that it first loaded, and a server one that it preloaded.
DO $$
BEGIN
    CREATE FUNCTION windowing.update_streams() RETURNS void
        AS 'MODULE_PATHNAME', 'windowing_update_streams' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
EXCEPTION WHEN undefined_function THEN
    RAISE EXCEPTION 'this session has the library of windowing 0.1.0 loaded'
        USING ERRCODE = 'object_not_in_prerequisite_state',
              HINT = 'Run this in a new session. If windowing is in shared_preload_libraries, restart the server first.';
END
$$;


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
-- The shared tables
--

-- They are no longer dumped.  Taking them out of the extension and back in would do this
-- too, but would make users' grants on them look like the extension's own.
UPDATE pg_catalog.pg_extension SET extconfig = NULL, extcondition = NULL WHERE extname = 'windowing';

-- This would hold up every writer, so it is done only where it changes something.
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_am a ON a.oid = relam
        WHERE c.oid IN ('windowing.progress'::regclass, 'windowing.queue'::regclass, 'windowing.state'::regclass) AND amname <> 'heap'
    LOOP
        EXECUTE pg_catalog.format('ALTER TABLE %s SET ACCESS METHOD heap', relation);
    END LOOP;
END
$$;

COMMENT ON TABLE windowing.progress IS 'internal: where a dump of release 0.1.0 puts its streams'' progress';
COMMENT ON TABLE windowing.queue IS 'internal: captured rows that could not go to their stream''s own queue';
COMMENT ON TABLE windowing.state IS 'internal: where a dump of release 0.1.0 puts its open windows';

-- Take back what default privileges gave at installation.  Later grants stay.
DO $$
DECLARE
    privilege record;
BEGIN
    FOR privilege IN
        SELECT objoid::regclass AS relation, grantee, privilege_type
        FROM pg_catalog.pg_init_privs JOIN pg_catalog.pg_class ON oid = objoid AND classoid = 'pg_catalog.pg_class'::regclass,
             pg_catalog.aclexplode(initprivs)
        WHERE relnamespace = 'windowing'::regnamespace AND relkind = 'r' AND grantee <> relowner
          AND (grantee = 0 OR grantee IN (SELECT oid FROM pg_catalog.pg_roles))
    LOOP
        EXECUTE pg_catalog.format('REVOKE %s ON %s FROM %s CASCADE', privilege.privilege_type, privilege.relation,
                                  CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END);
    END LOOP;
END
$$;

-- Each REVOKE has recorded those later grants as the extension's own, which a dump leaves out.
DELETE FROM pg_catalog.pg_init_privs
WHERE classoid = 'pg_catalog.pg_class'::regclass
  AND objoid IN ('windowing.progress'::regclass, 'windowing.queue'::regclass, 'windowing.state'::regclass);


--
-- Triggers
--

CREATE FUNCTION windowing.note_rewrite() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_note_rewrite' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.note_rewrite IS 'internal: tells streams that a source is being rewritten';

CREATE EVENT TRIGGER windowing_note_rewrite ON table_rewrite EXECUTE FUNCTION windowing.note_rewrite();
ALTER EVENT TRIGGER windowing_note_rewrite ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER windowing_note_rewrite IS 'internal: tells streams that a source is being rewritten';

CREATE FUNCTION windowing.note_partitions() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'windowing_note_partitions' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;
COMMENT ON FUNCTION windowing.note_partitions IS 'internal: tells streams that a partition has been attached or detached';

CREATE EVENT TRIGGER windowing_note_partitions ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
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

-- Several functions gain arguments.  Dropping them would lose their grants, and fail if a user's
-- object calls one.  An overload would make calls ambiguous.  So each stays the function that it
-- is, and takes the arguments of a model.  A stored call gets the new default when it is planned.
CREATE FUNCTION windowing.new_create_stream(
    name text, query text,
    grace interval DEFAULT NULL, on_late text DEFAULT 'record', late_deletes boolean DEFAULT false,
    idle interval DEFAULT NULL, emit text DEFAULT 'continuous', early text DEFAULT NULL,
    close_when text DEFAULT NULL, changes text DEFAULT NULL, since timestamptz DEFAULT NULL,
    retention interval DEFAULT NULL, min_interval interval DEFAULT NULL, paused boolean DEFAULT false,
    lookups regclass[] DEFAULT NULL, clock_by text DEFAULT NULL,
    or_replace boolean DEFAULT false, use_existing boolean DEFAULT false
) RETURNS regclass
    AS 'MODULE_PATHNAME', 'windowing_create_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

CREATE FUNCTION windowing.new_alter_stream(
    stream regclass,
    grace interval DEFAULT '-1000000 years', on_late text DEFAULT 'unchanged', late_deletes boolean DEFAULT NULL,
    idle interval DEFAULT '-1000000 years', emit text DEFAULT 'unchanged', early text DEFAULT 'unchanged',
    close_when text DEFAULT 'unchanged', changes text DEFAULT 'unchanged', since timestamptz DEFAULT 'infinity',
    retention interval DEFAULT '-1000000 years', min_interval interval DEFAULT '-1000000 years',
    paused boolean DEFAULT NULL, lookups regclass[] DEFAULT '{-}', clock_by text DEFAULT 'unchanged',
    query text DEFAULT NULL
) RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_alter_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

CREATE FUNCTION windowing.new_drop_stream(stream text, if_exists boolean DEFAULT false, keep_table boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

CREATE FUNCTION windowing.new_drop_stream(stream regclass, if_exists boolean DEFAULT false, keep_table boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

CREATE FUNCTION windowing.new_repair(stream regclass, from_ts timestamptz, to_ts timestamptz DEFAULT NULL, key jsonb DEFAULT NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

CREATE FUNCTION windowing.new_verify(stream regclass, from_ts timestamptz DEFAULT NULL, to_ts timestamptz DEFAULT NULL,
                                     key jsonb DEFAULT NULL)
    RETURNS TABLE (window_start timestamptz, window_end timestamptz, key jsonb, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE c VOLATILE CALLED ON NULL INPUT PARALLEL UNSAFE;

UPDATE pg_catalog.pg_proc old
SET (pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames, proargdefaults) =
    (model.pronargs, model.pronargdefaults, model.proargtypes, model.proallargtypes, model.proargmodes,
     model.proargnames, model.proargdefaults)
FROM pg_catalog.pg_proc model
WHERE old.pronamespace = 'windowing'::regnamespace
  AND old.proname IN ('create_stream', 'alter_stream', 'drop_stream', 'repair', 'verify')
  AND model.pronamespace = old.pronamespace AND model.proname = 'new_' || old.proname
  AND model.proargtypes[0] = old.proargtypes[0];

DROP FUNCTION windowing.new_create_stream, windowing.new_alter_stream, windowing.new_repair, windowing.new_verify,
    windowing.new_drop_stream(text, boolean, boolean), windowing.new_drop_stream(regclass, boolean, boolean);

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

CREATE OR REPLACE VIEW windowing.streams AS
    SELECT stream::text AS name, *, (windowing.details_of(stream)).* FROM windowing.status();


--
-- The streams
--

SELECT windowing.update_streams();
DROP FUNCTION windowing.update_streams();
