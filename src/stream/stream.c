/*
 * stream.c
 *	  Opening a stream: becoming its owner, and reading its definition.
 *
 * This is the only place that switches user.  Between stream_open() and
 * stream_close(), all code runs as the owner in a security-restricted operation
 * with fixed settings, whoever called.  An abort undoes the switch.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "stream/internal.h"

Oid
stream_owner(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

char *
stream_qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Call before taking any lock, so that no one can block a stream that is not theirs. */
void
stream_check_owner(Oid relid)
{
	if (!OidIsValid(definition_rule(relid)))
		definition_not_a_stream(relid);
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream \"%s\"", get_rel_name(relid)),
				errhint("Ask its owner, or a member of the owning role."));
}

/* Take a stream's lock for one of its owner's calls, waiting for any step. */
void
stream_take(Oid relid, const char *call)
{
	PreventCommandIfReadOnly(call);
	stream_check_owner(relid);
	progress_lock(relid);
}

static void
fix_setting(const char *name, const char *value)
{
	if (value != NULL)
		(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
								 true, 0, false);
}

/*
 * The source is locked before the stream's table, here and when dropping, because
 * a writer that goes on to refresh takes them in that order.  It must also be
 * locked before a step's snapshot is taken, because TRUNCATE is not MVCC-safe.
 */
Definition *
stream_lock_definition(Oid relid)
{
	(void) parts_lock_source(relid, AccessShareLock);
	return definition_read(relid);
}

Stream *
stream_open(Oid relid)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing stream",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Stream *stream = palloc0(sizeof(Stream));

	stream->relid = relid;
	stream->memory = memory;
	stream->caller_memory = caller;
	stream->definition = stream_lock_definition(relid);
	stream->options = &stream->definition->options;

	GetUserIdAndSecContext(&stream->caller, &stream->caller_security);
	SetUserIdAndSecContext(stream_owner(relid), stream->caller_security |
													SECURITY_LOCAL_USERID_CHANGE |
													SECURITY_RESTRICTED_OPERATION);
	stream->caller_settings = NewGUCNestLevel();
	fix_setting("search_path", "pg_catalog, pg_temp");
	fix_setting("TimeZone", option_text(stream->options, OPTION_TIME_ZONE));
	fix_setting("DateStyle", option_text(stream->options, OPTION_DATE_STYLE));
	fix_setting("IntervalStyle", "postgres");
	fix_setting("extra_float_digits", "1");
	fix_setting("bytea_output", "hex");
	fix_setting("row_security", "on");
	fix_setting("jit", "off");

	stream->query = query_analyze(stream->definition->parts[PART_QUERY]);
	stream->spec = &stream->query->spec;
	stream->triggers = parts_triggers(relid);
	stream->captured =
		parts_check(stream->definition, stream->query->source, stream->triggers);
	stream->estate = CreateExecutorState();
	stream->window_memory =
		AllocSetContextCreate(memory, "windowing window", ALLOCSET_DEFAULT_SIZES);
	return stream;
}

void
stream_close(Stream *stream)
{
	output_close(stream);
	ExecResetTupleTable(stream->estate->es_tupleTable, false);
	FreeExecutorState(stream->estate);
	AtEOXact_GUC(false, stream->caller_settings);
	SetUserIdAndSecContext(stream->caller, stream->caller_security);
	MemoryContextSwitchTo(stream->caller_memory);
	MemoryContextDelete(stream->memory);
}

/* The from_ts and to_ts of a call that compares a stream with its source. */
Window
stream_range_arguments(FunctionCallInfo fcinfo, const StreamQuery *query,
					   const char *verb)
{
	Window range = {PG_ARGISNULL(1) ? DT_NOBEGIN : PG_GETARG_TIMESTAMPTZ(1),
					PG_ARGISNULL(2) ? DT_NOEND : PG_GETARG_TIMESTAMPTZ(2)};

	if (query->processing_time)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s a stream on processing time", verb),
				errdetail("The source does not say when a step took each row."),
				errhint("Use a timestamp column with DEFAULT now() as the time."));
	if (range.start >= range.end)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("from_ts must be before to_ts"),
				errhint("The range includes from_ts and leaves out to_ts."));
	return range;
}
