/*
 * seal.c
 *	  Packed bytes as a value of the type windowing.aggregate_state.
 *
 * Reading packed bytes as what they are not could crash the server.  But types can be
 * altered under them, and a table's owner can copy them from any other.  So a step writes
 *
 *		the format, and FROM_A_STEP			2 bytes
 *		a digest of what they mean			16 bytes; see shape.c
 *		the size of the flat part			int32
 *		the items' types					a count of 1 byte, and their OIDs
 *		a digest of those types' insides	16 bytes, if any is not built in
 *		the packed bytes
 *
 * and reads only a value whose header is the very one that it would write.
 *
 * A dump holds text, which means the same on any server.  It is that of an array: the
 * format, the first digest, the flat part, and then each item's tag and value.  A sum of
 * 9.50 could be
 *
 *		{2,"\\x5d1f...","\\x0100...",2,"\\x00c0...",2,"\\x0200...",1}
 *
 * On input the text is only stored.  A step reads each value with its type's input
 * function, which refuses whatever is not valid.  That is not enough for a serialized
 * state, such as that of stddev(), so text that has one is believed only if a superuser
 * loaded it.  Text from anyone else keeps a mark, lest a superuser's dump and restore
 * should vouch for it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/texts.h"
#include "stream/base/types.h"
#include "stream/state/seal.h"

PG_FUNCTION_INFO_V1(windowing_aggregate_state_in);
PG_FUNCTION_INFO_V1(windowing_aggregate_state_out);

/* Format 1, of release 0.1.0, was the packed state alone. */
#define STATE_FORMAT 2

#define FROM_A_STEP 'S'
#define FROM_TEXT 'T'
#define PREFIX_BYTES 2

#define UNVOUCHED_MARK '?'

/* Enough that no one can find two texts with one digest. */
#define DIGEST_BYTES 16

/* Text, as it is being read. */
typedef struct Parser
{
	const Seal *seal;
	const char *text;
	int format;
	bytea *result;
} Parser;

static Bytes
digest_of(const char *description)
{
	return (Bytes){VARDATA(DatumGetByteaP(DirectFunctionCall1(
					   sha256_bytea, CStringGetTextDatum(description)))),
				   DIGEST_BYTES};
}

/*
 * A field can be altered and keep its type.  A new collation puts rows in another order.
 * Some servers also write a version of the fields where a row has its type modifier, and
 * refuse a row that has an earlier one.  It is zero for fields from before such a server.
 */
static void
describe_fields(StringInfo out, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	HeapTuple row = heap_form_tuple(desc, palloc0(desc->natts * sizeof(Datum)),
									memset(palloc(desc->natts), true, desc->natts));
	int32 version = row->t_data->t_choice.t_datum.datum_typmod;

	appendStringInfo(out, " version %d", version == -1 ? 0 : version);
	for (int i = 0; i < desc->natts; i++)
	{
		const char *collation = get_collation_name(TupleDescAttr(desc, i)->attcollation);

		appendStringInfo(out, ", %s", collation ? collation : "");
	}
}

static bytea *
make_header(Bytes meaning, List *types, int flat_size)
{
	StringInfo out = makeStringInfo();
	StringInfo insides = makeStringInfo();
	ListCell *cell;
	ListCell *inner;

	pack_start(out);
	pack_bytes(out, (char[]){STATE_FORMAT, FROM_A_STEP}, PREFIX_BYTES);
	pack_bytes(out, meaning.data, DIGEST_BYTES);
	pack_bytes(out, &flat_size, sizeof(int));
	item_pack_tag(out, (uint8) list_length(types));
	foreach (cell, types)
	{
		pack_bytes(out, &lfirst_oid(cell), sizeof(Oid));
		foreach (inner, lfirst_oid(cell) >= FirstGenbkiObjectId
							? types_within(lfirst_oid(cell))
							: NIL)
		{
			appendStringInfo(insides, " %u", lfirst_oid(inner));
			if (get_typtype(lfirst_oid(inner)) == TYPTYPE_COMPOSITE)
				describe_fields(insides, lfirst_oid(inner));
		}
	}
	if (insides->len > 0)
		pack_bytes(out, digest_of(insides->data).data, DIGEST_BYTES);
	return pack_finish(out);
}

/* "meaning" must say all that the bytes depend on, in words that hold on any server. */
Seal
seal_create(const char *meaning, List *types, int flat_size, bool opaque)
{
	char *whole = psprintf("%s; flat %d, first byte %d; types", meaning, flat_size,
						   *(const char *) &(int){1});
	ListCell *cell;

	foreach (cell, types)
		whole = psprintf("%s %u", whole,
						 lfirst_oid(cell) < FirstGenbkiObjectId ? lfirst_oid(cell)
																: InvalidOid);
	return (Seal){make_header(digest_of(whole), types, flat_size), types, flat_size,
				  opaque};
}

Datum
seal_wrap(const Seal *seal, const bytea *packed)
{
	Size header = VARSIZE(seal->header);
	Size length = VARSIZE(packed) - VARHDRSZ;
	char *sealed = palloc(header + length);

	Assert(VARDATA(packed)[length - 1] == ITEM_END);
	memcpy(sealed, seal->header, header);
	memcpy(sealed + header, VARDATA(packed), length);
	SET_VARSIZE(sealed, header + length);
	return PointerGetDatum(sealed);
}

static Bytes
next_bytes(TextReader *reader)
{
	bytea *bytes = DatumGetByteaP(value_from_text(texts_next(reader, false), BYTEAOID));

	return (Bytes){VARDATA(bytes), (int) (VARSIZE(bytes) - VARHDRSZ)};
}

static void
parse_item(TextReader *reader, List *types, StringInfo out)
{
	int tag = pg_strtoint32(texts_next(reader, false));

	if (tag == ITEM_NULL)
		item_pack_tag(out, ITEM_NULL);
	else if (tag == ITEM_BYTES)
		item_pack_bytes(out, ITEM_BYTES, next_bytes(reader));
	else if (tag >= ITEM_FIRST_TYPE && tag - ITEM_FIRST_TYPE < list_length(types))
	{
		Oid type = list_nth_oid(types, tag - ITEM_FIRST_TYPE);

		item_pack_tag(out, (uint8) tag);
		pack_datum(out, value_from_text(texts_next(reader, false), type),
				   storage_of(type));
	}
	else
		item_is_malformed();
}

static void
parse(void *arg)
{
	Parser *parser = arg;
	const Seal *seal = parser->seal;
	TextReader reader = texts_read(parser->text);
	StringInfo out = makeStringInfo();
	Bytes meaning;
	Bytes flat;

	parser->format = pg_strtoint32(texts_next(&reader, false));
	if (parser->format != STATE_FORMAT)
		return;
	meaning = next_bytes(&reader);
	flat = next_bytes(&reader);
	if (meaning.length != DIGEST_BYTES ||
		memcmp(meaning.data, VARDATA(seal->header) + PREFIX_BYTES, DIGEST_BYTES) != 0 ||
		flat.length != seal->flat_size)
		return;

	pack_start(out);
	pack_bytes(out, flat.data, flat.length);
	while (!texts_at_end(&reader))
		parse_item(&reader, seal->types, out);
	item_pack_tag(out, ITEM_END);
	parser->result = pack_finish(out);
}

static char *
stored_text(const bytea *sealed)
{
	return pnstrdup(VARDATA_ANY(sealed) + PREFIX_BYTES,
					VARSIZE_ANY_EXHDR(sealed) - PREFIX_BYTES);
}

static bytea *
unwrap_text(const Seal *seal, const char *text)
{
	bool vouched = text[0] != UNVOUCHED_MARK;
	Parser parser = {seal, vouched ? text : text + 1, STATE_FORMAT};

	if (vouched || !seal->opaque)
		(void) guard_call(parse, &parser, BLAME_ROW_PERHAPS);
	if (parser.format != STATE_FORMAT)
		extension_unknown_format("a window's state", parser.format);
	return parser.result;
}

/* Returns true if the value was text. */
static bool
check_prefix(const bytea *sealed)
{
	if (VARDATA_ANY(sealed)[0] != STATE_FORMAT)
		extension_unknown_format("a window's state", VARDATA_ANY(sealed)[0]);
	return VARDATA_ANY(sealed)[1] == FROM_TEXT;
}

/* The packed bytes in a value, or NULL if they must not be read. */
bytea *
seal_unwrap(const Seal *seal, Datum value)
{
	bytea *sealed = DatumGetByteaPP(value);
	int header = (int) (VARSIZE(seal->header) - VARHDRSZ);
	int length = (int) VARSIZE_ANY_EXHDR(sealed) - header;
	bytea *packed;

	if (check_prefix(sealed))
		return unwrap_text(seal, stored_text(sealed));
	if (length < 0 || memcmp(VARDATA_ANY(sealed), VARDATA(seal->header), header) != 0)
		return NULL;

	packed = palloc(VARHDRSZ + length);
	SET_VARSIZE(packed, VARHDRSZ + length);
	memcpy(VARDATA(packed), VARDATA_ANY(sealed) + header, length);
	return packed;
}

Datum
windowing_aggregate_state_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	StringInfo out = makeStringInfo();

	pack_start(out);
	pack_bytes(out, (char[]){STATE_FORMAT, FROM_TEXT}, PREFIX_BYTES);
	if (text[0] != UNVOUCHED_MARK && !superuser())
		appendStringInfoChar(out, UNVOUCHED_MARK);
	appendStringInfoString(out, text);
	PG_RETURN_POINTER(pack_finish(out));
}

static void
add_bytes(TextWriter *writer, Bytes bytes)
{
	texts_add(
		writer,
		value_to_text(PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.length)),
					  BYTEAOID));
}

static void
add_items(TextWriter *writer, const char *in, List *types)
{
	while (*in != ITEM_END)
	{
		uint8 tag = *in;

		texts_add(writer, psprintf("%d", tag));
		if (tag == ITEM_BYTES)
			add_bytes(writer, item_unpack_bytes(&in, ITEM_BYTES));
		else if (tag == ITEM_NULL)
			in++;
		else
		{
			Oid type = list_nth_oid(types, tag - ITEM_FIRST_TYPE);
			ItemType item = {tag, storage_of(type)};

			texts_add(writer, value_to_text(item_unpack_value(&in, &item), type));
		}
	}
}

/*
 * If a type has been dropped or altered since, the text is cut short, and means nothing.
 */
static char *
print(const bytea *sealed)
{
	const char *in = VARDATA(sealed) + PREFIX_BYTES + DIGEST_BYTES;
	Bytes meaning = {in - DIGEST_BYTES, DIGEST_BYTES};
	TextWriter *writer = texts_begin();
	List *types = NIL;
	bytea *header;
	int flat_size;

	texts_add(writer, psprintf("%d", STATE_FORMAT));
	unpack_bytes(&in, &flat_size, sizeof(int));
	for (int left = (uint8) *in++; left > 0; left--)
	{
		types = lappend_oid(types, InvalidOid);
		unpack_bytes(&in, &llast_oid(types), sizeof(Oid));
		if (!SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(llast_oid(types))))
			return texts_finish(writer);
	}
	header = make_header(meaning, types, flat_size);
	if (memcmp(VARDATA(sealed), VARDATA(header), VARSIZE(header) - VARHDRSZ) != 0)
		return texts_finish(writer);

	in = (const char *) sealed + VARSIZE(header);
	add_bytes(writer, meaning);
	add_bytes(writer, (Bytes){in, flat_size});
	add_items(writer, in + flat_size, types);
	return texts_finish(writer);
}

Datum
windowing_aggregate_state_out(PG_FUNCTION_ARGS)
{
	bytea *sealed = PG_GETARG_BYTEA_P(0);

	PG_RETURN_CSTRING(check_prefix(sealed) ? stored_text(sealed) : print(sealed));
}
