/*
 * family.c
 *	  One step of a composite stream and all its inner streams.
 *
 * They must act as one stream.  So they all read with one snapshot, their late rows go to
 * one table, and those that read tables have one clock.
 *
 * A step moves its clock halfway through, once it has seen its rows and before it settles
 * any window.  With a shared clock it must first wait for the others to have seen theirs.
 * So at that point each such step runs the next, and goes on when that has returned:
 *
 *		first:	take rows ------------------------------------> tick, settle
 *		second:			   \--> take rows --> tick, settle --/
 *
 * The inner streams that read other streams come next, and the composite stream last.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "stream/base/snapshots.h"
#include "stream/catalog/selection.h"
#include "stream/catalog/triggers.h"
#include "stream/state/kind.h"
#include "stream/step/composite.h"
#include "stream/step/family.h"
#include "stream/step/prepare.h"

typedef struct Member
{
	Oid relid;
	List *sources;
	bool shares_clock;
	Window repair;
	int64 rows_in;
} Member;

typedef struct Family
{
	Composite *outer;
	StepRequest request;
	SharedStep shared;
	List *members;
	int next; /* to look at, for one that shares the clock */
	int64 lowered;
} Family;

/* List the inner streams.  This locks each, so call it before taking the snapshot. */
static List *
list_members(const Stream *stream, const Progress *progress)
{
	List *members = NIL;
	ListCell *cell;
	ListCell *source;

	foreach (cell, stream_inner_streams(stream->definition))
	{
		const Definition *definition = definition_read(lfirst_oid(cell));
		Member *member = palloc(sizeof(Member));

		*member = (Member){
			definition->stream, definition_tables(definition, PART_SOURCES),
			definition->outline.has_clock && definition->parts[PART_OUTER] == NULL};
		foreach (source, member->sources)
			member->shares_clock &= !stream_is_inner(lfirst_oid(source));
		(void) prepare_triggers(member->relid, triggers_read(member->relid), progress);
		members = lappend(members, member);
	}
	return members;
}

/* The tables that the members read, each as many times as it is read. */
static List *
list_tables(const Family *family)
{
	List *tables = NIL;
	ListCell *cell;
	ListCell *source;

	foreach (cell, family->members)
	{
		foreach (source, ((Member *) lfirst(cell))->sources)
		{
			if (!stream_is_inner(lfirst_oid(source)))
				tables = lappend_oid(tables, lfirst_oid(source));
		}
	}
	return tables;
}

static List *
tables_with_clocks(List *tables)
{
	List *found = NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		if (!OidIsValid(stream_rule(lfirst_oid(cell))))
			found = list_append_unique_oid(found, lfirst_oid(cell));
	}
	return found;
}

/*
 * Work out the range that each member is to repair.  A member that reads another needs
 * all the rows of its windows, so the range grows on the way to the sources.
 */
static void
plan_repairs(Family *family)
{
	ListCell *cell;

	foreach (cell, family->members)
		((Member *) lfirst(cell))->repair = family->request.repair;
	family->shared.repaired = ALL_TIME;
	for (int i = list_length(family->members) - 1; i >= 0; i--)
	{
		const Member *member = list_nth(family->members, i);
		Stream *stream = stream_open(member->relid);
		const StreamQuery *query = stream->query;
		Window needed =
			query->composite
				? member->repair
				: kind_rules(query->spec.kind)->reach(query, member->repair).rows;

		if (member->shares_clock)
			family->shared.repaired = window_overlap(
				family->shared.repaired, step_repaired_times(stream, member->repair));
		stream_close(stream);

		/*
		 * A member that lacks the key is not repaired, and so goes on missing the late
		 * rows.
		 */
		if (member->shares_clock && family->request.selections != NIL &&
			selections_find(family->request.selections, member->relid) == NULL)
			family->shared.repaired = (Window){0};
		foreach (cell, family->members)
		{
			Member *other = lfirst(cell);

			if (list_member_oid(member->sources, other->relid))
				other->repair = window_hull(other->repair, needed);
		}
	}
}

static StepOutcome
step_inner_composite(Stream *stream, const StepRequest *request, Snapshot snapshot)
{
	Composite *composite = composite_begin(stream, prepare_step(stream, true), snapshot);
	StepOutcome outcome = {.was_loading = !composite->progress.loaded,
						   .wake_at = DT_NOEND,
						   .load_fraction = 1};

	(void) composite_update(composite, request);
	composite->progress.wake_at = DT_NOEND;
	composite_end(composite);
	return outcome;
}

static void
step_member(Family *family, Member *member)
{
	Progress *outer = &family->outer->progress;
	Stream *stream = stream_open(member->relid);
	StepRequest request = family->request;
	SharedStep shared = family->shared;
	StepOutcome outcome;

	check_stack_depth();
	request.repair = member->repair;
	if (!member->shares_clock)
		shared.clocks = NULL;
	outcome = stream->query->composite
				  ? step_inner_composite(stream, &request, shared.snapshot)
				  : step_plain(stream, &request, &shared);
	stream_close(stream);

	member->rows_in = outcome.rows_in;
	family->lowered += outcome.lowered;
	outer->rows_reread += outcome.rows_reread;
	outer->wake_at = Min(outer->wake_at, outcome.wake_at);
	outer->load_fraction = Min(outer->load_fraction, outcome.load_fraction);
	outer->recover |= outer->loaded && outcome.was_loading;
}

/* Step those that share the clock, and have not begun to. */
static void
step_those_with_clocks(void *arg)
{
	Family *family = arg;

	while (family->next < list_length(family->members))
	{
		Member *member = list_nth(family->members, family->next++);

		if (member->shares_clock)
			step_member(family, member);
	}
}

/* A table's rows count once, however many members read them. */
static int64
count_rows_in(const Family *family)
{
	int64 total = 0;
	ListCell *table;
	ListCell *cell;

	foreach (table, list_concat_unique_oid(NIL, list_tables(family)))
	{
		int64 most = 0;

		foreach (cell, family->members)
		{
			const Member *member = lfirst(cell);

			if (member->sources != NIL &&
				linitial_oid(member->sources) == lfirst_oid(table))
				most = Max(most, member->rows_in);
		}
		total += most;
	}
	return total;
}

/*
 * Step the members that share the clock, each from within the one before, and then those
 * that read other streams.
 */
static void
step_members(Family *family)
{
	Progress *progress = &family->outer->progress;
	List *tables = list_tables(family);
	SourceClocks *clocks =
		source_clocks_open(family->outer->stream, progress, tables_with_clocks(tables),
						   family->outer->snapshot);
	ListCell *cell;

	clocks->wait_for_others = step_those_with_clocks;
	clocks->wait_arg = family;
	family->shared.clocks = clocks;
	family->shared.late = late_log_open(family->outer->targets, progress, true);
	family->request.counts_only |= progress->counts_only;
	progress->wake_at = DT_NOEND;
	progress->load_fraction = 1;
	if (step_is_repair(&family->request))
		plan_repairs(family);

	step_those_with_clocks(family);
	source_clocks_save(clocks);
	source_clocks_close(clocks);
	foreach (cell, family->members)
	{
		if (!((Member *) lfirst(cell))->shares_clock)
			step_member(family, lfirst(cell));
	}
	progress->rows_in += count_rows_in(family);
}

/* Does a repair reach windows that may count rows which the members have never had? */
static bool
repairs_inherited(const Family *family)
{
	const Composite *outer = family->outer;
	Timestamp from = composite_bounds_of(outer->stream->query, &outer->progress,
										 family->request.repair)
						 .start;

	return step_is_repair(&family->request) &&
		   Max(from, composite_since(outer->stream)) < outer->progress.unsurveyed;
}

/* Returns how many windows a repair has lowered whose rows were purged. */
int64
family_step(Stream *stream, const StepRequest *request)
{
	Progress progress = prepare_step(stream, false);
	Family family = {.request = *request, .members = list_members(stream, &progress)};
	int64 lost;

	family.shared.snapshot = snapshot_take();
	family.outer = composite_begin(stream, progress, family.shared.snapshot);
	step_members(&family);
	lost = composite_update(family.outer, request);
	if (lost > 0 && repairs_inherited(&family))
	{
		if (request->selections != NIL)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"cannot repair one key of these windows without losing the purged rows of other keys"),
				errdetail("They were final before the stream had its present query."),
				errhint("Give a later from_ts, or repair all keys."));
		family.lowered += lost;
	}
	composite_end(family.outer);
	snapshot_release(family.shared.snapshot);
	return family.lowered > 0 ? lost : 0;
}
