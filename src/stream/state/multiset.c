/*
 * multiset.c
 *	  A window's values in order, each with the number of rows that have it.
 *
 * It is a B-tree whose entries say what is under them: how many rows, how many values,
 * and the most rows of any one.  So the root alone gives a distinct count, and one path
 * from it gives a percentile or the mode.  A change rewrites only the paths to its
 * values.
 *
 * A packed node is an item of bytes, and then each entry's value and any sum.  The bytes
 * are numbers of seven bits to a byte: the level, the count, and then each entry's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/state/multiset.h"

#define NUMBER_BITS 7
#define NUMBER_GOES_ON 0x80
#define MAX_NUMBER_BYTES 10

static inline char *
put_number(char *out, uint64 number)
{
	for (; number >= NUMBER_GOES_ON; number >>= NUMBER_BITS)
		*out++ = (char) (number | NUMBER_GOES_ON);
	*out++ = (char) number;
	return out;
}

static inline int64
take_number(Bytes *in)
{
	uint64 number = 0;

	for (int shift = 0; in->length-- > 0 && shift < 63; shift += NUMBER_BITS)
	{
		uint8 byte = *in->data++;

		number |= (uint64) (byte & ~NUMBER_GOES_ON) << shift;
		if (byte < NUMBER_GOES_ON)
			return (int64) number;
	}
	item_is_malformed();
}

void
node_pack(StringInfo out, const ValueSet *set, const TreeNode *node)
{
	char *numbers =
		palloc((2 + (node->level > 0 ? 4 : 1) * (Size) node->count) * MAX_NUMBER_BYTES);
	char *end = put_number(put_number(numbers, node->level), node->count);

	for (int i = 0; i < node->count; i++)
	{
		const TreeEntry *entry = &node->entries[i];

		end = put_number(end, entry->rows);
		if (node->level > 0)
			end = put_number(put_number(put_number(end, entry->distinct), entry->most),
							 entry->child);
	}
	item_pack_bytes(out, ITEM_BYTES, (Bytes){numbers, (int) (end - numbers)});
	pfree(numbers);

	for (int i = 0; i < node->count; i++)
	{
		item_pack(out, &set->item, node->entries[i].value, false);
		if (node->level > 0 && set->addition != NULL)
			item_pack(out, &set->sum_item, node->entries[i].sum, false);
	}
}

/* The values may point into the packed bytes. */
TreeNode
node_unpack(const char **in, const ValueSet *set)
{
	Bytes numbers = item_unpack_bytes(in, ITEM_BYTES);
	int64 level = take_number(&numbers);
	int64 count = take_number(&numbers);
	TreeNode node = {(int) level, (int) count};

	if (level >= MAX_TREE_LEVELS / 2 || count > numbers.length)
		item_is_malformed();
	node.entries = palloc(count * sizeof(TreeEntry));
	for (int i = 0; i < count; i++)
	{
		TreeEntry *entry = &node.entries[i];

		entry->value = item_unpack_value(in, &set->item);
		entry->rows = take_number(&numbers);
		entry->distinct = level > 0 ? take_number(&numbers) : 1;
		entry->most = level > 0 ? take_number(&numbers) : entry->rows;
		entry->child = level > 0 ? take_number(&numbers) : 0;
		entry->sum = level > 0 && set->addition != NULL
						 ? item_unpack_value(in, &set->sum_item)
						 : (Datum) 0;
	}
	return node;
}

/* The entry that would stand for a node, but for its "child". */
TreeEntry
node_summarize(const ValueSet *set, const TreeNode *node)
{
	const Addition *addition = set->addition;
	TreeEntry summary = {node->count > 0 ? node->entries[0].value : (Datum) 0};

	for (int i = 0; i < node->count; i++)
	{
		summary.rows += node->entries[i].rows;
		summary.distinct += node->entries[i].distinct;
		summary.most = Max(summary.most, node->entries[i].most);
	}
	for (int i = 0; addition != NULL && i < node->count; i++)
	{
		Datum term = node->level > 0 ? node->entries[i].sum : node->entries[i].value;

		if (node->level == 0 && addition->widen != NULL)
			term = DirectFunctionCall1(addition->widen, term);
		summary.sum =
			i == 0 ? term : DirectFunctionCall2(addition->plus, summary.sum, term);
	}
	return summary;
}

/*
 * Returns false if the child is lost, as after a restore that left out its table's rows.
 */
bool
multiset_read_child(const Multiset *multiset, const TreeNode *node, int position,
					TreeNode *child, NodePlace *place)
{
	const char *packed =
		grove_read(multiset->grove, node->entries[position].child, place);

	if (packed == NULL)
		return false;
	*child = node_unpack(&packed, multiset->set);
	return child->level == node->level - 1;
}

/* Go down to the entry at a position in a node.  Returns false if that is a value. */
static bool
descend(const Multiset *multiset, TreeNode *node, int position)
{
	TreeNode parent = *node;
	NodePlace place;

	if (position >= parent.count ||
		(parent.level > 0 &&
		 !multiset_read_child(multiset, &parent, position, node, &place)))
		item_is_malformed();
	return parent.level > 0;
}

/* The value of the row at a rank, counted from zero. */
Datum
multiset_nth(const Multiset *multiset, int64 rank)
{
	TreeNode node = multiset->root;
	int position;

	do
	{
		for (position = 0; position < node.count && rank >= node.entries[position].rows;
			 position++)
			rank -= node.entries[position].rows;
	} while (descend(multiset, &node, position));
	return node.entries[position].value;
}

/* The first of the values that the most rows have.  There must be one. */
Datum
multiset_mode(const Multiset *multiset)
{
	TreeNode node = multiset->root;
	int position;

	do
	{
		position = 0;
		for (int i = 1; i < node.count; i++)
		{
			if (node.entries[i].most > node.entries[position].most)
				position = i;
		}
	} while (descend(multiset, &node, position));
	return node.entries[position].value;
}

static bool
walk(const Multiset *multiset, const TreeNode *node, ValueVisitor visit, void *arg)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing node",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	bool whole = true;

	for (int i = 0; whole && i < node->count; i++)
	{
		TreeNode child;
		NodePlace place;

		if (node->level == 0)
			visit(arg, node->entries[i].value, node->entries[i].rows);
		else
			whole = multiset_read_child(multiset, node, i, &child, &place) &&
					walk(multiset, &child, visit, arg);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return whole;
}

/* Visit the values in order.  Returns false if some are lost. */
bool
multiset_walk(const Multiset *multiset, ValueVisitor visit, void *arg)
{
	return walk(multiset, &multiset->root, visit, arg);
}
