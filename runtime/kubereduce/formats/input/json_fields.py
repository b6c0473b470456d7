"""Parse JSON as Python would, but make objects only for the nested fields that are used."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import FAR, Mask, bounds_of, bytes_of, mask_of, spliced
from kubereduce.formats.input.projection import ANY_ITEM, Paths

# So many lines are decoded in one call. If one is refused, the others are decoded again.
_RUN_LINES = 256


@cache
def field_decoder(paths: Paths, as_structs: bool) -> Any:
    """Return a msgspec decoder whose objects lack the keys that are on none of these paths.

    Structs take half the time of dicts to make and to free, but a job's code must not get them.
    """
    import msgspec

    try:
        return msgspec.json.Decoder(_type_of(paths, as_structs))
    except TypeError, ValueError:  # It refuses some characters in a key.
        return msgspec.json.Decoder()


def _type_of(paths: Paths, as_structs: bool) -> Any:
    import msgspec

    if () in paths or not paths:
        return Any
    below: dict[Any, set[Any]] = defaultdict(set)
    for step, *rest in paths:
        below[step].add(tuple(rest))
    scalar = str | int | float | bool | None
    if ANY_ITEM in below:
        item = _type_of(frozenset(below[ANY_ITEM]), as_structs=False)
        return list[item] | dict | scalar if len(below) == 1 else Any  # type: ignore[valid-type]
    types = {key: _type_of(frozenset(rest), as_structs) for key, rest in below.items()}
    if not as_structs:
        return TypedDict("used", types, total=False) | list | scalar  # type: ignore[operator]
    fields = [(attribute_for(key), types[key], msgspec.UNSET) for key in types]
    keys = {attribute_for(key): key for key in types}
    return msgspec.defstruct("used", fields, rename=keys, gc=False) | list | scalar


def attribute_for(key: str) -> str:
    return f"key_{key.encode(errors='surrogatepass').hex()}"


def without_structs(values: list[Any]) -> list[Any]:
    import msgspec

    return msgspec.to_builtins(values)


def can_skip_fields(lines: pa.Array) -> bool:
    """Python refuses an integer of thousands of digits, which a parser that skips it would not."""
    is_long = pc.greater(pc.binary_length(lines), 1000)
    return not pc.any(pc.match_substring_regex(lines.filter(is_long), "[0-9]{1000}")).as_py()


def are_braced(lines: pa.Array) -> Mask:
    """No value goes on from a closing brace to an opening one, so none spans two such lines."""
    return mask_of(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")))


def decode_lines(decoder: Any, lines: pa.Array) -> tuple[list[Any], dict[int, str]]:
    """Return each line's value, and the lines that the decoder refuses, whose values are None."""
    ended = spliced(lines.view(pa.binary()), FAR, FAR, b"\n")
    data, bounds = memoryview(bytes_of(ended)).cast("B"), bounds_of(ended)
    braced = are_braced(lines)
    cuts = {*range(0, len(lines), _RUN_LINES), *(np.flatnonzero(np.diff(braced)) + 1).tolist()}
    rows: list[Any] = []
    refused = {}
    for start, stop in pairwise([*sorted(cuts), len(lines)]):
        with suppress(ValueError, RecursionError):
            run = decoder.decode_lines(data[bounds[start] : bounds[stop]]) if braced[start] else ()
            if len(run) == stop - start:
                rows += run
                continue
        for line in lines[start:stop].to_pylist():
            try:
                rows.append(decoder.decode(line))
            except ValueError, RecursionError:
                refused[len(rows)] = line
                rows.append(None)
    return rows, refused
