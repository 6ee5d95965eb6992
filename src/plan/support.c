/*
 * support.c
 *	  The planner support functions.
 *
 * Their first job is done by existing: to call one, the planner loads this library, which
 * installs our hooks in time for the same query.  They are also our one chance to change
 * that query without being preloaded; see shorthand.c, inline.c and narrow.c.
 */
#include "postgres.h"

#include "nodes/supportnodes.h"

#include "compat.h"
#include "function/table.h"
#include "plan/inline.h"
#include "plan/match.h"
#include "plan/narrow.h"
#include "plan/paths.h"
#include "plan/shorthand.h"

PG_FUNCTION_INFO_V1(windowing_support);
PG_FUNCTION_INFO_V1(windowing_expand);
PG_FUNCTION_INFO_V1(windowing_shift);

/* No plan calls windowing.shift(), but the script of release 0.1.0 declares it. */
Datum
windowing_shift(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMP(time_clamp(time_add(PG_GETARG_TIMESTAMP(0), PG_GETARG_INT64(1))));
}

/*
 * Outside the planner there is no query, or only a dummy one.  Once the planner has made
 * its array of relations, it is too late to change the query.
 */
static bool
may_change_query(const PlannerInfo *root)
{
	return enable_panes && root != NULL && root->parse != NULL &&
		   root->parse->jointree != NULL && root->simple_rel_array == NULL;
}

/* The support function of the generators. */
Datum
windowing_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	FuncExpr *expanded;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	expanded = shorthand_expand(request->root, request->fcall);
	if (expanded == NULL && may_change_query(request->root))
		narrow_scans(request->root, request->fcall->funcid);
	PG_RETURN_POINTER(expanded);
}

/* The support function of the table forms, and of shorthands that are not generators. */
Datum
windowing_expand(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	if (may_change_query(request->root) && function_is_table_form(request->fcall->funcid))
		inline_table_forms(request->root);
	PG_RETURN_POINTER(shorthand_expand(request->root, request->fcall));
}
