/*
 * late_keys.c
 *	  Telling which records of the late table are of some key's rows.
 *
 * A record has a source row's columns, as JSON, and no key.  If the key's columns are the
 * source's own, we compare those.  Otherwise we evaluate the row again.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "stream/base/guard.h"
#include "stream/base/json.h"
#include "stream/base/relations.h"
#include "stream/catalog/flow.h"
#include "stream/input/evaluate.h"
#include "stream/output/late_keys.h"

/* Reading records as rows of one source. */
typedef struct Inspector
{
	Reader reader;
	const Selector *selector;
	const Input *input;
	Sought *sought; /* NULL if it takes the next five to tell */
	TupleDesc captured;
	Evaluator *evaluator;
	Batch image;
	bool is_unread;
	Key key;

	/* The data in hand. */
	Datum data;
	Row row;
	bool matches;
} Inspector;

struct LateKeys
{
	List *inspectors;
	List *source_names; /* of all that write to the table, if there are several */
	MemoryContext scratch;
};

static const Batch *
read_image(Reader *reader)
{
	Inspector *inspector = (Inspector *) reader;
	bool is_unread = inspector->is_unread;

	inspector->is_unread = false;
	return is_unread ? &inspector->image : NULL;
}

static void
test_key(Inspector *inspector, const Batch *batch, int row)
{
	input_key(inspector->input, batch, row, inspector->key);
	inspector->matches |= selector_has_key(inspector->selector, inspector->key);
}

/* A row with no time has a key all the same. */
static void
test_rejected(void *arg, const Rejection *rejection)
{
	if (rejection->evaluated != NULL)
		test_key(arg, rejection->evaluated, rejection->image.row);
}

static Inspector *
inspector_create(const Selector *selector, const Input *input, Snapshot snapshot)
{
	const Selection *selection =
		selections_find(selector->selections, input->source->relid);
	Inspector *inspector = palloc(sizeof(Inspector));

	*inspector = (Inspector){
		{read_image}, selector, input, selection ? sought_create(selection) : NULL};
	if (inspector->sought != NULL)
		return inspector;
	inspector->captured = BlessTupleDesc(layout_describe_captured(input->layout));
	inspector->evaluator = evaluator_create(input, snapshot, &inspector->reader,
											BLAME_ROW_PERHAPS, test_rejected, inspector);
	inspector->key = key_create(input->aggregation->grouping);
	batch_init_filled(&inspector->image, input->image_desc->natts);
	return inspector;
}

/* "targets" are those of the stream that has the late table. */
LateKeys *
late_keys_create(const Selector *selector, List *inputs, const Targets *targets,
				 Snapshot snapshot)
{
	LateKeys *keys = palloc0(sizeof(LateKeys));
	ListCell *cell;

	foreach (cell, inputs)
		keys->inspectors =
			lappend(keys->inspectors, inspector_create(selector, lfirst(cell), snapshot));
	foreach (cell, columns_late_has_source(targets->definition)
					   ? flow_sources(targets->definition->stream)
					   : NIL)
		keys->source_names = lappend(keys->source_names,
									 makeString(relation_usual_name(lfirst_oid(cell))));
	keys->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing late key",
										  ALLOCSET_DEFAULT_SIZES);
	return keys;
}

void
late_keys_destroy(LateKeys *keys)
{
	ListCell *cell;

	foreach (cell, keys->inspectors)
	{
		if (((Inspector *) lfirst(cell))->evaluator != NULL)
			evaluator_destroy(((Inspector *) lfirst(cell))->evaluator);
	}
	MemoryContextDelete(keys->scratch);
}

static void
parse_data(void *arg)
{
	Inspector *inspector = arg;

	inspector->row =
		json_read(inspector->sought ? inspector->sought->desc : inspector->captured,
				  inspector->data);
}

/* A column that was not captured is not a NULL. */
static bool
has_fields(Datum data, TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!DatumGetBool(DirectFunctionCall2(
				jsonb_exists, data,
				CStringGetTextDatum(NameStr(TupleDescAttr(desc, i)->attname)))))
			return false;
	}
	return true;
}

static bool
inspect(Inspector *inspector, Datum data)
{
	Column **columns = inspector->image.columns;
	const Timestamp *times;
	const Batch *batch;

	inspector->data = data;
	if (guard_call(parse_data, inspector, BLAME_ROW) != NULL)
		return false;
	if (inspector->sought != NULL)
		return sought_is_in(inspector->sought, NIL, inspector->row) &&
			   has_fields(data, inspector->sought->desc);

	column_set(columns[IMAGE_EVENT], 0, Int64GetDatum(RECORD_INSERT), false);
	column_set(columns[IMAGE_REMOVED], 0, (Datum) 0, true);
	column_set(columns[IMAGE_PARTNER], 0, (Datum) 0, true);
	for (int i = 0; i < inspector->captured->natts; i++)
		column_set(columns[IMAGE_CAPTURED + i], 0, inspector->row.values[i],
				   inspector->row.nulls[i]);
	inspector->image.count = 1;
	inspector->is_unread = true;
	inspector->matches = false;
	while ((batch = evaluator_read(inspector->evaluator, &times)) != NULL)
	{
		for (int i = 0; i < batch->count; i++)
			test_key(inspector, batch, batch->rows[i]);
	}
	return inspector->matches;
}

/* A record that names a table which has since been renamed may be of any. */
static bool
may_be_from(const LateKeys *keys, const Row *record, const Source *source)
{
	char *name;

	if (keys->source_names == NIL || record->nulls[LATE_SOURCE])
		return true;
	name = TextDatumGetCString(record->values[LATE_SOURCE]);
	return strcmp(name, relation_usual_name(source->relid)) == 0 ||
		   !list_member(keys->source_names, makeString(name));
}

/* An update is the key's if the row was that before it or after. */
bool
late_keys_have(LateKeys *keys, const Row *record)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->scratch);
	bool found = false;
	ListCell *cell;

	foreach (cell, keys->inspectors)
	{
		Inspector *inspector = lfirst(cell);

		for (LateColumn column = LATE_DATA; column <= LATE_OLD_DATA; column++)
			found = found || (!record->nulls[column] &&
							  may_be_from(keys, record, inspector->input->source) &&
							  inspect(inspector, record->values[column]));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(keys->scratch);
	return found;
}
