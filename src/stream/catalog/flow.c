/*
 * flow.c
 *	  The tables whose changes reach a stream, and the streams that read it in turn.
 *
 * All this is read from the capture triggers and not from the query, so it needs no lock
 * on any of those tables.
 */
#include "postgres.h"

#include "catalog/pg_rewrite_d.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "stream/base/depends.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/triggers.h"

/*
 * A stream's sources, and if asked the tables that it follows, found without a lock on
 * anything.  Anyone can make a trigger that names a stream, so once its own are tied to
 * its rule, no others are believed.
 */
static List *
find_tables(Oid stream, bool with_followed)
{
	List *tied = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, dependencies_of(RewriteRelationId, stream_rule(stream)))
	{
		if (((Form_pg_depend) lfirst(cell))->refclassid == TriggerRelationId)
			tied = lappend_oid(tied, ((Form_pg_depend) lfirst(cell))->refobjid);
	}
	foreach (cell, tied != NIL ? triggers_read_among(tied) : triggers_read(stream))
	{
		Form_pg_trigger trigger = trigger_form(lfirst(cell));

		/* Streams over this one have triggers too, which are on its own table. */
		if (!OidIsValid(trigger->tgparentid) && trigger->tgrelid != stream &&
			(with_followed || trigger->tgnargs != 1))
			tables = list_append_unique_oid(tables, trigger->tgrelid);
	}
	return tables;
}

/* The tables that have a stream's triggers. */
List *
flow_captured(Oid stream)
{
	return find_tables(stream, true);
}

/*
 * Add to a list the tables that have a stream's triggers.  An inner stream comes after
 * the tables that it reads in turn.  "seen" guards against a loop.
 */
static List *
add_tables(List *found, List **seen, Oid stream, bool with_followed)
{
	ListCell *cell;

	check_stack_depth();
	*seen = lappend_oid(*seen, stream);
	foreach (cell, find_tables(stream, with_followed))
	{
		if (stream_is_inner(lfirst_oid(cell)) &&
			!list_member_oid(*seen, lfirst_oid(cell)))
			found = add_tables(found, seen, lfirst_oid(cell), with_followed);
		found = list_append_unique_oid(found, lfirst_oid(cell));
	}
	return found;
}

/* The inner streams below a stream, or else the other sources that it or they have. */
static List *
find_below(Oid stream, bool inner)
{
	List *found = NIL;
	ListCell *cell;

	foreach (cell, add_tables(NIL, &(List *){NIL}, stream, false))
	{
		if (stream_is_inner(lfirst_oid(cell)) == inner)
			found = lappend_oid(found, lfirst_oid(cell));
	}
	return found;
}

/* The sources as users know them: those of a stream and of its inner streams. */
List *
flow_sources(Oid stream)
{
	return find_below(stream, false);
}

List *
flow_inner_streams(Oid stream)
{
	return find_below(stream, true);
}

/* All the tables whose changes reach a stream, however indirectly. */
List *
flow_all_captured(Oid stream)
{
	return add_tables(NIL, &(List *){NIL}, stream, true);
}

/*
 * Lock all the tables whose changes reach a stream.  Users' tables come before any inner
 * stream's, which is the order of a writer that goes on to refresh.
 */
void
flow_lock_sources(Oid stream, LOCKMODE lock)
{
	List *tables = flow_all_captured(stream);
	ListCell *cell;

	for (int inner = 0; inner < 2; inner++)
	{
		foreach (cell, tables)
		{
			if (stream_is_inner(lfirst_oid(cell)) == inner)
				LockRelationOid(lfirst_oid(cell), lock);
		}
	}
}

/*
 * Put a stream at the head of a list, before all that have it as a source, however
 * indirectly.
 */
static List *
add_downstream(List *found, List **seen, Oid stream)
{
	ListCell *cell;

	check_stack_depth();
	*seen = lappend_oid(*seen, stream);
	foreach (cell, definition_list())
	{
		if (!list_member_oid(*seen, lfirst_oid(cell)) &&
			list_member_oid(flow_sources(lfirst_oid(cell)), stream))
			found = add_downstream(found, seen, lfirst_oid(cell));
	}
	return lcons_oid(stream, found);
}

/*
 * The streams below a table in any chain, each after those that it reads.  Takes no lock.
 */
List *
flow_downstream(Oid stream)
{
	return list_delete_first(add_downstream(NIL, &(List *){NIL}, stream));
}
