/*
 * evaluate.h
 *	  Turning source rows into the engine's input, and setting aside the bad ones.
 */
#ifndef WINDOWING_EVALUATE_H
#define WINDOWING_EVALUATE_H

#include "stream/base/guard.h"
#include "stream/input/earlier.h"

/* A B-tree entry can have a third of a page, of which this leaves room for the bounds. */
#define MAX_KEY_BYTES (BLCKSZ / 3 - 128)

typedef struct Evaluator Evaluator;

/* A row that is in no window, through no lateness of its own. */
typedef struct Rejection
{
	const Input *input;
	Image image;
	NullableDatum time;
	const char *reason;		/* for the late table */
	const Batch *evaluated; /* that has its key, in the image's row; NULL if none does */
	ErrorData *error;		/* that it raised, or NULL */
} Rejection;

typedef void (*Rejecter)(void *arg, const Rejection *rejection);

extern Evaluator *evaluator_create(const Input *input, Snapshot snapshot, Reader *images,
								   Blame worst, Rejecter reject, void *arg);
extern void evaluator_go_back(Evaluator *evaluator, Earlier *earlier);
extern const Batch *evaluator_read(Evaluator *evaluator, const Timestamp **times);
extern NullableDatum evaluator_time(Evaluator *evaluator, Image image);
extern void evaluator_destroy(Evaluator *evaluator);

#endif
