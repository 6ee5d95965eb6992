/*
 * call.c
 *	  From the values that a generator is called with to times and a spec.
 */
#include "postgres.h"

#include "catalog/pg_language_d.h"
#include "catalog/pg_proc_d.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "window/call.h"

/* Room for a zone per customer without much collision. */
#define SPEC_CACHE_SIZE 256

/* The arguments in a form that memcmp() can compare. */
typedef struct SpecKey
{
	Interval size;
	Interval slide;
	Timestamp origin;
	bool has_origin;
	bool has_zone;
	char zone[TZ_STRLEN_MAX + 1]; /* compared only as far as it is used */
} SpecKey;

typedef struct SpecEntry
{
	Size length; /* of the used part of the key; zero if the entry is unusable */
	SpecKey key;
	CachedSpec cached;
} SpecEntry;

struct SpecCache
{
	const WindowKind *kind;
	Oid time_type;
	MemoryContext memory;
	SpecEntry *entries[SPEC_CACHE_SIZE];
};

/* Is an SQL function a given one of ours, in whichever schema? */
bool
call_has_address(Oid function, PGFunction address)
{
	FmgrInfo info;

	if (GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function)) !=
		ClanguageId)
		return false;
	fmgr_info(function, &info);
	return info.fn_addr == address;
}

/* NULL unless an item of FROM is a call to one function, without WITH ORDINALITY. */
FuncExpr *
call_in_from(const RangeTblEntry *rte)
{
	Node *call;

	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1 ||
		rte->funcordinality)
		return NULL;
	call = linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	return IsA(call, FuncExpr) ? (FuncExpr *) call : NULL;
}

/* Find one of our functions in the schema of another, whatever the user may look up. */
Oid
call_find_sibling(Oid function, const char *name, int nargs, const Oid *types)
{
	Oid sibling =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(buildoidvector(types, nargs)),
						ObjectIdGetDatum(get_func_namespace(function)));

	if (!OidIsValid(sibling))
		elog(ERROR, "function %s is not in the schema of %s", name,
			 get_func_name(function));
	return sibling;
}

int
call_count_arguments(const WindowKind *kind)
{
	return 1 + (kind->slide_name ? 1 : 0) + (kind->on_grid ? 2 : 0);
}

/* Returns the length of the key, or zero if a NULL leaves no windows to make. */
static Size
read_arguments(SpecKey *key, const WindowKind *kind, const NullableDatum *arguments)
{
	Size length = 0;

	memset(key, 0, offsetof(SpecKey, zone));
	if (arguments->isnull)
		return 0;
	key->size = *DatumGetIntervalP(arguments++->value);
	if (kind->slide_name)
	{
		if (arguments->isnull)
			return 0;
		key->slide = *DatumGetIntervalP(arguments++->value);
	}
	if (kind->on_grid && !arguments[0].isnull)
	{
		key->has_zone = true;
		text_to_cstring_buffer(DatumGetTextPP(arguments[0].value), key->zone,
							   sizeof(key->zone));
		length = strlen(key->zone);
	}
	if (kind->on_grid && !arguments[1].isnull)
	{
		key->has_origin = true;
		key->origin = DatumGetTimestamp(arguments[1].value);
	}
	return offsetof(SpecKey, zone) + length;
}

static void
spec_from_key(WindowSpec *spec, const WindowKind *kind, Oid time_type, const SpecKey *key)
{
	WindowArguments arguments = {
		.size = &key->size,
		.slide = kind->slide_name ? &key->slide : NULL,
		.zone = key->has_zone ? key->zone : NULL,
		.origin = key->has_origin ? &key->origin : NULL,
	};

	/* This comes first, as it has the better hint for an origin in the zone's place. */
	window_spec_init(spec, kind, &arguments);

	if (key->has_zone && time_type != TIMESTAMPTZOID)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("timezone \"%s\" cannot be used with a time of type %s", key->zone,
				   format_type_be(time_type)),
			errhint(
				"Leave the timezone out, or make the time a timestamptz with AT TIME ZONE."));
}

/* Returns false if a NULL argument leaves no windows to make. */
bool
call_make_spec(WindowSpec *spec, const WindowKind *kind, Oid time_type,
			   const NullableDatum *arguments)
{
	SpecKey key;

	if (read_arguments(&key, kind, arguments) == 0)
		return false;
	spec_from_key(spec, kind, time_type, &key);
	return true;
}

SpecCache *
spec_cache_create(const WindowKind *kind, Oid time_type)
{
	SpecCache *cache = palloc0(sizeof(SpecCache));

	cache->kind = kind;
	cache->time_type = time_type;
	cache->memory = CurrentMemoryContext;
	return cache;
}

/* Like call_make_spec(), for arguments that vary by row.  Valid until the next call. */
CachedSpec *
spec_cache_find(SpecCache *cache, const NullableDatum *arguments)
{
	SpecKey key;
	Size length = read_arguments(&key, cache->kind, arguments);
	SpecEntry **place;
	SpecEntry *entry;

	if (length == 0)
		return NULL;

	place = &cache->entries[hash_bytes((unsigned char *) &key, (int) length) %
							SPEC_CACHE_SIZE];
	if (*place == NULL)
		*place = MemoryContextAllocZero(cache->memory, sizeof(SpecEntry));
	entry = *place;

	if (entry->length != length || memcmp(&entry->key, &key, length) != 0)
	{
		entry->length = 0;
		spec_from_key(&entry->cached.spec, cache->kind, cache->time_type, &key);
		entry->cached.recent = (Window){0};
		memcpy(&entry->key, &key, length);
		entry->length = length;
	}
	return &entry->cached;
}

/* Go to the first window that holds a finite time. */
void
cached_spec_seek(CachedSpec *cached, Timestamp time, WindowCursor *cursor)
{
	const WindowSpec *spec = &cached->spec;

	if (spec->kind->disjoint && window_holds(cached->recent, time))
		cursor->window = cached->recent;
	else
		spec->kind->seek(spec, time, cursor);
	cached->recent = cursor->window;
}
