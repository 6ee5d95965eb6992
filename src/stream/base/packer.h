/*
 * packer.h
 *	  Turning some columns of a row into bytes that tell it from others, and back.
 */
#ifndef WINDOWING_PACKER_H
#define WINDOWING_PACKER_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "stream/base/row.h"

typedef struct Packer Packer;

extern Packer *packer_create(TupleDesc desc, List *columns);
extern bytea *packer_pack(Packer *packer, Row row);
extern void packer_unpack(const Packer *packer, const bytea *bytes, Row row);

#endif
