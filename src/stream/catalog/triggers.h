/*
 * triggers.h
 *	  The triggers that capture a source's changes, as objects in the catalogs.
 */
#ifndef WINDOWING_TRIGGERS_H
#define WINDOWING_TRIGGERS_H

#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "storage/lockdefs.h"
#include "utils/rel.h"

#include "stream/query/query.h"

#define RESET_TRIGGER_NAME "windowing_reset"

static inline Form_pg_trigger
trigger_form(HeapTuple tuple)
{
	return (Form_pg_trigger) GETSTRUCT(tuple);
}

typedef struct NamedTrigger
{
	NameData name;
	Oid stream;
} NamedTrigger;

extern void triggers_create(Oid stream, const StreamQuery *query, List *having_them);
extern void triggers_create_placeholders(Oid stream, const StreamQuery *query,
										 const char *arguments);
extern char *triggers_condition(Oid stream);
extern void triggers_complete(Oid stream, const StreamQuery *query);
extern void triggers_create_reset(Oid stream);
extern void triggers_rename(Oid stream);
extern void triggers_drop(Oid stream, List *tables);
extern Oid trigger_stream(const char *when);
extern List *triggers_read_among(List *oids);
extern List *triggers_read(Oid stream);
extern bool triggers_are_disturbed(Oid stream);
extern void triggers_check_source(Oid source, Oid owner);
extern void triggers_check(Oid stream, Source *source, List *triggers);
extern bool triggers_arm(List *tuples);
extern const Trigger *triggers_find_for_rows(Relation table, Oid stream);
extern List *triggers_streams_over(Oid relid);
extern List *triggers_on_partitioned_tables(void);

#endif
