/*
 * table_rows.h
 *	  Rows of a captured table, from its queue or from itself, and finding linked ones.
 */
#ifndef WINDOWING_TABLE_ROWS_H
#define WINDOWING_TABLE_ROWS_H

#include "utils/snapshot.h"
#include "utils/tuplestore.h"

#include "stream/base/packer.h"
#include "stream/capture/layout.h"
#include "stream/query/links.h"

/* Such a row has all the table's columns, with NULL in those that are not captured. */
typedef struct TableRows
{
	const Layout *layout;
	Packer *packer; /* of the captured columns */
	TupleTableSlot *slot;
	MemoryContext scratch;
} TableRows;

/* A search for the rows of a table that meet a link's conditions with some given rows. */
typedef struct LinkSearch LinkSearch;

/* Which rows to search for, and among what. */
typedef struct LinkSide
{
	const TableRows *table;
	int item;				/* LINK_CHILD or LINK_PARENT */
	Tuplestorestate *among; /* NULL for the table itself */
	List *conditions;		/* any others, on the table as the first item of a query */
} LinkSide;

typedef void (*RowTaker)(void *arg, TupleTableSlot *row);

extern TableRows *table_rows_create(const Layout *layout);
extern bytea *table_rows_pack(const TableRows *table, Image image);
extern void table_rows_add(const TableRows *table, const bytea *bytes, int64 copies,
						   Tuplestorestate *rows);

extern LinkSearch *link_search_create(const Link *link, LinkSide sought, Oid given,
									  double count, Snapshot snapshot);
extern void link_search_run(LinkSearch *search, Tuplestorestate *given, RowTaker take,
							void *arg);

#endif
