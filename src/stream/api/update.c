/*
 * update.c
 *	  What ALTER EXTENSION UPDATE does to streams.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"

#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/base/wake.h"
#include "stream/step/prepare.h"

PG_FUNCTION_INFO_V1(windowing_update_streams);

/*
 * Converting a stream takes some forty locks, from a table that all sessions share.  The
 * worker converts any more than this, a transaction each, as soon as we commit.
 */
#define MAX_STREAMS_AT_ONCE 50

static void
update_stream(void *relid)
{
	prepare_only(*(Oid *) relid);
}

/*
 * A broken stream must not keep the others from being updated.  Its next step tries
 * again.
 */
static void
update_all(List *streams)
{
	ListCell *cell;

	foreach (cell, streams)
	{
		ErrorData *error =
			guard_call(update_stream, &lfirst_oid(cell), BLAME_ROW_PERHAPS);

		if (error != NULL && OidIsValid(stream_rule(lfirst_oid(cell))))
			ereport(
				WARNING, errcode(error->sqlerrcode),
				errmsg("stream %s could not be updated: %s",
					   relation_qualified_name(lfirst_oid(cell)), error->message),
				errhint(
					"Its writes are still captured. Put that right and refresh it, before the next dump."));
	}
}

/*
 * The update script calls this once, and drops it.  With every stream locked, the worker
 * is between steps.  It may have the last release's library loaded, and so must make way.
 */
Datum
windowing_update_streams(PG_FUNCTION_ARGS)
{
	List *streams = definition_list();
	ListCell *cell;

	if (!creating_extension)
		elog(ERROR, "not called by an extension's script");
	foreach (cell, streams)
		stream_lock(lfirst_oid(cell));
	wake_replace_worker();

	/*
	 * The tables that this makes are the streams' own, and no members of the extension.
	 */
	creating_extension = false;
	PG_TRY();
	{
		update_all(list_truncate(streams, MAX_STREAMS_AT_ONCE));
	}
	PG_FINALLY();
	{
		creating_extension = true;
	}
	PG_END_TRY();
	wake_at_commit();
	PG_RETURN_VOID();
}
