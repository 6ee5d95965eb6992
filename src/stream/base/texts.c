/*
 * texts.c
 *	  A series of strings as the text of an array, which is how our types are dumped.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "stream/base/texts.h"
#include "stream/base/types.h"

TextWriter *
texts_begin(void)
{
	return initArrayResult(TEXTOID, CurrentMemoryContext, false);
}

/* A NULL string becomes a NULL element. */
void
texts_add(TextWriter *writer, const char *string)
{
	accumArrayResult(writer, string ? CStringGetTextDatum(string) : (Datum) 0,
					 string == NULL, TEXTOID, CurrentMemoryContext);
}

char *
texts_finish(TextWriter *writer)
{
	return value_to_text(makeArrayResult(writer, CurrentMemoryContext), TEXTARRAYOID);
}

TextReader
texts_read(const char *text)
{
	TextReader reader = {0};

	deconstruct_array(DatumGetArrayTypeP(value_from_text((char *) text, TEXTARRAYOID)),
					  TEXTOID, -1, false, TYPALIGN_INT, &reader.elements, &reader.nulls,
					  &reader.count);
	return reader;
}

/* NULL for a NULL element, if that is allowed. */
char *
texts_next(TextReader *reader, bool nullable)
{
	int i = reader->next++;

	if (i >= reader->count || (reader->nulls[i] && !nullable))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the text of a stream's stored value is incomplete"));
	return reader->nulls[i] ? NULL : TextDatumGetCString(reader->elements[i]);
}
