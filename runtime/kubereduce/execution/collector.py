"""The collector gathers yielded pairs into columns, in a loop generated for their shape.

For pairs like `"a", (1, 2.5)` the loop comes out much as this:

    for pair in pairs:
        key, value = pair if type(pair) is tuple else as_pair(pair, role)
        if type(key) is not str: return pair
        if type(value) is not tuple: return pair
        value_0, value_1 = value
        if type(value_0) is not int: return pair
        if type(value_1) is not float: return pair
        keys.append(key); values_0.append(value_0); values_1.append(value_1)
        if len(key) > 170 or value_0.bit_length() > 1360:
            ...  # Count their bytes, and stop if the batch is full.

That is twice as fast as one loop for all shapes, and leaves lists that need no further check.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from textwrap import indent
from typing import Any, NamedTuple

import pyarrow as pa

from kubereduce import heartbeat
from kubereduce.columns import Pairs, to_column
from kubereduce.columns.convert import EXACT_TYPES
from kubereduce.columns.structs import StructSpec
from kubereduce.execution.yielded import (
    IMMUTABLE,
    SCALARS,
    as_pair,
    size_of_key,
    snapshot_with_size,
)

_EXACT = {EXACT_TYPES[py_type]: py_type for py_type in (str, bytes, int, float)}

# Arguments are quicker to look up than built-in names.
_SOURCE = """
def fill(pairs, role, room, {lists}, type=type, tuple=tuple, str=str, int=int, len=len, one=1):
    for pair in pairs:
        try:
{checks}
        except (TypeError, ValueError):  # It does not unpack to that width.
            return as_pair(pair, role)
{keeping}
"""
_HELPERS = {
    "IMMUTABLE": IMMUTABLE,
    "SCALARS": SCALARS,
    "as_pair": as_pair,
    "snapshot": snapshot_with_size,
    "size_of_key": size_of_key,
}
_MEASURE = """
if (py_type := type({0})) not in SCALARS:
    if py_type in IMMUTABLE:
        room -= {0}.__sizeof__()
    else:
        {1}
"""
# For each type whose size varies: a quick measure of it, and how many of its units make a byte.
_LENGTHS = {str: ("len({})", 1), bytes: ("len({})", 1), int: ("{}.bit_length()", 8)}
# A comparison is quicker than a sum, so a pair's fields are only counted if they may exceed this.
_UNCOUNTED_BYTES = 512


class _Struct(NamedTuple):
    form: StructSpec
    fields: tuple[Shape, ...]


class _Constant(NamedTuple):
    """This field is 1 or None in every pair, as where a job counts, so it needs no list."""

    value: int | None


# None stands for any type.
Shape = _Struct | _Constant | type | None


class _Leaf(NamedTuple):
    variable: str
    py_type: type | None


class Loop:
    """`fill` appends each field to its list. It stops early when the pairs have used up `room`,
    and at a pair of another shape, which it returns.
    """

    def __init__(self, key: Shape, value: Shape, to_output: bool) -> None:
        self._shapes = key, value
        self.leaves: list[_Leaf] = []
        self._checks = ["key, value = pair if type(pair) is tuple else as_pair(pair, role)"]
        self._globals: dict[str, Any] = {**_HELPERS}
        self._take_apart("key", key)
        self._take_apart("value", value)
        self.is_exact = all(leaf.py_type for leaf in self.leaves)
        source = _SOURCE.format(
            lists=", ".join(f"all_{leaf.variable}" for leaf in self.leaves),
            checks=indent("\n".join(self._checks), " " * 12),
            keeping=indent("\n".join(self._keeping(to_output)), " " * 8),
        )
        exec(compile(source, f"{__file__}.generated", "exec"), self._globals)
        self.fill: Callable[..., tuple[Any, ...] | None] = self._globals["fill"]

    def pairs_of(self, lists: list[list[Any]]) -> Pairs:
        columns = map(to_column, lists, (leaf.py_type for leaf in self.leaves))
        return Pairs(*(_put_together(shape, columns, len(lists[0])) for shape in self._shapes))

    def _take_apart(self, variable: str, shape: Shape) -> None:
        if isinstance(shape, _Constant):
            self._expect(f"{variable} is {'one' if shape.value else None}")
            return
        if not isinstance(shape, _Struct):
            self.leaves.append(_Leaf(variable, shape))
            if shape:
                self._expect(f"type({variable}) is {shape.__name__}")
            elif variable not in ("key", "value"):
                # Whatever is more than one plain field is taken as a whole, by the general loop.
                self._expect(f"type({variable}) in IMMUTABLE")
            return
        py_type, names = shape.form
        self._globals[f"type_of_{variable}"] = py_type
        self._expect(f"type({variable}) is type_of_{variable}")
        if names and py_type is not dict:
            self._checks.append(f"{variable} = {variable}.__dict__")
        items = [f"{variable}_{at}" for at in range(len(shape.fields))]
        self._checks.append(f"{', '.join(items)}, = {variable}")
        for item, name in zip(items, names or (), strict=False):
            self._expect(f"type({item}) is str and {item} == {name!r}")
            self._checks.append(f"{item} = {variable}[{item}]")
        for item, field in zip(items, shape.fields, strict=True):
            self._take_apart(item, field)

    def _expect(self, condition: str) -> None:
        self._checks.append(f"if not ({condition}): return as_pair(pair, role)")

    def _keeping(self, to_output: bool) -> Iterator[str]:
        are_large, sizes = [], []
        for variable, py_type in self.leaves:
            if py_type is None and (variable.startswith("value") or to_output):
                yield _MEASURE.format(
                    variable, f"{variable}, size = snapshot({variable}); room -= size"
                )
            elif py_type is None:
                yield _MEASURE.format(variable, f"room -= size_of_key({variable})")
            elif py_type in _LENGTHS:
                length, units = _LENGTHS[py_type]
                most = units * (_UNCOUNTED_BYTES // len(self.leaves))
                are_large.append(f"{length.format(variable)} > {most}")
                sizes.append(f"{length.format(variable)} // {units}")
            yield f"all_{variable}.append({variable})"
        if sizes:
            yield f"if {' or '.join(are_large)}:"
            yield f"    room -= {' + '.join(sizes)}"
            yield "    if room < 0: return None"
        if not self.is_exact:
            yield "if room < 0: return None"


loop_for = lru_cache(64)(Loop)


def shapes_of(pairs: Pairs) -> tuple[Shape, Shape]:
    return _shape_of(pairs.keys, is_value=False), _shape_of(pairs.values, is_value=True)


def _shape_of(column: pa.Array, is_value: bool) -> Shape:
    if pa.types.is_struct(column.type):
        return _Struct(
            StructSpec.of(column), tuple(_shape_of(f, is_value) for f in column.flatten())
        )
    for constant in (1, None) if is_value else ():
        if column.equals(pa.repeat(constant, len(column))):
            return _Constant(constant)
    return None if column.null_count else _EXACT.get(column.type)


def _put_together(shape: Shape, columns: Iterator[pa.Array], rows: int) -> pa.Array:
    if isinstance(shape, _Struct):
        return shape.form.column([_put_together(field, columns, rows) for field in shape.fields])
    return pa.repeat(shape.value, rows) if isinstance(shape, _Constant) else next(columns)


_MAX_PAIRS = 8192
_MAX_BYTES = 2**20


class Collector:
    """The collector expects a batch to have the last one's shape, or else uses a general loop."""

    def __init__(self, role: str, to_output: bool) -> None:
        """Keys on their way to the output, unlike those of a shuffle, may be mutable."""
        self._role = role
        self._to_output = to_output
        self._most_pairs = 16
        self._loop = self._general_loop = loop_for(None, None, to_output)

    def batches(self, pairs: Iterator[Any]) -> Iterator[Pairs]:
        while parts := self._take(islice(pairs, self._most_pairs)):
            batch = Pairs.concat(parts)
            if not self._loop.is_exact:
                self._loop = loop_for(*shapes_of(batch), self._to_output)
            # The loop only counts large fields, so batches grow only while they stay small.
            fitting = len(batch) * _MAX_BYTES // (batch.nbytes + 1)
            self._most_pairs = max(1, min(fitting, 4 * self._most_pairs, _MAX_PAIRS))
            yield batch

    def _take(self, pairs: Iterator[Any]) -> list[Pairs]:
        loop = self._loop
        lists: list[list[Any]] = [[] for _ in loop.leaves]
        heartbeat.watch(self._role, lists[0])
        other_shape = loop.fill(pairs, self._role, 2 * _MAX_BYTES, *lists)
        parts = [loop.pairs_of(lists)] if lists[0] else []
        if other_shape is not None:
            self._loop = self._general_loop
            parts += self._take(chain([other_shape], pairs))
        return parts
