/*
 * pack.h
 *	  Values laid end to end as bytes, for states, keys and queued rows.
 *
 * A packed value is its image in memory, with no padding and nothing out of
 * line.  It can be read by any backend of the same server that knows its type.
 */
#ifndef WINDOWING_PACK_H
#define WINDOWING_PACK_H

#include "access/tupmacs.h"
#include "lib/stringinfo.h"

#include "compat.h"

/* How a type's values are held. */
typedef struct Storage
{
	int16 length;
	bool by_value;
} Storage;

extern Storage storage_of(Oid type);
extern void pack_reference(StringInfo out, Datum value, Storage storage);
extern Datum unpack_reference(const char **in, Storage storage);

static inline void
pack_bytes(StringInfo out, const void *bytes, int length)
{
	if (unlikely(out->len + length >= out->maxlen))
		enlargeStringInfo(out, length);
	memcpy(out->data + out->len, bytes, length);
	out->len += length;
}

static inline void
unpack_bytes(const char **in, void *bytes, int length)
{
	memcpy(bytes, *in, length);
	*in += length;
}

static inline void
pack_datum(StringInfo out, Datum value, Storage storage)
{
	Datum image;

	if (!storage.by_value)
	{
		pack_reference(out, value, storage);
		return;
	}

	/* A copy of constant size is one instruction, so write a whole word. */
	store_att_byval(&image, value, storage.length);
	pack_bytes(out, &image, sizeof(Datum));
	out->len -= (int) sizeof(Datum) - storage.length;
}

/* The result may point into the packed bytes, or be allocated. */
static inline Datum
unpack_datum(const char **in, Storage storage)
{
	Datum image;
	int32 narrow;

	if (!storage.by_value)
		return unpack_reference(in, storage);
	if (storage.length == sizeof(Datum))
	{
		unpack_bytes(in, &image, sizeof(Datum));
		return image;
	}
	if (storage.length == sizeof(int32))
	{
		unpack_bytes(in, &narrow, sizeof(int32));
		return Int32GetDatum(narrow);
	}
	if (storage.length == sizeof(int16))
	{
		int16 small;

		unpack_bytes(in, &small, sizeof(int16));
		return Int16GetDatum(small);
	}
	return CharGetDatum(*(*in)++);
}

static inline void
pack_nullable(StringInfo out, Datum value, bool isnull, Storage storage)
{
	pack_bytes(out, &isnull, sizeof(bool));
	if (!isnull)
		pack_datum(out, value, storage);
}

static inline Datum
unpack_nullable(const char **in, bool *isnull, Storage storage)
{
	unpack_bytes(in, isnull, sizeof(bool));
	return *isnull ? (Datum) 0 : unpack_datum(in, storage);
}

/* Build a bytea: start, pack into "out", finish.  It lives in the buffer. */
static inline void
pack_start(StringInfo out)
{
	resetStringInfo(out);
	out->len = VARHDRSZ;
}

static inline bytea *
pack_finish(StringInfo out)
{
	SET_VARSIZE(out->data, out->len);
	return (bytea *) out->data;
}

#endif
