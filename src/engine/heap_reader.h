/*
 * heap_reader.h
 *	  Reading a sequential scan of a heap table a page at a time.
 */
#ifndef WINDOWING_HEAP_READER_H
#define WINDOWING_HEAP_READER_H

#include "nodes/execnodes.h"

#include "engine/batch.h"

extern bool heap_reader_supports(SeqScanState *scan);
extern Reader *heap_reader_create(SeqScanState *scan, const Bitmapset *columns);

#endif
