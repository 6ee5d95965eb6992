/*
 * item.h
 *	  Packed values that say what type they have.
 *
 * An item is a tag of one byte and then a packed value.  Most tags are positions in a
 * list of types that the writer and the reader share.  So a run of items can be printed
 * by code that knows nothing else about it, and a reader is never handed the wrong type.
 */
#ifndef WINDOWING_ITEM_H
#define WINDOWING_ITEM_H

#include "engine/pack.h"

/* These numbers are stored. */
enum
{
	ITEM_UNLISTED, /* in a plan, where there is no list */
	ITEM_NULL,
	ITEM_BYTES,		/* whose reader must check them, since they may be anything */
	ITEM_TRANSIENT, /* bytes that only this process can read, and that are never stored */
	ITEM_END,
	ITEM_FIRST_TYPE
};

/*
 * An anonymous row names a type that only one process knows.  So it is packed as an item
 * that says whether it is NULL, and then one for each field.
 */
typedef struct ItemType
{
	uint8 tag;
	Storage storage;
	TupleDesc fields; /* NULL unless it is such a row */
	struct ItemType *field_types;
} ItemType;

/* A run of bytes inside something packed. */
typedef struct Bytes
{
	const char *data;
	int length;
} Bytes;

extern ItemType item_type(List **types, Oid type);
extern ItemType item_type_of_expression(List **types, Node *expression, List *rtable);
extern bool item_can_hold(Node *expression, List *rtable);

extern void item_pack_row(StringInfo out, const ItemType *type, Datum row, bool isnull);
extern Datum item_unpack_row(const char **in, const ItemType *type, bool *isnull);
extern void item_pack_bytes(StringInfo out, uint8 tag, Bytes bytes);
extern Bytes item_unpack_bytes(const char **in, uint8 tag);
extern Datum item_unpack_value(const char **in, const ItemType *type);
pg_noreturn extern void item_is_malformed(void);

static inline void
item_pack_tag(StringInfo out, uint8 tag)
{
	pack_bytes(out, &tag, 1);
}

/* Pack the item that comes before an anonymous row's fields. */
static inline void
item_begin_row(StringInfo out)
{
	item_pack_bytes(out, ITEM_BYTES, (Bytes){"(", 1});
}

static inline void
item_pack(StringInfo out, const ItemType *type, Datum value, bool isnull)
{
	if (type->fields != NULL)
	{
		item_pack_row(out, type, value, isnull);
		return;
	}
	item_pack_tag(out, isnull ? ITEM_NULL : type->tag);
	if (!isnull)
		pack_datum(out, value, type->storage);
}

/* The result may point into the packed bytes, or be allocated. */
static inline Datum
item_unpack(const char **in, const ItemType *type, bool *isnull)
{
	uint8 tag;

	*isnull = false;
	if (type->fields != NULL)
		return item_unpack_row(in, type, isnull);
	tag = *(*in)++;
	if (likely(tag == type->tag))
		return unpack_datum(in, type->storage);
	if (tag != ITEM_NULL)
		item_is_malformed();
	*isnull = true;
	return (Datum) 0;
}

#endif
