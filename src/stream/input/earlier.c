/*
 * earlier.c
 *	  The followed tables as they were before a step's changes to them.
 *
 * No snapshot shows that any more.  But a batch of source rows needs only the rows that
 * are linked to it; see query/links.c.  So for each batch we go down the links from the
 * source.  We fetch a table's linked rows, leave out those that the changes added, and
 * put back those that they removed.  The query then reads those in the table's place.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "stream/base/packer.h"
#include "stream/base/plans.h"
#include "stream/input/earlier.h"
#include "stream/query/tree.h"

/* One use of a table that has changed, or that is on the way to one. */
typedef struct StandIn
{
	const Link *link;
	const TableChanges *changes;
	struct StandIn *parent; /* NULL for the source */
	Tuplestorestate *gone;	/* all the rows that the changes removed */

	LinkSearch *in_table;
	LinkSearch *in_gone; /* NULL if there are none */
	EphemeralNamedRelation rows;
	Tally *left_out; /* of those, so far */
} StandIn;

struct Earlier
{
	Snapshot snapshot;
	TableRows *source;
	List *stand_ins; /* parents first */
};

/* NULL if the table is not followed. */
TableChanges *
table_changes_find(List *changes, Oid table)
{
	ListCell *cell;

	foreach (cell, changes)
	{
		if (((TableChanges *) lfirst(cell))->table->layout->source == table)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * List the rows that have changed, once each.  With "only_gone", list just those that
 * were removed, once for each copy that was.
 */
Tuplestorestate *
table_changes_list(const TableChanges *changes, bool only_gone)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	ListCell *cell;

	foreach (cell, tally_entries(changes->tally))
	{
		const TallyEntry *entry = lfirst(cell);

		table_rows_add(changes->table, entry->bytes,
					   only_gone ? -entry->count : entry->count != 0, rows);
	}
	return rows;
}

/*
 * Returns the stand-in for a link, having made those on the way to it; NULL for the
 * source.
 */
static StandIn *
add_stand_in(Earlier *earlier, List *links, List *changes, const Link *link)
{
	StandIn *stand_in;
	ListCell *cell;

	if (link == linitial(links))
		return NULL;
	foreach (cell, earlier->stand_ins)
	{
		if (((StandIn *) lfirst(cell))->link == link)
			return lfirst(cell);
	}
	stand_in = palloc0(sizeof(StandIn));
	stand_in->link = link;
	stand_in->changes = table_changes_find(changes, link->table);
	stand_in->parent =
		add_stand_in(earlier, links, changes, list_nth(links, link->parent));
	stand_in->gone = table_changes_list(stand_in->changes, true);
	stand_in->left_out = tally_create();
	earlier->stand_ins = lappend(earlier->stand_ins, stand_in);
	return stand_in;
}

/*
 * "links" are those of input_make_query().  Each use of a table that has changed must
 * have a way to the source through followed tables.
 */
Earlier *
earlier_create(const Input *input, List *links, List *changes, Snapshot snapshot)
{
	Earlier *earlier = palloc(sizeof(Earlier));
	ListCell *cell;

	*earlier = (Earlier){snapshot, table_rows_create(input->layout)};
	for_each_from (cell, links, 1)
	{
		const TableChanges *own =
			table_changes_find(changes, ((Link *) lfirst(cell))->table);

		if (own != NULL && tally_entries(own->tally) != NIL)
			(void) add_stand_in(earlier, links, changes, lfirst(cell));
	}
	return earlier;
}

/* Have a query from input_make_query() read the stand-ins, for batches of some size. */
void
earlier_replace_tables(Earlier *earlier, Query *query, QueryEnvironment *environment,
					   int count)
{
	List *tables = tree_tables(query);
	ListCell *cell;

	foreach (cell, earlier->stand_ins)
	{
		StandIn *stand_in = lfirst(cell);
		const Link *link = stand_in->link;
		Oid parent = stand_in->parent ? stand_in->parent->link->table
									  : earlier->source->layout->source;
		LinkSide side = {stand_in->changes->table, LINK_CHILD};

		stand_in->rows =
			plan_replace_table(environment, list_nth(tables, link->position), count);
		stand_in->in_table =
			link_search_create(link, side, parent, count, earlier->snapshot);
		side.among = stand_in->gone;
		if (tuplestore_tuple_count(stand_in->gone) > 0)
			stand_in->in_gone =
				link_search_create(link, side, parent, count, earlier->snapshot);
	}
}

static void
put_back(void *arg, TupleTableSlot *row)
{
	tuplestore_puttupleslot(((StandIn *) arg)->rows->reldata, row);
}

static void
keep_unless_new(void *arg, TupleTableSlot *row)
{
	StandIn *stand_in = arg;
	const bytea *bytes = packer_pack(stand_in->changes->table->packer, row_of_slot(row));
	const TallyEntry *added = tally_find(stand_in->changes->tally, bytes, false);

	if (added == NULL ||
		tally_find(stand_in->left_out, bytes, true)->count++ >= added->count)
		put_back(arg, row);
}

/*
 * Make the stand-ins' rows for a batch of source images, in the current memory context.
 */
void
earlier_fill_tables(Earlier *earlier, const Batch *images)
{
	Tuplestorestate *sources = tuplestore_begin_heap(false, false, work_mem);
	ListCell *cell;

	for (int i = 0; i < images->count; i++)
		table_rows_add(
			earlier->source,
			table_rows_pack(earlier->source, (Image){images->columns, images->rows[i]}),
			1, sources);
	foreach (cell, earlier->stand_ins)
	{
		StandIn *stand_in = lfirst(cell);
		Tuplestorestate *parents =
			stand_in->parent ? stand_in->parent->rows->reldata : sources;

		stand_in->rows->reldata = tuplestore_begin_heap(false, false, work_mem);
		tally_reset(stand_in->left_out);
		link_search_run(stand_in->in_table, parents, keep_unless_new, stand_in);
		if (stand_in->in_gone != NULL)
			link_search_run(stand_in->in_gone, parents, put_back, stand_in);
	}
	tuplestore_end(sources);
}

void
earlier_empty_tables(Earlier *earlier)
{
	ListCell *cell;

	foreach (cell, earlier->stand_ins)
		tuplestore_end(((StandIn *) lfirst(cell))->rows->reldata);
}

void
earlier_destroy(Earlier *earlier)
{
	ListCell *cell;

	foreach (cell, earlier->stand_ins)
		tuplestore_end(((StandIn *) lfirst(cell))->gone);
}
