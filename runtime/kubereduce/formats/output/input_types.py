"""Python's values do not say how wide they were, so a copied row gets its types from the input."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.arrow_values import map_entries
from kubereduce.columns.convert import plain_layout
from kubereduce.formats.type_inference import family_of


def restore_fields(
    columns: dict[str, pa.Array], original: Any, narrow: bool, null_rows: int = 0
) -> tuple[list[pa.Array], list[pa.Field]]:
    """Return the columns in the types of the original fields, as far as their values fit."""
    known = {field.name: field for field in original}
    restored = [
        _restore_field(column, known.get(name, pa.field(name, pa.null())), narrow, null_rows)
        for name, column in columns.items()
    ]
    return [column for column, _ in restored], [field for _, field in restored]


def _restore_field(
    column: pa.Array, original: pa.Field, narrow: bool, null_rows: int = 0
) -> tuple[pa.Array, pa.Field]:
    column = _restore(column, original.type, narrow)
    nullable = original.nullable or column.null_count > null_rows or column.type == pa.null()
    return column, pa.field(original.name, column.type, nullable)


def _restore(column: pa.Array, original: pa.DataType, narrow: bool) -> pa.Array:
    family, nulls = family_of(column.type), column.is_null() if column.null_count else None
    # Python's integers beyond 63 bits are inferred as decimals.
    is_alike = family == family_of(original) or (family, original) == ("decimal", pa.uint64())
    if column.type == original or not is_alike:
        return column
    if family == "struct":
        children = dict(zip(column.type.names, column.flatten(), strict=True))
        arrays, fields = restore_fields(children, original, narrow, column.null_count)
        return pa.StructArray.from_arrays(arrays, fields=fields, mask=nulls) if arrays else column
    if family in ("list", "map"):
        lists = map_entries(column) if family == "map" else column
        lengths = lists.value_lengths().cast(pa.int32())
        bounds = pa.concat_arrays(
            [pa.array([0], pa.int32()), pc.cumulative_sum(lengths.fill_null(0))]
        )
        if family == "map":
            keys, values = lists.flatten().flatten()
            keys = _restore(keys, original.key_type, narrow)
            values, field = _restore_field(values, original.item_field, narrow)
            return pa.MapArray.from_arrays(
                bounds, keys, values, pa.map_(keys.type, field), mask=nulls
            )
        items, field = _restore_field(lists.flatten(), original.value_field, narrow)
        column = pa.ListArray.from_arrays(bounds, items, pa.list_(field), mask=nulls)
        size = getattr(original, "list_size", -1)
        is_fixed = size > 0 and pc.all(pc.equal(lengths, size)).as_py()
        return column.cast(pa.list_(field, size)) if is_fixed else column
    target = original if pa.types.is_fixed_size_binary(original) else plain_layout(original)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if narrow or family == "binary":
            cast = column.cast(target)
            if family != "floating" or _are_same_floats(cast.cast(column.type), column):
                return cast
    return column


def _are_same_floats(one: pa.Array, other: pa.Array) -> bool:
    return pc.all(pc.or_(pc.equal(one, other), pc.is_nan(other)), min_count=0).as_py()


def complete_type(found: pa.DataType, original: pa.DataType) -> pa.DataType:
    """Take from the original what any values fit: a type for nulls, and the layout of strings.

    This waits until a file is written, since later rows could have another type than the original.
    """

    def complete_field(field: pa.Field, other: pa.Field | None) -> pa.Field:
        return field if other is None else field.with_type(complete_type(field.type, other.type))

    if pa.types.is_dictionary(original) and found in (pa.null(), plain_layout(original)):
        # The values come in another order, and may be more than a small index can count.
        return pa.dictionary(pa.int32(), original.value_type)
    if found in (pa.null(), getattr(original, "storage_type", None)):
        return original
    if (family := family_of(found)) != family_of(original):
        return found
    if family == "struct":
        known = {field.name: field for field in original}
        return pa.struct(complete_field(field, known.get(field.name)) for field in found)
    if family == "map":
        keys = complete_type(found.key_type, original.key_type)
        return pa.map_(keys, complete_field(found.item_field, original.item_field))
    if family == "list":
        items = complete_field(found.value_field, original.value_field)
        if pa.types.is_large_list(original):
            return pa.large_list(items)
        return pa.list_(items, getattr(found, "list_size", -1))
    is_layout = found == plain_layout(original) and not pa.types.is_fixed_size_binary(original)
    return original if is_layout else found
