/*
 * ddl.h
 *	  What the event triggers ask of each other.
 */
#ifndef WINDOWING_DDL_H
#define WINDOWING_DDL_H

/* attach.c */
extern void drop_definition(Oid stream);
extern void note_dropped_partitions(void);

/* rewrite.c */
extern void note_rewritten_partitions(void);

#endif
