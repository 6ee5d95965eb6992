/*
 * packer.c
 *	  Turning some columns of a row into bytes that tell it from others, and back.
 *
 * That works for types that have no equality, and takes 1.0 and 1.00 to differ.
 */
#include "postgres.h"

#include "fmgr.h"

#include "engine/pack.h"
#include "stream/base/packer.h"

struct Packer
{
	List *columns;
	Storage *storage; /* for each of those */
	StringInfoData out;
};

/* For some columns of a descriptor, counted from zero. */
Packer *
packer_create(TupleDesc desc, List *columns)
{
	Packer *packer = palloc(sizeof(Packer));
	ListCell *cell;

	packer->columns = columns;
	packer->storage = palloc(list_length(columns) * sizeof(Storage));
	initStringInfo(&packer->out);
	foreach (cell, columns)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell));

		packer->storage[foreach_current_index(cell)] =
			(Storage){column->attlen, column->attbyval};
	}
	return packer;
}

/* The bytes do not depend on how a value was toasted, and last until the next call. */
bytea *
packer_pack(Packer *packer, Row row)
{
	ListCell *cell;

	pack_start(&packer->out);
	foreach (cell, packer->columns)
	{
		Storage storage = packer->storage[foreach_current_index(cell)];
		Datum value = row.values[lfirst_int(cell)];
		bool isnull = row.nulls[lfirst_int(cell)];
		Datum whole = !isnull && storage.length == -1
						  ? PointerGetDatum(PG_DETOAST_DATUM(value))
						  : value;

		pack_nullable(&packer->out, whole, isnull, storage);
		if (whole != value)
			pfree(DatumGetPointer(whole));
	}
	return pack_finish(&packer->out);
}

/* Set those columns of a row.  Values are made in the current memory context. */
void
packer_unpack(const Packer *packer, const bytea *bytes, Row row)
{
	const char *in = VARDATA_ANY(bytes);
	ListCell *cell;

	foreach (cell, packer->columns)
		row.values[lfirst_int(cell)] =
			unpack_nullable(&in, &row.nulls[lfirst_int(cell)],
							packer->storage[foreach_current_index(cell)]);
}
