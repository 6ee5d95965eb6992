/*
 * pack.c
 *	  Values laid end to end as bytes, for states, keys and queued rows.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "engine/pack.h"

Storage
storage_of(Oid type)
{
	Storage storage;

	get_typlenbyval(type, &storage.length, &storage.by_value);
	return storage;
}

void
pack_reference(StringInfo out, Datum value, Storage storage)
{
	struct varlena *bytes = (struct varlena *) DatumGetPointer(value);

	if (storage.length == -1 && VARATT_IS_EXTERNAL(bytes))
	{
		bytes = detoast_external_attr(bytes);
		pack_bytes(out, bytes, (int) VARSIZE_ANY(bytes));
		pfree(bytes);
	}
	else
		pack_bytes(out, bytes, (int) datumGetSize(value, false, storage.length));
}

Datum
unpack_reference(const char **in, Storage storage)
{
	const char *bytes = *in;
	Size length = storage.length;

	if (storage.length == -1 && VARATT_IS_1B(bytes))
	{
		/* A short varlena needs no alignment, and so no copy. */
		*in += VARSIZE_1B(bytes);
		return PointerGetDatum(bytes);
	}
	if (storage.length == -1)
	{
		varattrib_4b header;

		memcpy(&header, bytes, VARHDRSZ);
		length = VARSIZE_4B(&header);
	}
	else if (storage.length == -2)
		length = strlen(bytes) + 1;

	*in += length;
	return PointerGetDatum(memcpy(palloc(length), bytes, length));
}
