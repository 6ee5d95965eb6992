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
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/memutils.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(windowing_complete_signatures);

/*
 * The functions that have gained arguments, with the number that release 0.1.0 gave them.
 */
static const struct
{
	const char *name;
	int nargs;
} released[] = {{"create_stream", 14},
				{"alter_stream", 13},
				{"drop_stream", 2},
				{"repair", 3},
				{"verify", 3}};

static bool
has_released_form(const ObjectWithArgs *function)
{
	for (size_t i = 0; i < lengthof(released); i++)
	{
		if (equal(function->objname, list_make2(makeString("windowing"),
												makeString(pstrdup(released[i].name)))))
			return list_length(function->objargs) == released[i].nargs;
	}
	return false;
}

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
	FuncCandidateList found =
		has_released_form(function)
			? FuncnameGetCandidates(function->objname, -1, NIL, false, false, false, true)
			: NULL;
	MemoryContext caller;

	while (found != NULL && !starts_with(found, function->objargs))
		found = found->next;
	if (found == NULL)
		return;

	/* An event trigger's own memory is freed before the statement runs. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(function));
	for (int i = list_length(function->objargs); i < found->nargs; i++)
		function->objargs =
			lappend(function->objargs, makeTypeNameFromOid(found->args[i], -1));
	function->objfuncargs = NIL;
	MemoryContextSwitchTo(caller);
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
