/*
 * table_writer.h
 *	  Changing the rows of one table that users may have added to.
 */
#ifndef WINDOWING_TABLE_WRITER_H
#define WINDOWING_TABLE_WRITER_H

#include "nodes/execnodes.h"
#include "parser/parse_node.h"

#include "stream/base/row.h"

typedef struct TableWriter TableWriter;

/* What the writers of a step share. */
typedef struct WritingContext
{
	EState *estate;
	ParseState *parse; /* has the range table of that */
	bool overtaken;	   /* has someone changed a row since we found it? */
} WritingContext;

extern TableWriter *table_writer_create(WritingContext *context, Relation table,
										Relation root, List *columns, List *unchanged);
extern void table_writer_begin_statement(TableWriter *writer, CmdType command);
extern ItemPointerData table_writer_insert(TableWriter *writer, Row row);
extern void table_writer_update(TableWriter *writer, TupleTableSlot *found, Row row);
extern void table_writer_delete(TableWriter *writer, TupleTableSlot *found);
extern void table_writer_finish(TableWriter *writer);

#endif
