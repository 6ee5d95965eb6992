/*
 * tree.h
 *	  Looking through a parsed query, and building pieces of one.
 */
#ifndef WINDOWING_TREE_H
#define WINDOWING_TREE_H

#include "compat.h"
#include "plan/match.h"

pg_noreturn extern void query_refuse(const char *reason, const char *hint);

extern List *tree_levels(Query *query);
extern List *tree_subqueries(Query *query);
extern List *tree_tables(Query *query);
extern List *tree_generators(const Query *query);
extern int tree_count_generators(Query *query);
extern bool tree_has_generator(Query *query);
extern bool tree_is_windowed(Query *query);
extern bool tree_groups(const Query *query);
extern bool tree_is_row_by_row(const Query *query);
extern bool tree_appends_only(const Query *query);
extern bool tree_is_union_all(const Query *query);
extern bool tree_contains(Node *expression, List *sought);
extern bool tree_reads_outer_level(Node *expression);
extern List *tree_windows_used(const Query *query);
extern List *tree_conjuncts(Node *condition);
extern int tree_collect_conditions(const Query *rows, Node *jointree, List **conditions);
extern List *tree_outputs(const Query *query);
extern Bitmapset *tree_items_read(const Query *query, Node *expression);
extern List *tree_item_columns(const RangeTblEntry *rte);
extern Bitmapset *tree_columns_read(Query *query, Oid table);

extern RangeTblRef *tree_reference(int index);
extern RangeTblEntry *tree_subquery(Query *subquery, const char *alias, bool lateral);
extern RangeTblEntry *tree_empty_row(void);
extern int tree_add_item(Query *query, RangeTblEntry *rte);
extern TargetEntry *tree_add_output(Query *query, Expr *expression, const char *name);
extern void tree_group_by(Query *query, TargetEntry *entry);
extern char *tree_unused_name(List *entries, const char *wanted);

#endif
