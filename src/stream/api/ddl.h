/*
 * ddl.h
 *	  What the files that handle DDL offer to others.
 */
#ifndef WINDOWING_DDL_H
#define WINDOWING_DDL_H

/* drop.c */
extern void drop_definition(Oid stream);

/* attach.c */
extern void note_dropped_partitions(void);

/* rewrite.c */
extern void note_rewritten_partitions(void);

#endif
