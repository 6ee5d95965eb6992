/*
 * target.h
 *	  The tables that users read: the result, the late table and the feed.
 */
#ifndef WINDOWING_TARGET_H
#define WINDOWING_TARGET_H

#include "nodes/execnodes.h"

#include "stream/base/row.h"
#include "stream/catalog/columns.h"
#include "stream/output/table_writer.h"

typedef struct Target Target;

/* Where a row is, for as long as its table stays open. */
typedef int64 Place;

/* A stream's tables, each opened when it is first used. */
typedef struct Targets
{
	const Definition *definition;
	const StreamQuery *query;
	EState *estate;
	WritingContext writing;
	Target *open[PART_COUNT];
	bool changed; /* has any been written? */
} Targets;

extern Targets *targets_begin(const Definition *definition, const StreamQuery *query,
							  EState *estate, Snapshot snapshot);
extern void targets_fire_triggers(Targets *targets);
extern void targets_end(Targets *targets);
extern void targets_announce(const Targets *targets);
extern Target *target_get(Targets *targets, DefinitionPart part);

/* A row that these return is valid, and is the one to change, until another is found. */
extern const Row *target_find(Target *target, Row row, int64 *hint);
extern void target_seek(Target *target, Row row);
extern void target_seek_within(Target *target, Row row, Window times);
extern const Row *target_next_match(Target *target);
extern void target_scan(Target *target, const Window *times, Snapshot snapshot);
extern void target_scan_back(Target *target, Timestamp time);
extern const Row *target_next(Target *target);
extern const Row *target_fetch(Target *target, Place place, Snapshot snapshot);
extern Place target_place(const Target *target);

extern int64 target_insert(Target *target, Row row);
extern void target_update(Target *target, Row row);
extern void target_delete(Target *target);

#endif
