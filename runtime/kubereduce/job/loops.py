"""The loop that every pair passes through, written out for the shape that the pairs have.

For pairs like `"a", (1, 2.5)` the loop comes out much as this:

    for pair in pairs:
        key, value = pair
        if type(key) is not str: return pair
        if type(value) is not tuple: return pair
        value_0, value_1 = value
        if type(value_0) is not int: return pair
        if type(value_1) is not float: return pair
        keys.append(key); values_0.append(value_0); values_1.append(value_1)

That is twice as fast as one loop for all shapes, and leaves lists that need no further check.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from textwrap import indent
from typing import Any, NamedTuple

import pyarrow as pa

from kubereduce.columns import Pairs, to_column
from kubereduce.columns.structs import Form
from kubereduce.job import yielded

_EXACT = {pa.string(): str, pa.binary(): bytes, pa.int64(): int, pa.float64(): float}

# Arguments are quicker to look up than built-in names.
_SOURCE = """
def fill(pairs, role, room, {lists}, type=type, tuple=tuple, str=str, int=int):
    for pair in pairs:
        if type(pair) is not tuple:
            pair = as_pair(pair, role)
        try:
            key, value = pair
{checks}
        except ValueError:
            return pair
{keeping}
"""
_FREEZE = """
if type({0}) not in SMALL:
    {0}, size = frozen_with_size({0})
    room -= size
"""


class _Struct(NamedTuple):
    form: Form
    fields: tuple["Shape", ...]


# None stands for any type.
Shape = _Struct | type | None


class _Leaf(NamedTuple):
    variable: str
    kind: type | None


class Loop:
    """`fill` appends each field to its list. It stops early when the values have used up `room`,
    and at a pair of another shape, which it returns.
    """

    def __init__(self, key: Shape, value: Shape, to_output: bool) -> None:
        self._shapes = key, value
        self.leaves: list[_Leaf] = []
        self._checks: list[str] = []
        self._globals = dict(vars(yielded))
        self._take_apart("key", key)
        self._take_apart("value", value)
        self.is_exact = all(leaf.kind for leaf in self.leaves)
        source = _SOURCE.format(
            lists=", ".join(f"all_{leaf.variable}" for leaf in self.leaves),
            checks=indent("\n".join(self._checks), " " * 12),
            keeping=indent("\n".join(self._keeping(to_output)), " " * 8),
        )
        exec(compile(source, f"{__file__}.generated", "exec"), self._globals)
        self.fill: Callable[..., tuple[Any, ...] | None] = self._globals["fill"]

    def pairs_of(self, lists: list[list[Any]]) -> Pairs:
        columns = map(to_column, lists, (leaf.kind for leaf in self.leaves))
        return Pairs(*(_put_together(shape, columns) for shape in self._shapes))

    def _take_apart(self, variable: str, shape: Shape) -> None:
        if not isinstance(shape, _Struct):
            self.leaves.append(_Leaf(variable, shape))
            if shape:
                self._expect(f"type({variable}) is {shape.__name__}")
            return
        kind, names = shape.form
        self._globals[f"type_of_{variable}"] = kind
        self._expect(f"type({variable}) is type_of_{variable}")
        if names and kind is not dict:
            self._checks.append(f"{variable} = {variable}.__dict__")
        items = [f"{variable}_{at}" for at in range(len(shape.fields))]
        self._checks.append(f"{', '.join(items)}, = {variable}")
        for item, name in zip(items, names or (), strict=False):
            self._expect(f"type({item}) is str and {item} == {name!r}")
            self._checks.append(f"{item} = {variable}[{item}]")
        for item, field in zip(items, shape.fields, strict=True):
            self._take_apart(item, field)

    def _expect(self, condition: str) -> None:
        self._checks.append(f"if not ({condition}): return pair")

    def _keeping(self, to_output: bool) -> Iterator[str]:
        takes_room = False
        for variable, kind in self.leaves:
            is_value = variable.startswith("value")
            if kind is None and (is_value or to_output):
                takes_room = True
                yield _FREEZE.format(variable)
            elif kind in (str, bytes) and is_value:
                takes_room = True
                yield f"room -= len({variable})"
            yield f"all_{variable}.append({variable})"
        if takes_room:
            yield "if room < 0: return None"


loop_for = lru_cache(64)(Loop)


def shape_of(column: pa.Array) -> Shape:
    if pa.types.is_struct(column.type):
        return _Struct(Form.of(column), tuple(map(shape_of, column.flatten())))
    return None if column.null_count else _EXACT.get(column.type)


def _put_together(shape: Shape, columns: Iterator[pa.Array]) -> pa.Array:
    if isinstance(shape, _Struct):
        return shape.form.column([_put_together(field, columns) for field in shape.fields])
    return next(columns)
