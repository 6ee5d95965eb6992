/*
 * compat.h
 *	  Lets the rest of the source speak to every server as to the newest.
 *
 * A macro that changes a function's arguments must follow that function's
 * declaration, so this file includes the headers concerned.
 */
#ifndef WINDOWING_COMPAT_H
#define WINDOWING_COMPAT_H

#if PG_VERSION_NUM < 150003 || PG_VERSION_NUM >= 190000
#error "windowing supports PostgreSQL 15.3 to 18"
#endif
#if !defined(HAVE_INT128) || SIZEOF_VOID_P < 8
#error "windowing needs a 64-bit platform"
#endif

#include "access/genam.h"
#include "commands/defrem.h"
#include "commands/explain.h"
#include "commands/tablecmds.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "parser/parse_relation.h"
#include "pgstat.h"
#include "rewrite/rewriteManip.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/rangetypes.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM < 160000

/* 16 hides a library's symbols, as our Makefile does, and so exports its functions. */
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name)                                                        \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void);                     \
	const Pg_finfo_record *pg_finfo_##name(void)                                         \
	{                                                                                    \
		static const Pg_finfo_record record = {1};                                       \
		return &record;                                                                  \
	}                                                                                    \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS)

/* 16 made one function of the checks for each kind of object. */
#define object_aclcheck(class, object, role, mode) pg_proc_aclcheck(object, role, mode)
#define object_ownercheck(class, object, role) pg_class_ownercheck(object, role)

/* 16 has these return an error, where they raised one. */
typedef int DateTimeErrorExtra;
#define DecodeDateTime(fields, types, count, type, tm, fraction, offset, extra)          \
	DecodeDateTime(fields, types, count, type, tm, fraction, offset)
#define DecodeTimezoneAbbrev(field, token, type, offset, zone, extra)                    \
	(*(type) = DecodeTimezoneAbbrev(field, token, offset, zone), 0)

/* 16 gave these more to work with. */
#define make_range(type, lower, upper, empty, errors)                                    \
	make_range(type, lower, upper, empty)
#define get_relids_in_jointree(tree, outer_joins, inner_joins)                           \
	get_relids_in_jointree(tree, inner_joins)
#define flatten_join_alias_vars(root, query, node) flatten_join_alias_vars(query, node)
#define generate_join_implied_equalities(root, all, outer, inner, join)                  \
	generate_join_implied_equalities(root, all, outer, inner)
#define EvalPlanQualInit(state, estate, plan, marks, param, results)                     \
	EvalPlanQualInit(state, estate, plan, marks, param)
#define DefineIndex(table, statement, index, parent, constraint, parts, ...)             \
	DefineIndex(table, statement, index, parent, constraint, __VA_ARGS__)
#define tuplesort_getdatum(sort, forward, copy, value, isnull, abbreviation)             \
	tuplesort_getdatum(sort, forward, value, isnull, abbreviation)

#define ExecuteTruncateGuts(tables, oids, logged, behavior, restart, as_owner)           \
	ExecuteTruncateGuts(tables, oids, logged, behavior, restart)

/*
 * 16 lists the generated columns to compute once for inserts and once for updates.  With
 * one list, an update that came first would leave out some that an insert needs.
 */
#define prepare_all_generated_columns(table, estate)                                     \
	ExecInitStoredGenerated(table, estate, CMD_INSERT)

/* 16 keeps the simplified GROUP BY apart from the query's. */
#define processed_groupClause parse->groupClause

/* 16 can presort an aggregate's input, and moved permissions out of the range table. */
#define aggref_forget_presorted(aggref) ((void) (aggref))
#define query_take_permissions(query, pstate) ((void) 0)
#define permissions_of(item) ((item)->p_rte)
#define ExecInitRangeTable(estate, tables, permissions, unpruned)                        \
	ExecInitRangeTable(estate, tables)

#define query_append_items(query, from)                                                  \
	((query)->rtable = list_concat((query)->rtable, (from)->rtable))
#define item_reader(query, rte) ((void) (query), (rte)->checkAsUser)
#define query_check_permissions(query) ExecCheckRTPerms((query)->rtable, true)

/* 16 notes in a Var the outer joins that can make it NULL. */
#define var_forget_outer_joins(var) ((void) (var))

/* 16 renamed the counter. */
#define tuples_returned_by(counts) ((counts)->t_counts.t_tuples_returned)

#else

#include "varatt.h"

#define prepare_all_generated_columns(table, estate) ((void) 0)
#define aggref_forget_presorted(aggref) ((aggref)->aggpresorted = false)
#define query_take_permissions(query, pstate)                                            \
	((query)->rteperminfos = (pstate)->p_rteperminfos)
#define permissions_of(item) ((item)->p_perminfo)
#define query_append_items(query, from)                                                  \
	CombineRangeTables(&(query)->rtable, &(query)->rteperminfos, (from)->rtable,         \
					   (from)->rteperminfos)
#define item_reader(query, rte)                                                          \
	(getRTEPermissionInfo((query)->rteperminfos, rte)->checkAsUser)
#define query_check_permissions(query)                                                   \
	ExecCheckPermissions((query)->rtable, (query)->rteperminfos, true)
#define var_forget_outer_joins(var) ((var)->varnullingrels = NULL)
#define tuples_returned_by(counts_of) ((counts_of)->counts.tuples_returned)

#endif

/* 17 added SET EXPRESSION, infinite intervals, and a timeout that ends workers too. */
#if PG_VERSION_NUM < 170000
#define sets_expression(command) ((void) (command), false)
#define INTERVAL_NOT_FINITE(interval) ((void) (interval), false)
#define disable_transaction_timeout() ((void) 0)
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)
#else
#define sets_expression(command) ((command)->subtype == AT_SetExpression)
#define disable_transaction_timeout()                                                    \
	SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE)
#endif

#if PG_VERSION_NUM < 180000

/* 18 keeps a compact copy of each attribute, and GROUP BY in the range table. */
#define populate_compact_attribute(desc, attribute) ((void) 0)
#define flatten_group_exprs(root, query, node) (node)
#define query_forget_group_rte(query) ((void) 0)
#define forget_grouping_nulls(root, node) (node)

/* 18 has NOT NULL constraints in pg_constraint. */
#define findNotNullConstraintAttnum(table, column) ((HeapTuple) NULL)

/* 18 changed these arguments. */
#define expandRTE(rte, index, levels, returning, ...)                                    \
	expandRTE(rte, index, levels, __VA_ARGS__)
#define ReplaceVarsFromTargetList(node, index, levels, rte, outputs, result, ...)        \
	ReplaceVarsFromTargetList(node, index, levels, rte, outputs, __VA_ARGS__)
#define index_beginscan(heap, index, snapshot, counters, nkeys, norderbys)               \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#ifndef ExecInitRangeTable
#define ExecInitRangeTable(estate, tables, permissions, unpruned)                        \
	ExecInitRangeTable(estate, tables, permissions)
#endif

/* 18 took up C11's way to say this. */
#define pg_noreturn _Noreturn

/* 18 added this kind of column. */
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'

#define allow_unpublished_generated_columns(table) ((void) 0)

#else

/* 18 split explain.h. */
#include "commands/explain_format.h"
#include "commands/explain_state.h"

/* 18 notes in a Var that a grouping set can make it NULL. */
#define forget_grouping_nulls(root, node)                                                \
	remove_nulling_relids(node, bms_make_singleton((root)->group_rtindex), NULL)

static inline void
query_forget_group_rte(Query *query)
{
	if (query->hasGroupRTE)
		query->rtable = list_delete_last(query->rtable);
	query->hasGroupRTE = false;
}

/*
 * 18 refuses to change a published row if its replica identity, which for us is the whole
 * row, has a generated column that is not published.  Our own columns identify the row,
 * so that does no harm.  Call this just before the change.
 */
static inline void
allow_unpublished_generated_columns(Relation table)
{
	PublicationDesc published;

	RelationBuildPublicationDesc(table, &published);
	if (table->rd_pubdesc != NULL && table->rd_rel->relreplident == REPLICA_IDENTITY_FULL)
	{
		table->rd_pubdesc->gencols_valid_for_update = true;
		table->rd_pubdesc->gencols_valid_for_delete = true;
	}
}

#endif

/* pgstat_count_heap_getnext(), many times over. */
static inline void
pgstat_count_heap_getnexts(Relation relation, int count)
{
	if (pgstat_should_count_relation(relation))
		tuples_returned_by(relation->pgstat_info) += count;
}

#endif
