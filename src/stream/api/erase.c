/*
 * erase.c
 *	  windowing.erase(): removing a key from a stream, and from those over it.
 *
 * Each takes a step that ends by erasing; see step/erase.c.  One that does not have the
 * key, such as a total over all keys, only loses what the key's windows gave it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "compat.h"
#include "stream/api/admit.h"
#include "stream/api/arguments.h"
#include "stream/base/relations.h"
#include "stream/base/wake.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/selection.h"
#include "stream/step/step.h"

PG_FUNCTION_INFO_V1(windowing_erase);

/*
 * Another role's stream could hold up the call, or fail it, and so is left to that role.
 */
static List *
take_downstream(Oid relid)
{
	List *owned = NIL;
	ListCell *cell;

	foreach (cell, flow_downstream(relid))
	{
		if (object_ownercheck(RelationRelationId, lfirst_oid(cell), GetUserId()))
		{
			take_stream(lfirst_oid(cell), "windowing.erase()");
			owned = lappend_oid(owned, lfirst_oid(cell));
		}
		else
			ereport(
				WARNING,
				errmsg(
					"the key is not erased from stream %s, which belongs to another role",
					relation_qualified_name(lfirst_oid(cell))),
				errhint(
					"It follows the deletes, but its feed and late table keep what they have. Ask its owner to erase the key there."));
	}
	return owned;
}

Datum
windowing_erase(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	StepRequest request = request_by_hand;
	List *downstream;
	ListCell *cell;

	if (leave_to_shards(fcinfo, "windowing.erase()"))
		PG_RETURN_VOID();
	require_read_committed("windowing.erase()");
	take_stream(relid, "windowing.erase()");
	downstream = take_downstream(relid);

	request.erase = true;
	request.selections = argument_selections(fcinfo, relid);
	if (request.selections == NIL)
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("key is required"),
			errhint(
				"Give one such as '{\"customer\": 20}'. To empty the stream, call windowing.reset()."));
	step_run_past_bad_rows(relid, request);
	foreach (cell, downstream)
	{
		request.selections = selections_pass_down(request.selections, lfirst_oid(cell));
		step_run_past_bad_rows(lfirst_oid(cell), request);
	}
	wake_at_commit();
	PG_RETURN_VOID();
}
