/*
 * replace.c
 *	  Replacing a stream's query.
 *
 * The stream keeps its tables, its clock and its final rows.  A plain one keeps its open
 * windows too, without their states, and the next step recomputes them.  A composite one
 * gets new inner streams, which load as they would have at first.
 *
 * The caller has stopped the writers, and has had the stream take in its queue if it
 * could.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "citus/citus.h"
#include "stream/api/advice.h"
#include "stream/api/define.h"
#include "stream/api/replace.h"
#include "stream/base/extension.h"
#include "stream/catalog/fit.h"
#include "stream/catalog/triggers.h"
#include "stream/query/tree.h"
#include "stream/step/prepare.h"
#include "stream/step/rework.h"

pg_noreturn static void
refuse(const Draft *old, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
		errmsg("the new query of stream \"%s\" must have the same windows and keys",
			   get_rel_name(old->definition->stream)),
		errdetail_internal("%s", detail),
		errhint(
			"Make a second stream. Or drop this one with keep_table => true, change the table, and create the new one with use_existing => true."));
}

static bool
same_windows(const StreamQuery *a, const StreamQuery *b)
{
	return specs_are_equal(&a->spec, &b->spec) && a->per_row == b->per_row;
}

/* Is each generator of some drafts like one of some others? */
static bool
has_windows_of(List *drafts, List *others)
{
	ListCell *one;
	ListCell *other;

	foreach (one, drafts)
	{
		const StreamQuery *query = ((Draft *) lfirst(one))->query;
		bool found = query->composite;

		foreach (other, query->composite ? NIL : others)
			found |= !((Draft *) lfirst(other))->query->composite &&
					 same_windows(query, ((Draft *) lfirst(other))->query);
		if (!found)
			return false;
	}
	return true;
}

static bool
same_column(const Draft *old, int was, const StreamQuery *query, int is)
{
	const TargetEntry *entry = is >= 0 ? list_nth(query->outputs, is) : NULL;
	Node *before =
		was >= 0 ? (Node *) list_nth_node(TargetEntry, old->query->outputs, was)->expr
				 : NULL;

	if (entry == NULL || before == NULL)
		return is == was;
	return strcmp(entry->resname, fit_column_name(old->definition, PART_RESULT, was)) ==
			   0 &&
		   exprType((Node *) entry->expr) == exprType(before) &&
		   exprCollation((Node *) entry->expr) == exprCollation(before);
}

/* The grouping sets that a key is in, as sets.c writes them; NULL if it is in all. */
static Node *
sets_of_key(const StreamQuery *query, int key)
{
	const CaseExpr *choice = list_nth(query->windowed.keys, key);
	const ScalarArrayOpExpr *test =
		query->nsets > 1 && IsA(choice, CaseExpr)
			? (ScalarArrayOpExpr *) linitial_node(CaseWhen, choice->args)->expr
			: NULL;

	return test != NULL && IsA(test, ScalarArrayOpExpr) ? lsecond(test->args) : NULL;
}

/* What can be told before any inner stream is made. */
static void
check_same_keys(const Draft *old, const StreamQuery *query)
{
	const StreamQuery *was = old->query;
	bool same = list_length(was->key_outputs) == list_length(query->key_outputs) &&
				was->nsets == query->nsets;

	if (was->composite != query->composite)
		refuse(
			old,
			"One of the two is a single GROUP BY, whose rows have a key, and the other is not.");
	if (!same_column(old, was->start_output, query, query->start_output) ||
		!same_column(old, was->end_output, query, query->end_output))
		refuse(old, "It groups by other bounds, or gives them other names or types.");
	for (int i = 0; same && i < list_length(query->key_outputs); i++)
		same = same_column(old, list_nth_int(was->key_outputs, i), query,
						   list_nth_int(query->key_outputs, i)) &&
			   (query->composite || equal(sets_of_key(was, i), sets_of_key(query, i)));
	if (!same && !query->composite)
		refuse(
			old,
			"GROUP BY must have the same keys in the same order, with the same names and types.");
}

static void
check_same_windows(List *old_drafts, List *drafts)
{
	const Draft *old = llast(old_drafts);
	const StreamQuery *was = old->query;
	const StreamQuery *is = ((Draft *) llast(drafts))->query;

	if (!has_windows_of(old_drafts, drafts) || !has_windows_of(drafts, old_drafts) ||
		was->division.by_end != is->division.by_end ||
		was->division.length != is->division.length)
		refuse(old, "Its windows are of another kind, length, zone or origin.");
	if (was->processing_time != is->processing_time || was->has_clock != is->has_clock ||
		was->chained != is->chained)
		refuse(
			old,
			"Its time comes from a table, from a stream or from now(), and the old one's from another of those.");
}

static void
drop_inner_streams(const Definition *old)
{
	ObjectAddresses *tables = new_object_addresses();
	ListCell *cell;

	foreach (cell, definition_tables(old, PART_INNER))
		add_exact_object_address(
			&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0}, tables);
	performMultipleDeletions(tables, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

static List *
tables_in_both(List *tables, List *others)
{
	return list_difference_oid(tables, list_difference_oid(tables, others));
}

/* A table that changes from a source to a followed one, or back, needs other triggers. */
static void
move_triggers(const Draft *old, const Draft *own)
{
	Oid stream = own->definition->stream;
	List *kept = list_concat(tables_in_both(sources_oids(old->query->sources),
											sources_oids(own->query->sources)),
							 tables_in_both(sources_oids(old->query->followed),
											sources_oids(own->query->followed)));

	triggers_drop(stream,
				  list_difference_oid(sources_oids(query_tables(old->query)), kept));
	triggers_create(stream, own->query, kept);
}

/* Each source's table and time, and then each followed table. */
static List *
describe_tables(const StreamQuery *query)
{
	List *description = NIL;
	ListCell *cell;

	foreach (cell, list_concat_copy(query->sources, query->followed))
	{
		const Source *source = lfirst(cell);
		Node *time = (Node *) copyObject(source->time);

		ChangeVarNodes(time, (int) source->index, 1, 0);
		description =
			lappend(description, list_make2(list_make1_oid(source->relid), time));
	}
	return description;
}

static void
start_inner_streams(List *drafts, const Legacy *legacy)
{
	ListCell *cell;

	foreach (cell, drafts)
	{
		const Draft *draft = lfirst(cell);
		Progress progress;

		if (!draft->definition->is_inner)
			continue;
		progress = define_first_progress(draft);
		rework_inherit(&progress, legacy);
	}
}

/* Print what a part has of an option, if any column that this reads has been renamed. */
static char *
print_if_renamed(const Query *part, List *expressions)
{
	const RangeTblEntry *table = linitial(part->rtable);
	List *rtable = copyObject(part->rtable);
	StringInfo printed = makeStringInfo();
	bool renamed = false;
	List *context;
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) expressions, 0))
	{
		const Var *column = lfirst(cell);

		renamed |= column->varno == 1 && column->varattno > 0 &&
				   (column->varattno > list_length(table->eref->colnames) ||
					strcmp(strVal(list_nth(table->eref->colnames, column->varattno - 1)),
						   get_attname(table->relid, column->varattno, false)) != 0);
	}
	if (!renamed)
		return NULL;
	context = deparse_context_for_plan_tree(
		&(PlannedStmt){.rtable = rtable}, select_rtable_names_for_explain(rtable, NULL));
	foreach (cell, expressions)
		appendStringInfo(printed, "%s%s", printed->len ? ", " : "",
						 deparse_expression(lfirst(cell), context, false, false));
	return printed->data;
}

/* The options that are SQL will be parsed again, and so must have today's names. */
static void
follow_renamed_columns(const Draft *old, const bool *given, Options *options)
{
	static const OptionId ids[] = {OPTION_EARLY, OPTION_CLOSE_WHEN, OPTION_CLOCK_BY};
	static const DefinitionPart parts[] = {PART_EARLY, PART_CLOSE_WHEN, PART_CLOCK_BY};

	for (size_t i = 0; i < lengthof(ids); i++)
	{
		const Query *part = old->definition->parts[parts[i]];
		char *printed;

		if (given[ids[i]] || part == NULL)
			continue;
		printed = print_if_renamed(
			part, ids[i] == OPTION_CLOCK_BY
					  ? list_truncate(get_tlist_exprs(part->targetList, false),
									  list_length(old->query->clock_values))
					  : list_make1(part->jointree->quals));
		if (printed != NULL)
			options->values[ids[i]].value = CStringGetTextDatum(printed);
	}
}

/*
 * Returns the new drafts, which have been stored.  "given" is as for define_store().
 *
 * All that is needed of the old stream is read first.  Its rule is then emptied, since
 * that would keep the old inner streams and columns from being dropped.  The rest follows
 * the order in which a new stream is made.
 */
List *
replace_query(List *old_drafts, Query *parsed, const Options *options, bool *given)
{
	const Draft *old = llast(old_drafts);
	Oid stream = old->definition->stream;
	Draft *own = build_analyze(parsed, options);
	Clocking clocking = rework_clocking(old->query);
	List *old_sources = build_sources(old_drafts);
	bool new_clocks = given[OPTION_CLOCK_BY];
	Legacy legacy;
	List *drafts;
	ListCell *cell;

	if (citus_is_read_by(own->query->query))
		query_refuse(
			"it reads a table of Citus, and the stream is not distributed",
			"Drop the stream with keep_table, and create it again with use_existing.");
	check_same_keys(old, own->query);
	if (!own->query->composite)
		check_same_windows(old_drafts, list_make1(own));
	legacy = rework_survey(stream);
	follow_renamed_columns(old, given, &own->definition->options);

	definition_erase(stream);
	drop_inner_streams(old->definition);
	fit_to_new_query(own->definition, own->query, old->definition, old->query);
	drafts = build_family(own);
	check_same_windows(old_drafts, drafts);
	fit_late_table(own->definition, old->definition,
				   list_length(build_sources(drafts)) > 1);
	define_check_sources(drafts);
	build_choose_reads(drafts, true);
	given[OPTION_EARLY] = given[OPTION_CLOSE_WHEN] = given[OPTION_CLOCK_BY] = true;
	define_store(drafts, given);
	foreach (cell, drafts)
	{
		if (lfirst(cell) != own)
			triggers_create(((Draft *) lfirst(cell))->definition->stream,
							((Draft *) lfirst(cell))->query, NIL);
	}
	move_triggers(old, own);

	rework_windows(stream,
				   own->query->composite
					   ? !equal(old_sources, build_sources(drafts))
					   : !equal(describe_tables(old->query), describe_tables(own->query)),
				   &legacy);
	rework_clocks(stream, clocking, new_clocks);
	prepare_only(stream);
	start_inner_streams(drafts, &legacy);
	advise(drafts);
	return drafts;
}
