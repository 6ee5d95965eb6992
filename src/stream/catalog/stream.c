/*
 * stream.c
 *	  Locking a stream, and opening it: reading its definition and becoming its owner.
 *
 * This is the only place that switches user.  Between stream_open() and
 * stream_close(), all code runs as the owner in a security-restricted operation
 * with fixed settings, whoever called.  An abort undoes the switch.
 */
#include "postgres.h"

#include "catalog/pg_class_d.h"
#include "catalog/pg_rewrite_d.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "citus/citus.h"
#include "stream/base/relations.h"
#include "stream/base/settings.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/triggers.h"

/* Call before taking any lock, so that no one can block a stream that is not theirs. */
void
stream_check_owner(Oid relid)
{
	if (!OidIsValid(stream_rule(relid)) && citus_has_table(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a stream on this node", get_rel_name(relid)),
				errhint("Manage a distributed stream from the coordinator."));
	if (!OidIsValid(stream_rule(relid)))
		definition_not_a_stream(relid);
	if (stream_is_inner(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is only a part of another stream", get_rel_name(relid)),
				errhint("The view windowing.streams lists the streams."));
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream \"%s\"", get_rel_name(relid)),
				errhint("Ask its owner, or a member of the owning role."));
}

/*
 * The stream's lock is held until the transaction ends.  It has a tag of its own,
 * so that it conflicts with nothing that readers, writers or autovacuum do.  Take it
 * before any lock on the stream's tables, since its holder may want those to itself.
 */
static bool
acquire(Oid relid, bool dont_wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RewriteRelationId, relid, 1);
	if (LockAcquire(&tag, ExclusiveLock, false, dont_wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
stream_lock(Oid relid)
{
	(void) acquire(relid, false);
}

bool
stream_try_lock(Oid relid)
{
	return acquire(relid, true);
}

/*
 * The source is locked before the stream's table, here and when dropping, because
 * a writer that goes on to refresh takes them in that order.  It must also be
 * locked before a step's snapshot is taken, because TRUNCATE is not MVCC-safe.
 */
Definition *
stream_lock_definition(Oid relid)
{
	flow_lock_sources(relid, AccessShareLock);
	return definition_read(relid);
}

/* All of a stream's inner streams, each after those that it reads. */
List *
stream_inner_streams(const Definition *definition)
{
	List *inner = definition_tables(definition, PART_INNER);
	ListCell *cell;

	foreach (cell, inner)
	{
		if (definition->is_inner || !stream_is_inner(lfirst_oid(cell)))
			definition_damaged(definition->stream,
							   "One of its inner streams has no rule.");
	}
	return inner;
}

/* The current memory context is the stream's until it is closed. */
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
	SetUserIdAndSecContext(relation_owner(relid), stream->caller_security |
													  SECURITY_LOCAL_USERID_CHANGE |
													  SECURITY_RESTRICTED_OPERATION);
	stream->caller_settings = NewGUCNestLevel();
	setting_fix("search_path", "pg_catalog, pg_temp");
	setting_fix("TimeZone", option_text(stream->options, OPTION_TIME_ZONE));
	setting_fix("DateStyle", option_text(stream->options, OPTION_DATE_STYLE));
	setting_fix("timezone_abbreviations",
				option_text(stream->options, OPTION_ABBREVIATIONS));
	setting_fix("IntervalStyle", "postgres");
	setting_fix("extra_float_digits", "1");
	setting_fix("array_nulls", "on");
	setting_fix("bytea_output", "hex");
	setting_fix("row_security", "on");
	setting_fix("jit", "off");

	stream->query = definition_analyze(stream->definition);
	stream->books = bookkeeping_find(relid);
	stream->estate = CreateExecutorState();
	return stream;
}

/*
 * Raise an error if the stream cannot or may not read its sources.  Returns its triggers.
 */
List *
stream_check_capture(Stream *stream)
{
	List *triggers = triggers_read(stream->relid);
	ListCell *cell;

	citus_check_stream(stream->relid);
	foreach (cell, list_concat_copy(stream->query->sources, stream->query->followed))
		triggers_check(stream->relid, lfirst(cell), triggers);

	/* The executor does not see a query that joins nothing, nor the views in it. */
	foreach (cell, stream->query->composite ? NIL : stream->query->sources)
	{
		if (!((Source *) lfirst(cell))->joined)
			(void) query_check_permissions(((Source *) lfirst(cell))->rows);
	}
	return triggers;
}

void
stream_close(Stream *stream)
{
	ExecResetTupleTable(stream->estate->es_tupleTable, false);
	FreeExecutorState(stream->estate);
	AtEOXact_GUC(false, stream->caller_settings);
	SetUserIdAndSecContext(stream->caller, stream->caller_security);
	MemoryContextSwitchTo(stream->caller_memory);
	MemoryContextDelete(stream->memory);
}
