/*
 * btree.h
 *	  Finding a B-tree index, and making the keys to scan one with.
 */
#ifndef WINDOWING_BTREE_H
#define WINDOWING_BTREE_H

#include "access/genam.h"

extern void scan_key_init(ScanKey key, AttrNumber column, StrategyNumber strategy,
						  Oid type, Datum value);
extern void scan_key_for_index(ScanKey key, Relation index, int column,
							   StrategyNumber strategy);
extern Oid index_find(Relation table, List *columns, bool unique);

#endif
