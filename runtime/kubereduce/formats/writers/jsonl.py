"""JSON Lines: an object for each pair."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.arrays import bytes_of, holds_any
from kubereduce.columns import PICKLED, Pairs, to_python
from kubereduce.formats.conversion import texts_of
from kubereduce.formats.values import as_json, as_name
from kubereduce.formats.writers.fields import fields_of, name_clash
from kubereduce.formats.writers.format import LineFormat


class JsonFormat(LineFormat):
    suffix = ".jsonl"

    def lines_of_fields(self, fields: dict[str, pa.Array], rows: int) -> pa.Array:
        if not fields:
            return pa.repeat(b"{}", rows)
        parts: list[bytes | pa.Array] = []
        for name, column in fields.items():
            parts += [(b"," if parts else b"{") + as_json(name) + b":", _json_of(column)]
        return pc.binary_join_element_wise(
            *parts, b"}", b"", null_handling="replace", null_replacement="null"
        )

    def lines_of_pairs(self, pairs: Pairs) -> pa.Array | None:
        # Pickled dicts may each have other keys, which columns would make slow.
        if PICKLED not in (pairs.keys.type, pairs.values.type):
            return None
        return pa.array([*map(_line, to_python(pairs.keys), to_python(pairs.values))], pa.binary())


def _line(key: Any, value: Any) -> bytes:
    first, second = fields_of(key, "key"), fields_of(value, "value")
    fields = first | second
    if set(map(type, fields)) - {str}:
        fields = {as_name(name): field for name, field in fields.items()}
    if len(fields) < len(first) + len(second):
        raise name_clash([*first, *second])
    return as_json(fields)


def _json_of(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind in (pa.string(), pa.date32(), pa.timestamp("us")):
        return pc.binary_join_element_wise(b'"', _escaped(texts_of(column)), b'"', b"")
    if kind in (pa.int64(), pa.bool_(), pa.null()):
        return column.cast(pa.string()).view(pa.binary())
    if kind == pa.float64() and not holds_any(texts := texts_of(column), b"n"):  # nan or inf
        return texts
    return pa.array([*map(as_json, to_python(column))], pa.binary())


def _escaped(texts: pa.Array) -> pa.Array:
    codes = np.frombuffer(bytes_of(texts), np.uint8)
    special = codes[(codes < 0x20) | (codes == ord('"')) | (codes == ord("\\"))]
    # The backslash is the highest, and must come first as the others add some.
    for code in np.flatnonzero(np.bincount(special))[::-1].tolist():
        texts = pc.replace_substring(texts, bytes([code]), as_json(chr(code))[1:-1])
    return texts
