/*
 * values.c
 *	  A window's multisets, and moving values between those and the bags in its state.
 *
 * A window has a multiset for each value set.  Their roots are packed together and stored
 * in the window's own row, after the number of the last node.  So a window with few
 * values has nothing in the forest at all.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "stream/state/values.h"

/* Putting the values of a multiset back in a bag. */
typedef struct Refill
{
	const Aggregation *aggregation;
	const ValueSet *set;
} Refill;

static Bag *
bag_of(const Accumulator *state, const ValueSet *set)
{
	return accumulator_part(state, set->position);
}

/* A window's multisets, in the order of the sets.  They share a grove. */
static Multiset *
unpack_roots(Forest *forest, const OpenWindow *window)
{
	List *sets = forest_aggregation(forest)->sets;
	Multiset *multisets = palloc(list_length(sets) * sizeof(Multiset));
	const char *in = window->roots ? VARDATA(window->roots) : NULL;
	Grove *grove = palloc(sizeof(Grove));

	*grove = (Grove){forest, window->grove};
	if (in != NULL)
	{
		Bytes last_node = item_unpack_bytes(&in, ITEM_BYTES);

		if (last_node.length != sizeof(int64))
			item_is_malformed();
		memcpy(&grove->last_node, last_node.data, sizeof(int64));
	}
	for (int i = 0; i < list_length(sets); i++)
	{
		multisets[i] = (Multiset){list_nth(sets, i), grove};
		if (in != NULL)
			multisets[i].root = node_unpack(&in, multisets[i].set);
		if (multisets[i].root.level > 0 && grove->id == 0)
			item_is_malformed();
	}
	return multisets;
}

static bytea *
pack_roots(const Multiset *multisets, int count)
{
	StringInfo out = makeStringInfo();

	pack_start(out);
	item_pack_bytes(out, ITEM_BYTES,
					(Bytes){(const char *) &multisets->grove->last_node, sizeof(int64)});
	for (int i = 0; i < count; i++)
		node_pack(out, multisets[i].set, &multisets[i].root);
	item_pack_tag(out, ITEM_END);
	return pack_finish(out);
}

/* Unpack a window's state into the aggregation's merger. */
static Accumulator *
unpack_state(const Aggregation *aggregation, const OpenWindow *window)
{
	accumulator_reset(aggregation->merger);
	accumulator_merge(aggregation->merger, VARDATA(window->state));
	return aggregation->merger;
}

/* Its multisets have proved wrong, so none of the step's changes can count in it. */
static void
give_up(OpenWindow *window)
{
	window_lose_state(window, false);
	if (!window_is(window, WINDOW_FINAL))
		window_fall_behind(window, 0, 0);
}

/* A window that has let go of its roots has no use for their nodes. */
void
values_clear_unused(Forest *forest, OpenWindow *window)
{
	if (window->roots != NULL || window->grove == 0)
		return;
	forest_clear(forest, window->grove);
	window_set_values(window, window->state, NULL, 0);
}

/*
 * Call before a window is read or stored.  One that is not to be stored may be left for
 * values_read() to deal with.  If the multisets prove wrong, the window loses its state.
 */
void
values_empty_bags(Forest *forest, OpenWindow *window, bool to_be_stored)
{
	const Aggregation *aggregation = forest_aggregation(forest);
	int count = list_length(aggregation->sets);
	bool has_any = false;
	bool has_nodes = false;
	bool consistent = true;
	Accumulator *state;
	Multiset *multisets;

	values_clear_unused(forest, window);
	if (count == 0 || window->state == NULL)
		return;
	state = unpack_state(aggregation, window);
	for (int i = 0; i < count; i++)
	{
		const Bag *bag = bag_of(state, list_nth(aggregation->sets, i));

		has_any |= !bag_is_empty(bag);
		to_be_stored |= bag->removed.length > 0;
	}
	if (!has_any || (!to_be_stored && window->grove == 0))
		return;

	multisets = unpack_roots(forest, window);
	for (int i = 0; consistent && i < count; i++)
	{
		Bag *bag = bag_of(state, multisets[i].set);

		consistent = bag_is_empty(bag) || multiset_change(&multisets[i], bag);
		has_nodes |= multisets[i].root.level > 0;
		*bag = (Bag){0};
	}

	/* The number of a grove with no nodes is free for another window to take. */
	if (consistent && !has_nodes)
		*multisets->grove = (Grove){forest};
	window_set_values(window, state_copy(accumulator_pack(state)),
					  pack_roots(multisets, count), multisets->grove->id);
	if (!consistent)
		give_up(window);
}

/* The same for the values of the rows since the window's last emission. */
void
values_empty_delta(Forest *forest, OpenWindow *window, bool to_be_stored)
{
	OpenWindow delta;

	if (forest_aggregation(forest)->sets == NIL)
		return;
	delta = window_delta(window);
	values_empty_bags(forest, &delta, to_be_stored);
	values_clear_unused(forest, &delta);
	window_set_delta(window, &delta);
}

static void
refill(void *arg, Datum value, int64 rows)
{
	const Refill *to = arg;
	Accumulator *state = to->aggregation->merger;

	for (; rows > 0; rows--)
	{
		CHECK_FOR_INTERRUPTS();
		bag_add_value(bag_of(state, to->set), to->set, to->aggregation->spool, value,
					  state->memory);
	}
}

/*
 * The other way: leave all a window's values in its state.  That can then be merged with
 * another's, or be sorted afresh by a server whose order may differ.
 */
void
values_refill_bags(Forest *forest, OpenWindow *window)
{
	const Aggregation *aggregation = forest_aggregation(forest);
	bool whole = true;
	Accumulator *state;
	Multiset *multisets;

	if (window->roots == NULL)
		return;
	state = unpack_state(aggregation, window);
	multisets = unpack_roots(forest, window);
	for (int i = 0; whole && i < list_length(aggregation->sets); i++)
		whole = multiset_walk(&multisets[i], refill,
							  &(Refill){aggregation, multisets[i].set});
	window_set_values(window, state_copy(accumulator_pack(state)), NULL, window->grove);
	if (!whole)
		give_up(window);
}

/* A window's multisets, with anything that is in the bags of its unpacked state. */
Multiset *
values_read(Forest *forest, const OpenWindow *window, const Accumulator *state)
{
	Multiset *multisets = unpack_roots(forest, window);

	for (int i = 0; i < list_length(forest_aggregation(forest)->sets); i++)
	{
		const Bag *bag = bag_of(state, multisets[i].set);

		if (bag_is_empty(bag))
			continue;
		Assert(window->grove == 0);
		multisets->grove->passing = true;
		if (!multiset_change(&multisets[i], bag))
			item_is_malformed();
	}
	return multisets;
}
