/*
 * admit.c
 *	  What a call that manages a stream checks and locks before it does its work.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "stream/api/admit.h"
#include "stream/api/arguments.h"
#include "stream/base/extension.h"
#include "stream/catalog/stream.h"

/* Take a stream's lock for one of its owner's calls, waiting for any step. */
void
take_stream(Oid relid, const char *call)
{
	PreventCommandIfReadOnly(call);
	stream_check_owner(relid);
	stream_lock(relid);
	extension_check_current();
	if (!citus_hold_shard(relid))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("shard \"%s\" is being moved", get_rel_name(relid)),
			errhint(
				"Nothing is lost. If the move has failed, call citus_cleanup_orphaned_resources()."));
}

/* Returns true if the stream is distributed, and its shards have now done the call. */
bool
leave_to_shards(FunctionCallInfo fcinfo, const char *call)
{
	PreventCommandIfReadOnly(call);
	stream_check_owner(argument_stream(fcinfo));
	return citus_forward(fcinfo, argument_stream(fcinfo));
}

/* A step needs a snapshot of its own, taken after its lock. */
void
require_read_committed(const char *call)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("%s needs isolation level READ COMMITTED", call),
				errhint("Call it in a transaction of its own, at that level."));
}
