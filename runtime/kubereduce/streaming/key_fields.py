"""Hadoop's key-field options, as keys that the shuffle sorts and partitions like any others."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.arrays import binary_array, offsets_and_bytes
from kubereduce.columns import tuples_of
from kubereduce.shuffle.key_columns import encode_column
from kubereduce.spec.streaming import KeyPart
from kubereduce.streaming.lines import end_of_field, lengths, stretches

# As `sort -n` reads a number: whatever follows is ignored, and no number at all is zero.
_NUMBER = r"^[ \t]*(?P<minus>-?)0*(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*[1-9]))?"


def partition_keys(keys: pa.Array, parts: list[KeyPart], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*(_part_of(keys, part, separator) for part in parts), b"")


def sort_keys(keys: pa.Array, parts: list[KeyPart], separator: str) -> pa.Array:
    fields = []
    for part in parts:
        texts = _part_of(keys, part, separator)
        if part.numeric:
            fields += _as_numbers(texts, part.reverse)
        else:
            fields.append(_reversed(texts) if part.reverse else texts)
    return tuples_of(fields)


def _part_of(keys: pa.Array, part: KeyPart, separator: str) -> pa.Array:
    def start_of(field: int) -> np.ndarray | int:
        return (
            end_of_field(keys, separator, field - 1) + len(separator.encode()) if field > 1 else 0
        )

    if not part.last_field:
        stops = lengths(keys)
    elif part.last_character:
        stops = np.full(len(keys), part.last_character) + start_of(part.last_field)
    else:
        stops = end_of_field(keys, separator, part.last_field)
    return stretches(keys, start_of(part.first_field) + part.first_character - 1, stops)


def _as_numbers(texts: pa.Array, reverse: bool) -> list[pa.Array]:
    """Exact at any length: by sign and number of whole digits, and then by the digits."""
    minus, whole, fraction = pc.extract_regex(texts, _NUMBER).flatten()
    digits = pc.binary_join_element_wise(whole, fraction, b"")
    descends = (lengths(minus) > 0) != reverse
    size = np.where(lengths(digits) > 0, lengths(whole).astype(np.int64) + 1, 0)
    digits = pc.if_else(descends & (size > 0), _reversed(digits), digits)
    return [pa.array(np.where(descends, -size, size)), digits]


def _reversed(texts: pa.Array) -> pa.Array:
    """Bytes that sort the other way round."""
    # With one more zero no encoding is the start of another, so inverting them inverts the order.
    offsets, data = offsets_and_bytes(pc.binary_join_element_wise(encode_column(texts), b"", b"\0"))
    return binary_array(~data, offsets)
