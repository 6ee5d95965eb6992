/*
 * relations.c
 *	  Naming relations in SQL, finding their owners, and running DDL on them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/base/relations.h"

/* InvalidOid if there is no such relation. */
Oid
relation_owner(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

char *
relation_qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* The name as users would write it, whatever their search_path. */
char *
relation_usual_name(Oid relid)
{
	char *schema = get_namespace_name(get_rel_namespace(relid));

	return quote_qualified_identifier(strcmp(schema, "public") == 0 ? NULL : schema,
									  get_rel_name(relid));
}

/* Run DDL as the user would, so that rights are checked and event triggers see it. */
void
run_statement(const char *statement)
{
	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
}
