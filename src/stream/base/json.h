/*
 * json.h
 *	  Turning some columns into a jsonb object, whatever they hold, and back.
 */
#ifndef WINDOWING_JSON_H
#define WINDOWING_JSON_H

#include "access/tupdesc.h"

#include "stream/base/row.h"

typedef struct JsonWriter JsonWriter;

extern JsonWriter *json_writer_create(TupleDesc desc, int first, int ncolumns);
extern Datum json_write(JsonWriter *writer, Row row);
extern Row json_read(TupleDesc desc, Datum object);

#endif
