/*
 * bookkeeping.h
 *	  The tables in which a stream keeps its progress, its queue and its open windows.
 */
#ifndef WINDOWING_BOOKKEEPING_H
#define WINDOWING_BOOKKEEPING_H

#include "access/tupdesc.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef enum BookkeepingTable
{
	PROGRESS_TABLE,
	QUEUE_TABLE,
	STATE_TABLE,  /* unless the stream is composite */
	VALUES_TABLE, /* only if the stream has an aggregate that does not combine */
	RECENT_TABLE, /* only if it has sliding windows */
	CLOCKS_TABLE, /* only with clock_by, unless it is an inner stream */
	BOOKKEEPING_TABLES
} BookkeepingTable;

typedef struct Bookkeeping
{
	Oid stream;
	Oid tables[BOOKKEEPING_TABLES]; /* invalid for one that is missing */
	Oid labels[BOOKKEEPING_TABLES]; /* the rules on them that say whose they are */
	bool tied;						/* has ties_record() tied them all to the stream? */
} Bookkeeping;

extern Bookkeeping bookkeeping_find(Oid stream);
extern bool bookkeeping_try_lock(const Bookkeeping *books, BookkeepingTable which);
extern void bookkeeping_describe_column(TupleDesc desc, int position, const char *name,
										Form_pg_attribute like);
extern Oid bookkeeping_schema(Oid stream);
extern Oid bookkeeping_create_beside(Oid stream, const char *suffix, TupleDesc desc,
									 BookkeepingTable like);
extern Oid bookkeeping_label(Oid table, const char *name, Oid stream);
extern Oid bookkeeping_stream_of(Oid progress);
extern Relation bookkeeping_create(Bookkeeping *books, BookkeepingTable which,
								   TupleDesc desc);
extern void bookkeeping_drop(Bookkeeping *books, BookkeepingTable which);
extern Oid bookkeeping_add_index(Relation table, List *columns, bool primary);
extern void bookkeeping_identify_by_row(Relation table);
extern void bookkeeping_warn_if_published(Oid stream);
extern bool bookkeeping_fits(Relation table, TupleDesc desc);
extern Relation bookkeeping_open(const Bookkeeping *books, BookkeepingTable which,
								 TupleDesc desc, LOCKMODE lock);
extern Relation bookkeeping_open_index(const Bookkeeping *books, Relation table,
									   List *columns, bool primary);

#endif
