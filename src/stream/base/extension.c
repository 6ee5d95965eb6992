/*
 * extension.c
 *	  The extension's own objects, and whether they are those that this library expects.
 *
 * Between installing a release's files and ALTER EXTENSION UPDATE, the new library runs
 * with the old objects.  Queries, capture and the status work then, and steps wait.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_rewrite_d.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/base/extension.h"

static Oid
find_rule(Oid table, const char *name)
{
	return GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(table),
						   CStringGetDatum(name));
}

/* InvalidOid if the relation is no stream, inner or other.  Takes no lock. */
Oid
stream_rule(Oid table)
{
	Oid rule = find_rule(table, STREAM_RULE_NAME);

	return OidIsValid(rule) ? rule : find_rule(table, INNER_RULE_NAME);
}

/* Is a table an inner stream, which keeps a part of another stream's query? */
bool
stream_is_inner(Oid table)
{
	return !OidIsValid(find_rule(table, STREAM_RULE_NAME)) &&
		   OidIsValid(find_rule(table, INNER_RULE_NAME));
}

bool
extension_exists(void)
{
	return OidIsValid(get_extension_oid("windowing", true));
}

static char *
installed_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(extensions, Anum_pg_extension_oid,
												get_extension_oid("windowing", false));
	bool isnull;
	char *version =
		tuple == NULL
			? pstrdup("")
			: TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion,
											   RelationGetDescr(extensions), &isnull));

	table_close(extensions, AccessShareLock);
	return version;
}

bool
extension_is_current(void)
{
	return strcmp(installed_version(), EXTENSION_VERSION) == 0;
}

/* The remedy is in the message, since that is all that windowing.streams shows. */
void
extension_check_current(void)
{
	if (!extension_is_current())
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"extension \"windowing\" is at version %s, but this session's library is %s; run ALTER EXTENSION windowing UPDATE",
				installed_version(), EXTENSION_VERSION),
			errdetail("Writes are still captured, and nothing is lost."),
			errhint(
				"Run ALTER EXTENSION windowing UPDATE. If that has been done, connect again."));
}

Oid
extension_relation(const char *name)
{
	Oid relation = get_relname_relid(name, get_namespace_oid("windowing", false));

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"windowing.%s\" does not exist", name));
	return relation;
}

/* InvalidOid if the installed version has no such type. */
Oid
extension_type(const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_namespace_oid("windowing", false)));
}

/* Refuse something stored, such as "a queued chunk", whose format we do not know. */
void
extension_unknown_format(const char *what, int format)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("%s has format %d, which windowing %s cannot read", what, format,
			   EXTENSION_VERSION),
		errhint(
			"A later release wrote it. Install that release and connect again; nothing has been changed."));
}
