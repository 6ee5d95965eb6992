/*
 * guard.c
 *	  Running code that may fail, without failing the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "stream/guard.h"

/* Would the same error strike any row, or this one only some of the time? */
static bool
is_beyond_the_row(int code)
{
	static const int categories[] = {
		ERRCODE_CONNECTION_EXCEPTION,
		ERRCODE_FEATURE_NOT_SUPPORTED,
		ERRCODE_INVALID_TRANSACTION_STATE,
		ERRCODE_INVALID_SCHEMA_NAME,
		ERRCODE_TRANSACTION_ROLLBACK,
		ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
		ERRCODE_INSUFFICIENT_RESOURCES,
		ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		ERRCODE_SYSTEM_ERROR,
		ERRCODE_CONFIG_FILE_ERROR,
		ERRCODE_FDW_ERROR,
		ERRCODE_INTERNAL_ERROR,
	};

	for (size_t i = 0; i < lengthof(categories); i++)
	{
		if (ERRCODE_TO_CATEGORY(code) == categories[i])
			return true;
	}
	return false;
}

/*
 * Do some work in a subtransaction, and return its error, if it is one that a
 * row could cause or if "any_error".  A cancellation always goes through.
 *
 * Before 18, a SQL function that fails cleans up only if it was last set up in the
 * subtransaction that aborts.  So an expression that has also run unguarded must be
 * thrown away after an error.
 */
ErrorData *
guard_call(void (*work)(void *arg), void *arg, bool any_error)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;

	if (error != NULL &&
		(ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
		 (!any_error && is_beyond_the_row(error->sqlerrcode))))
		ReThrowError(error);
	return error;
}
