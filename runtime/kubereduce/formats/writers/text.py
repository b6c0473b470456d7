"""Text: a line for each pair, with tabs between its fields."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.arrays import holds_any
from kubereduce.columns import PICKLED, Pairs, to_python
from kubereduce.errors import JobError
from kubereduce.formats.conversion import texts_of
from kubereduce.formats.values import as_text, plain
from kubereduce.formats.writers.format import LineFormat, join


class TextFormat(LineFormat):
    suffix = ""

    def lines_of_fields(self, fields: dict[str, pa.Array], rows: int) -> pa.Array:
        return _unbroken(join([*map(texts_of, fields.values())], b"\t", rows))

    def lines_of_pairs(self, pairs: Pairs) -> pa.Array:
        sides = [_side(side) for side in (pairs.keys, pairs.values) if side.type != pa.null()]
        if len(sides) == 2:
            both = pc.binary_join_element_wise(*sides, b"\t")
            sides = [pc.coalesce(both, *sides) if both.null_count else both]
        return _unbroken(join(sides, b"", len(pairs)))


def _side(column: pa.Array) -> pa.Array:
    """The fields of each key or value; null where it has none."""
    if pa.types.is_struct(column.type):
        return join([texts_of(field) for field in column.flatten()], b"\t", len(column))
    if column.type == PICKLED:
        return pa.array(map(_fields_as_text, to_python(column)), pa.binary(), size=len(column))
    return texts_of(column)


def _fields_as_text(value: Any) -> bytes | None:
    value = plain(value)
    if type(value) not in (tuple, dict):
        return None if value is None else as_text(value)
    fields = value.values() if type(value) is dict else value
    return b"\t".join(map(as_text, fields)) if fields else None


def _unbroken(lines: pa.Array) -> pa.Array:
    if holds_any(lines, b"\r\n"):
        line = lines.filter(pc.match_substring_regex(lines, "[\r\n]"))[0].as_py()
        raise JobError(
            f"the output record {line.decode(errors='replace')!r:.120} holds a line break, which "
            "text cannot. Remove it, or set output.format to csv, jsonl or parquet."
        )
    return lines
