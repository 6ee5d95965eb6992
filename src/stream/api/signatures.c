/*
 * signatures.c
 *	  Letting GRANT and REVOKE name our functions by the arguments of an earlier release.
 *
 * A dump names a function by the types of all its arguments, and so may a user's script.
 * Later releases add arguments at the end.  Without this, a restore would fail to take
 * away a right that had been revoked.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "parser/parse_type.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(windowing_complete_signatures);

/* Release 0.1.0 gave create_stream() and alter_stream() at least this many. */
#define FEWEST_ARGUMENTS 13

static bool
starts_with(FuncCandidateList candidate, List *types)
{
	ListCell *cell;

	if (candidate->nargs <= list_length(types))
		return false;
	foreach (cell, types)
	{
		if (LookupTypeNameOid(NULL, lfirst(cell), true) !=
			candidate->args[foreach_current_index(cell)])
			return false;
	}
	return true;
}

static void
complete_signature(ObjectWithArgs *function)
{
	FuncCandidateList found;

	if (list_length(function->objname) != 2 ||
		strcmp(strVal(linitial(function->objname)), "windowing") != 0 ||
		list_length(function->objargs) < FEWEST_ARGUMENTS)
		return;
	found = FuncnameGetCandidates(function->objname, -1, NIL, false, false, false, true);
	if (found == NULL || found->next != NULL || !starts_with(found, function->objargs))
		return;
	function->objargs = function->objfuncargs = NIL;
	function->args_unspecified = true;
}

/*
 * A ddl_command_start event trigger.  The statement that it is shown is the one to be
 * run.
 */
Datum
windowing_complete_signatures(PG_FUNCTION_ARGS)
{
	GrantStmt *statement;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	statement = (GrantStmt *) ((EventTriggerData *) fcinfo->context)->parsetree;
	foreach (cell, IsA(statement, GrantStmt) ? statement->objects : NIL)
	{
		if (IsA(lfirst(cell), ObjectWithArgs))
			complete_signature(lfirst(cell));
	}
	PG_RETURN_VOID();
}
