/*
 * bookkeeping.c
 *	  The tables in which a stream keeps its progress, its queue and its open windows.
 *
 * They are ordinary tables beside the stream's own, with the same owner.  So a dump that
 * has the stream has them, and whoever can dump or restore the one can do so with the
 * others.  Each carries a label: a rule (see rules.c) that names the stream.  Nothing of
 * the stream's names them in turn, so it also restores without them, and they are then
 * made afresh.
 *
 * We use them as PostgreSQL uses its catalogs, without the executor, so no privilege,
 * rule or trigger applies.  Their owner can alter them and write to them, which may make
 * the stream wrong but must never crash the server.  So a table's form is checked each
 * time it is opened, and packed bytes are of types that SQL cannot forge.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_rewrite.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/base/btree.h"
#include "stream/base/depends.h"
#include "stream/base/relations.h"
#include "stream/catalog/bookkeeping.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/rules.h"

/* The name of each table's label, and the end of the table's own. */
static const char *const label_names[BOOKKEEPING_TABLES] = {
	[PROGRESS_TABLE] = "windowing_progress", [QUEUE_TABLE] = "windowing_queue",
	[STATE_TABLE] = "windowing_state",		 [VALUES_TABLE] = "windowing_values",
	[RECENT_TABLE] = "windowing_recent",	 [CLOCKS_TABLE] = "windowing_clocks",
};

/* NULL if it has been dropped. */
static Form_pg_rewrite
find_rule(Relation rules, Oid rule)
{
	HeapTuple tuple = get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, rule);

	return tuple ? (Form_pg_rewrite) GETSTRUCT(tuple) : NULL;
}

/* If a rule is a label, note its table, unless one has been found for that job. */
static void
consider_label(Bookkeeping *books, Relation rules, Oid rule, bool tied)
{
	Form_pg_rewrite form = find_rule(rules, rule);

	for (int i = 0; form != NULL && i < BOOKKEEPING_TABLES; i++)
	{
		if (OidIsValid(books->tables[i]) ||
			namestrcmp(&form->rulename, label_names[i]) != 0)
			continue;

		/* Anyone can label a table of their own, in the hope of being sent rows. */
		if (tied || relation_owner(form->ev_class) == relation_owner(books->stream) ||
			list_member_oid(
				dependents_on_table(books->stream, RelationRelationId, DEPENDENCY_AUTO),
				form->ev_class))
		{
			books->tables[i] = form->ev_class;
			books->labels[i] = rule;
		}
	}
}

/* Takes no lock on the stream or its tables, so that a writer can call it. */
Bookkeeping
bookkeeping_find(Oid stream)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	Bookkeeping books = {.stream = stream, .tied = true};
	ListCell *cell;

	foreach (cell, dependencies_of(RewriteRelationId, stream_rule(stream)))
	{
		if (((Form_pg_depend) lfirst(cell))->refclassid == RewriteRelationId)
			consider_label(&books, rules, ((Form_pg_depend) lfirst(cell))->refobjid,
						   true);
	}
	for (int i = 0; i < STATE_TABLE; i++)
		books.tied &= OidIsValid(books.tables[i]);

	/* A restore does not bring the ties back. */
	foreach (cell, books.tied ? NIL
							  : dependents_on_table(stream, RewriteRelationId,
													DEPENDENCY_NORMAL))
		consider_label(&books, rules, lfirst_oid(cell), false);
	table_close(rules, AccessShareLock);
	return books;
}

/* Lock a table for reading, if it is there.  Returns false if that would wait. */
bool
bookkeeping_try_lock(const Bookkeeping *books, BookkeepingTable which)
{
	return !OidIsValid(books->tables[which]) ||
		   ConditionalLockRelationOid(books->tables[which], AccessShareLock);
}

static DefElem *
parameter(const char *name, const char *value)
{
	return makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1);
}

/* Vacuum never truncates these tables, as its lock would hold up steps and writers. */
static Datum
storage_parameters(BookkeepingTable which, bool for_toast)
{
	List *parameters = list_make1(parameter("vacuum_truncate", "false"));

	/* A chunk fills a page, and is not worth moving out of line. */
	if (which == QUEUE_TABLE && !for_toast)
		parameters = list_concat(
			parameters, list_make3(parameter("toast_tuple_target", "8160"),
								   parameter("autovacuum_vacuum_scale_factor", "0"),
								   parameter("autovacuum_vacuum_threshold", "10000")));

	/* Leave room for a row's next version on the same page. */
	if ((which == STATE_TABLE || which == VALUES_TABLE) && !for_toast)
		parameters = lappend(parameters, parameter("fillfactor", "70"));
	return transformRelOptions((Datum) 0, parameters, NULL, NULL, false, false);
}

/* A new table in a published schema would stop every subscriber, for lack of its twin. */
Oid
bookkeeping_schema(Oid stream)
{
	Oid schema = get_rel_namespace(stream);

	return OidIsValid(schema) && GetSchemaPublications(schema) == NIL
			   ? schema
			   : get_namespace_oid("windowing", false);
}

/* A table's name must be free as that of a type, too. */
static char *
choose_name(Oid stream, const char *suffix, Oid schema)
{
	const char *base =
		OidIsValid(stream) ? get_rel_name(stream) : psprintf("explain_%d", MyProcPid);
	char *name = ChooseRelationName(base, NULL, suffix, schema, false);

	for (int i = 1; SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name),
										  ObjectIdGetDatum(schema));
		 i++)
		name =
			ChooseRelationName(base, NULL, psprintf("%s_%d", suffix, i), schema, false);
	return name;
}

/*
 * Refuse to make a table if the stream has one already that belongs to another role.
 * That happens on restoring a dump that was made just after the stream changed owner.
 */
static void
check_unclaimed(Oid stream, BookkeepingTable which)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	ListCell *cell;

	foreach (cell, dependents_on_table(stream, RewriteRelationId, DEPENDENCY_NORMAL))
	{
		Form_pg_rewrite rule = find_rule(rules, lfirst_oid(cell));

		if (rule != NULL && namestrcmp(&rule->rulename, label_names[which]) == 0)
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("table %s and stream \"%s\" have different owners",
					   relation_qualified_name(rule->ev_class), get_rel_name(stream)),
				errhint(
					"Give them the same one with ALTER TABLE, or drop that table if it is not the stream's."));
	}
	table_close(rules, AccessShareLock);
}

/* A domain's constraints are other tables' business, so a column has its base type. */
void
bookkeeping_describe_column(TupleDesc desc, int position, const char *name,
							Form_pg_attribute like)
{
	AttrNumber attnum = (AttrNumber) (position + 1);

	TupleDescInitEntry(desc, attnum, name, getBaseType(like->atttypid), -1, 0);
	if (OidIsValid(like->attcollation))
		TupleDescInitEntryCollation(desc, attnum, like->attcollation);
}

/*
 * This is not done by CREATE TABLE, since the owner need not have the right to create in
 * the schema any more, and default privileges and the default access method must not
 * apply.  The table is stored as is best for one of the kind "like".  There is no stream
 * if its query is only being explained.
 */
Oid
bookkeeping_create_beside(Oid stream, const char *suffix, TupleDesc desc,
						  BookkeepingTable like)
{
	Oid schema = bookkeeping_schema(stream);
	Oid table = heap_create_with_catalog(
		choose_name(stream, suffix, schema), schema, get_rel_tablespace(stream),
		InvalidOid, InvalidOid, InvalidOid,
		OidIsValid(stream) ? relation_owner(stream) : GetUserId(), HEAP_TABLE_AM_OID,
		desc, NIL, RELKIND_RELATION, RELPERSISTENCE_PERMANENT, false, false,
		ONCOMMIT_NOOP, storage_parameters(like, false), false, false, true, InvalidOid,
		NULL);

	CommandCounterIncrement();
	NewRelationCreateToastTable(table, storage_parameters(like, true));
	return table;
}

/* Give a table the rule that says which stream it belongs to, and return that rule. */
Oid
bookkeeping_label(Oid table, const char *name, Oid stream)
{
	NullableDatum value = {ObjectIdGetDatum(stream), false};

	return rule_write(table, name,
					  list_make1(rule_constant("stream", REGCLASSOID, value)), NIL, NIL);
}

/* The stream whose progress table this is, or InvalidOid. */
Oid
bookkeeping_stream_of(Oid progress)
{
	ListCell *cell;

	foreach (cell, definition_list())
	{
		if (bookkeeping_find(lfirst_oid(cell)).tables[PROGRESS_TABLE] == progress)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Make one of the tables, and return it open and locked. */
Relation
bookkeeping_create(Bookkeeping *books, BookkeepingTable which, TupleDesc desc)
{
	Oid table;

	check_unclaimed(books->stream, which);
	table = bookkeeping_create_beside(books->stream, label_names[which], desc, which);
	books->labels[which] = bookkeeping_label(table, label_names[which], books->stream);
	books->tables[which] = table;
	books->tied = false;
	return table_open(table, NoLock);
}

/* The stream's rule must no longer be tied to the table. */
void
bookkeeping_drop(Bookkeeping *books, BookkeepingTable which)
{
	if (OidIsValid(books->tables[which]))
		performDeletion(&(ObjectAddress){RelationRelationId, books->tables[which], 0},
						DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	books->tables[which] = books->labels[which] = InvalidOid;
	CommandCounterIncrement();
}

/* Index some columns, counted from zero.  Those of a primary key must be NOT NULL. */
Oid
bookkeeping_add_index(Relation table, List *columns, bool primary)
{
	IndexStmt *statement = makeNode(IndexStmt);
	Oid index;
	ListCell *cell;

	statement->accessMethod = DEFAULT_INDEX_TYPE;
	statement->primary = statement->unique = statement->isconstraint = primary;

	/* It goes where its table is, since no right to any other tablespace is checked. */
	statement->tableSpace = get_tablespace_name(table->rd_rel->reltablespace);
	statement->reset_default_tblspc = true;
	foreach (cell, columns)
	{
		IndexElem *column = makeNode(IndexElem);

		column->name = get_attname(RelationGetRelid(table),
								   (AttrNumber) (lfirst_int(cell) + 1), false);
		statement->indexParams = lappend(statement->indexParams, column);
	}
	index = DefineIndex(RelationGetRelid(table), statement, InvalidOid, InvalidOid,
						InvalidOid, -1, false, false, false, false, true)
				.objectId;
	CommandCounterIncrement();
	return index;
}

/* For a table with no primary key, so that a subscriber can follow its updates. */
void
bookkeeping_identify_by_row(Relation table)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple =
		SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(RelationGetRelid(table)));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(table));
	((Form_pg_class) GETSTRUCT(tuple))->relreplident = REPLICA_IDENTITY_FULL;
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}

/*
 * Warn of any publication FOR ALL TABLES, since the bookkeeping cannot be kept out of it.
 */
void
bookkeeping_warn_if_published(Oid stream)
{
	if (GetAllTablesPublications() != NIL)
		ereport(
			WARNING,
			errmsg(
				"a publication FOR ALL TABLES includes the new bookkeeping tables of stream %s",
				relation_qualified_name(stream)),
			errhint(
				"Its subscribers stop until they have tables of the same names. Create those, or list the tables to publish."));
}

/* REINDEX CONCURRENTLY has a twin of the primary key for a while. */
static bool
is_primary_key(Relation index)
{
	return index->rd_index->indisprimary || !index->rd_index->indisvalid;
}

/* Can a table be used without the executor, as one that starts with these columns? */
bool
bookkeeping_fits(Relation table, TupleDesc desc)
{
	bool fits = table->rd_rel->relam == HEAP_TABLE_AM_OID &&
				table->rd_rel->relkind == RELKIND_RELATION &&
				RelationIsPermanent(table) &&
				RelationGetNumberOfAttributes(table) >= desc->natts;
	ListCell *cell;

	for (int i = 0; fits && i < desc->natts; i++)
	{
		Form_pg_attribute has = TupleDescAttr(RelationGetDescr(table), i);

		fits = has->atttypid == TupleDescAttr(desc, i)->atttypid &&
			   has->attcollation == TupleDescAttr(desc, i)->attcollation &&
			   !has->attgenerated;
	}
	for (int i = desc->natts; fits && i < RelationGetNumberOfAttributes(table); i++)
		fits = !TupleDescAttr(RelationGetDescr(table), i)->attnotnull;
	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		fits &= RelationGetIndexExpressions(index) == NIL &&
				RelationGetIndexPredicate(index) == NIL &&
				!index->rd_index->indisexclusion &&
				(!index->rd_index->indisunique || is_primary_key(index)) &&
				index->rd_index->indimmediate;
		index_close(index, AccessShareLock);
	}
	return fits;
}

pg_noreturn static void
altered(const Bookkeeping *books, Relation table)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("table \"%s\" of stream \"%s\" is incomplete or has been altered by hand",
			   RelationGetRelationName(table), get_rel_name(books->stream)),
		errhint(
			"If a restore is running, wait for it to finish. Otherwise put its columns and indexes back as they were."));
}

Relation
bookkeeping_open(const Bookkeeping *books, BookkeepingTable which, TupleDesc desc,
				 LOCKMODE lock)
{
	Relation table = try_table_open(books->tables[which], lock);

	if (table == NULL)
		definition_damaged(books->stream, "One of its bookkeeping tables is missing.");
	if (!bookkeeping_fits(table, desc))
		altered(books, table);
	return table;
}

/* Open what bookkeeping_add_index() made.  A distributed table has no primary key. */
Relation
bookkeeping_open_index(const Bookkeeping *books, Relation table, List *columns,
					   bool primary)
{
	Oid index = index_find(table, columns, primary);

	if (!OidIsValid(index) && primary)
		index = index_find(table, columns, false);
	if (!OidIsValid(index))
		altered(books, table);
	return index_open(index, NoLock);
}
