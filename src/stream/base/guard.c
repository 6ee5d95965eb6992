/*
 * guard.c
 *	  Running code that may fail, without failing the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "stream/base/guard.h"

/* Has a table, a setting or some other named thing not been found? */
static bool
is_about_a_name(int sqlstate)
{
	return sqlstate == ERRCODE_UNDEFINED_OBJECT || sqlstate == ERRCODE_UNDEFINED_TABLE ||
		   sqlstate == ERRCODE_UNDEFINED_FUNCTION ||
		   sqlstate == ERRCODE_UNDEFINED_COLUMN || sqlstate == ERRCODE_UNDEFINED_SCHEMA;
}

/*
 * A SQLSTATE says little about the cause.  A value can be a syntax error, as for
 * to_tsquery(), or an unsupported feature, as NaN is for an integer, and some extensions
 * report every bad value as an internal error.  So the row is to blame unless the error
 * is plainly the server's, or is about a right, a name or a function's own SQL.
 */
Blame
error_blame(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_FDW_ERROR:
			return BLAME_SERVER;
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
			return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ? BLAME_SERVER
																   : BLAME_ROW_PERHAPS;
		case ERRCODE_INTERNAL_ERROR:
			return error->sqlerrcode == ERRCODE_INTERNAL_ERROR ? BLAME_ROW : BLAME_SERVER;
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			return error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
						   is_about_a_name(error->sqlerrcode) ||
						   error->internalquery != NULL
					   ? BLAME_ROW_PERHAPS
					   : BLAME_ROW;
		default:
			return BLAME_ROW;
	}
}

/*
 * Do some work in a subtransaction, and return its error, or NULL.  An error with a blame
 * beyond "worst" is raised again, and so is a cancellation.
 *
 * Before 18, a SQL function that fails cleans up only if it was last set up in the
 * subtransaction that aborts.  So an expression that has also run unguarded must be
 * thrown away after an error.
 */
ErrorData *
guard_call(void (*work)(void *arg), void *arg, Blame worst)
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
		 error_blame(error) > worst))
		ReThrowError(error);
	return error;
}

/* Do some work and roll it back, locks included.  What it has allocated stays. */
void
guard_undo(void (*work)(void *arg), void *arg)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	if (error != NULL)
		ReThrowError(error);
}
