/*
 * texts.h
 *	  A series of strings as the text of an array, which is how our types are dumped.
 */
#ifndef WINDOWING_TEXTS_H
#define WINDOWING_TEXTS_H

#include "utils/array.h"

typedef ArrayBuildState TextWriter;

typedef struct TextReader
{
	Datum *elements;
	bool *nulls;
	int count;
	int next;
} TextReader;

static inline bool
texts_at_end(const TextReader *reader)
{
	return reader->next >= reader->count;
}

extern TextWriter *texts_begin(void);
extern void texts_add(TextWriter *writer, const char *string);
extern char *texts_finish(TextWriter *writer);
extern TextReader texts_read(const char *text);
extern char *texts_next(TextReader *reader, bool nullable);

#endif
