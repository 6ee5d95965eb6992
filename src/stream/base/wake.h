/*
 * wake.h
 *	  How backends, the launcher and the workers find each other.
 *
 * Processes that have loaded different releases of the library share the registry until
 * the server restarts, so its name, size and fields must not change.
 */
#ifndef WINDOWING_WAKE_H
#define WINDOWING_WAKE_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/spin.h"

/* Databases with streams.  Each also needs one of max_worker_processes. */
#define MAX_DATABASES 256

typedef struct WakeSlot
{
	Oid database; /* invalid if the slot is free */
	int pid;	  /* of the worker, or zero */
	Latch *latch;
	bool fresh;	 /* has no worker been launched for it yet? */
	bool called; /* has anyone asked for the worker since it last looked? */
} WakeSlot;

typedef struct WorkerRegistry
{
	slock_t mutex; /* protects all the rest */
	int launcher_pid;
	Latch *launcher_latch;
	TimestampTz launcher_requested_at;
	bool searched; /* has a launcher tried every database? */
	bool starved;  /* did the last attempt to start a process find no slot? */
	WakeSlot slots[MAX_DATABASES];
} WorkerRegistry;

extern void wake_init(void);
extern WorkerRegistry *wake_registry(void);
extern WakeSlot *wake_find_slot(Oid database, bool claim);
extern WakeSlot *wake_own_slot(void);
extern void wake_note_starved(bool starved);
extern void wake_at_commit(void);
extern void wake_now(void);
extern void wake_replace_worker(void);
extern int wake_worker_pid(const char **problem);

#endif
