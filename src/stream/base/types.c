/*
 * types.c
 *	  What we need to know of any type: what is inside it, and the text of its values.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stream/base/types.h"

/* The type that a type is made from, if there is just one. */
static Oid
inner_type(Oid type)
{
	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			return get_element_type(type);
		case TYPTYPE_DOMAIN:
			return getBaseType(type);
		case TYPTYPE_RANGE:
			return get_range_subtype(type);
		case TYPTYPE_MULTIRANGE:
			return get_multirange_range(type);
		default:
			return InvalidOid;
	}
}

/*
 * List a type and then, depth first, all the types inside it.  A dropped field has type
 * zero.
 *
 * A user's type can be altered while we hold packed values of it, since PostgreSQL looks
 * only at tables' columns before it allows that.  A built-in type cannot, so we do not
 * look inside those.
 */
List *
types_within(Oid type)
{
	List *types = list_make1_oid(type);

	check_stack_depth();
	if (type < FirstGenbkiObjectId)
		return types;
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
			types = list_concat(types, types_within(TupleDescAttr(desc, i)->atttypid));
	}
	else if (OidIsValid(inner_type(type)))
		types = list_concat(types, types_within(inner_type(type)));
	return types;
}

char *
value_to_text(Datum value, Oid type)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	return OidOutputFunctionCall(function, value);
}

/* A domain's constraints held when the value was written, and are not checked again. */
Datum
value_from_text(char *string, Oid type)
{
	Oid function;
	Oid parameter;

	getTypeInputInfo(getBaseType(type), &function, &parameter);
	return OidInputFunctionCall(function, string, parameter, -1);
}
