"""These kernels index, iterate and fold lists, tuples and dicts."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from kubereduce.columns import tuples_of
from kubereduce.columns.buffers import Indexes
from kubereduce.compiler.calls import Rows, call, call_in_python, guard, kernel
from kubereduce.compiler.kernels.numbers import numbers_of
from kubereduce.compiler.vectors import (
    MAX_ITEMS,
    Array,
    Constant,
    Deferred,
    Dicts,
    Fixed,
    Lists,
    Numbers,
    Objects,
    TooLargeError,
    UnsupportedError,
    Vector,
    as_array,
    as_lists,
    concatenate,
    of_array,
)
from kubereduce.shuffle.key_columns import distinct
from kubereduce.shuffle.sort import sort_order


@dataclass(frozen=True)
class Listed:
    """This calls a function that gives an iterator, and gives its items as a list."""

    function: Any

    def __call__(self, *arguments: Any) -> list[Any]:
        if len(items := [*islice(self.function(*arguments), MAX_ITEMS + 1)]) > MAX_ITEMS:
            raise MemoryError
        return items


_as_list = Listed(iter)


def get_slice(owner: Any, start: Any, stop: Any) -> Any:
    return owner[start:stop]


def first(items: Any, *default: Any) -> Any:
    """This is `next`, for an iterator that has become a list."""
    return next(iter(items), *default)


def iterate(rows: Rows, vector: Vector) -> Lists:
    """Return the items that a loop over each row's value would take."""
    match vector := vector.force():
        case Lists():
            return vector
        case Fixed(items) if items:
            size, width = len(rows), len(items)
            if size * width > MAX_ITEMS:
                raise TooLargeError
            order = np.arange(size * width).reshape(width, size).T.ravel()
            joined = Deferred(partial(concatenate, items, [size] * width), order)
            return Lists.of_lengths(np.full(size, width), joined)
    coded = vector.coded(len(rows))
    if not set(map(type, coded.items)) <= {list, tuple}:
        coded = call_in_python(rows, _as_list, [coded]).coded(len(rows))
    return as_lists(Objects([each or () for each in coded.items], coded.codes), len(rows))


def unpack(rows: Rows, vector: Vector, count: int, star: int | None = None) -> list[Vector]:
    """Return the values of so many targets, one of which may be starred."""
    if isinstance(vector := vector.force(), Fixed) and len(vector.items) == count and star is None:
        return [*vector.items]
    lists = iterate(rows, vector)
    rows.fail(lists.lengths != count if star is None else lists.lengths < count - 1)
    places = [at if star is None or at < star else at - count for at in range(count)]
    return [
        call(rows, get_slice, lists, Constant(star), Constant(place + 1 or None))
        if at == star
        else items_at(lists, np.array(place))
        for at, place in enumerate(places)
    ]


def items_at(lists: Lists, places: Indexes) -> Vector:
    """A row whose list is too short gets any item."""
    if not lists.count:
        return Constant(None)
    at = lists.starts + np.where(places < 0, places + lists.lengths, places)
    return Deferred(lists.items, np.clip(at, 0, lists.count - 1))


def _integers(vector: Vector, size: int) -> Any:
    numbers = numbers_of(as_array(vector, size) if isinstance(vector, Objects) else vector)
    return numbers if numbers is not None and numbers.dtype == np.int64 else None


def immutable(vector: Vector, size: int) -> Vector:
    """Refuse values that an augmented assignment would change in place."""
    if isinstance(vector := vector.force(), Array):
        return vector
    if any(isinstance(each, list | set | dict) for each in vector.coded(size).items):
        raise UnsupportedError("it has an augmented assignment to a list, a set or a dict")
    return vector


def fold(rows: Rows, function: Any, start: Vector, operands: Lists) -> Vector:
    """Return what a loop's accumulations leave in their variable."""
    match function, start := start.force():
        case "append", Fixed([], kind) if kind is list:
            return operands
        case "append" | "add", _:
            return call_in_python(rows, partial(_with_members, function), [start, operands])
    start = immutable(start, len(rows))
    if function in _UFUNCS and (integers := _integer_items(operands)) is not None:
        filled = operands.lengths > 0
        base = as_array(start, len(rows))
        if (
            isinstance(base, Numbers)
            and base.array.type == pa.int64()
            and not base.array.null_count
        ):
            totals = base.array.to_numpy().copy()
            if np.abs(totals.astype(float)).max() < 2**61:
                folded = _reduce(function, integers, operands.lengths[filled])
                totals[filled] = _UFUNCS[function](totals[filled], folded)
                return of_array(totals)
    return call_in_python(rows, reduce, [Constant(function), operands, start])


def copy_of(owner: Any) -> Any:
    if type(owner) is set and owner:
        raise ValueError("a copy of a set may have its members in another order")
    return owner.copy()


def _with_members(method: str, collection: Any, members: list[Any]) -> Any:
    add = getattr(collection := copy_of(collection), method)
    for member in members:
        add(member)
    return collection


_UFUNCS: dict[Any, np.ufunc] = {operator.add: np.add, sum: np.add, min: np.minimum, max: np.maximum}


def _integer_items(lists: Lists) -> Any:
    """Return the items if they are integers whose sum cannot overflow."""
    if not (count := int(lists.lengths.sum())):
        return None
    items = as_array(lists.flattened().force(), count)
    if not isinstance(items, Numbers) or items.array.null_count or items.array.type != pa.int64():
        return None
    numbers = items.array.to_numpy()
    return numbers if max(int(numbers.max()), -int(numbers.min())) * count < 2**61 else None


def _reduce(function: Any, numbers: Any, lengths: Indexes) -> Any:
    return _UFUNCS[function].reduceat(numbers, np.cumsum(lengths) - lengths)


@kernel(sum, min, max)
def _fold_list(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Lists() as lists] if (integers := _integer_items(lists)) is not None:
            if function is sum and not lists.lengths.all():
                return fold(rows, operator.add, Constant(0), lists)
            guard(lists.lengths == 0)
            return of_array(_reduce(function, integers, lists.lengths))
    return None


@kernel(sorted)
def _sort(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Lists() as lists] if lists.lengths.any():
            items = lists.flattened().force()
            columns = (
                [each.force() for each in items.items] if isinstance(items, Fixed) else [items]
            )
            arrays = [getattr(each, "array", pa.nulls(1)) for each in columns]
            if all(
                each.type in (pa.string(), pa.int64()) and not each.null_count for each in arrays
            ):
                order = sort_order(tuples_of([pa.array(lists.owners()), *arrays]))
                return Lists.of_lengths(lists.lengths, Deferred(items, order))
    return None


@kernel(any, all)
def _quantify(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Lists() as lists] if count := int(lists.lengths.sum()):
            owners = lists.owners()[lists.flattened().force().truth(count)]
            trues = np.bincount(owners, minlength=len(rows))
            return of_array(trues > 0 if function is any else trues == lists.lengths)
    return None


@kernel(operator.getitem)
def _get_item(rows: Rows, owner: Vector, index: Vector) -> Vector | None:
    match owner, index:
        case Dicts(entries), Constant(str(key)) if key in entries:
            return entries[key].force()
        case Fixed(items), Constant(int(at)) if -len(items) <= at < len(items):
            return items[at].force()
        case Lists(), _ if (places := _integers(index, len(rows))) is not None:
            rows.fail((places >= owner.lengths) | (places < -owner.lengths))
            return items_at(owner, places).force()
    return None


@kernel(first)
def _first(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Lists() as lists, *default] if len(default) < 2:
            guard(lists.lengths == 0)
            return items_at(lists, np.array(0)).force()
    return None


@kernel(get_slice)
def _slice(rows: Rows, owner: Vector, start: Vector, stop: Vector) -> Vector | None:
    match owner, start, stop:
        case Fixed(items, kind), Constant(int() | None as low), Constant(int() | None as high):
            return Fixed(items[low:high], kind)
    return slice_lists(rows, owner, start, stop) if isinstance(owner, Lists) else None


def slice_lists(rows: Rows, lists: Lists, start: Vector, stop: Vector) -> Lists | None:
    bounds, lengths = [], lists.lengths
    for given, default in ((start, 0), (stop, lengths)):
        is_absent = isinstance(given, Constant) and given.value is None
        if (at := default if is_absent else _integers(given, len(rows))) is None:
            return None
        bounds.append(np.clip(np.where(at < 0, at + lengths, at), 0, lengths))
    lengths = np.maximum(bounds[1] - bounds[0], 0)
    return Lists(lists.starts + bounds[0], lengths, lists.items, lists.count)


@kernel("get")
def _get(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Dicts(entries), Constant(str(key)), *default if len(default) < 2:
            return entries.get(key, default[0] if default else Constant(None)).force()
    return None


@kernel(operator.contains)
def _has_key(rows: Rows, container: Vector, item: Vector) -> Vector | None:
    match container, item:
        case Dicts(entries), Constant(str(key)):
            return Constant(key in entries)
    return None


@kernel(len)
def _length(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Lists(_, lengths)]:
            return of_array(lengths)
        case [Fixed(items) | Dicts(items)]:
            return Constant(len(items))
    return None


def count_distinct(items: Any) -> int:
    return len(set(items))


@kernel(count_distinct)
def _count_distinct(rows: Rows, lists: Vector) -> Vector | None:
    if isinstance(lists, Lists) and lists.lengths.any():
        items = lists.flattened().force()
        if isinstance(items, Array) and items.array.type in (pa.string(), pa.int64()):
            values, codes = distinct(items.array)
            pairs = np.sort(lists.owners() * len(values) + codes)
            firsts = pairs[np.concatenate([[True], pairs[1:] != pairs[:-1]])]
            return of_array(np.bincount(firsts // len(values), minlength=len(rows)))
    return None


@kernel(list, _as_list)
def _list(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Lists) else None


@kernel(Listed(range))
def _range(rows: Rows, *arguments: Vector) -> Vector | None:
    bounds = [_integers(each, len(rows)) for each in arguments]
    if len(bounds) > 2 or any(each is None for each in bounds):
        return None
    start, stop = (np.broadcast_to(each, len(rows)) for each in [0, *bounds][-2:])
    lists = Lists.of_lengths(np.clip(stop - start, 0, MAX_ITEMS + 1), Constant(None))
    lists.items = of_array(lists.places() + np.repeat(start, lists.lengths))
    return lists


@kernel(Listed(enumerate))
def _enumerate(rows: Rows, *arguments: Vector) -> Vector | None:
    match [*arguments, Constant(0)]:
        case [Lists() as lists, Constant(int(start)), *rest] if (
            len(rest) < 2 and abs(start) < 2**31
        ):
            numbered = Fixed([of_array(lists.places() + start), lists.flattened()])
            return Lists.of_lengths(lists.lengths, numbered)
    return None


@kernel(Listed(zip))
def _zip(rows: Rows, *arguments: Any) -> Vector | None:
    if not all(isinstance(each, Lists) for each in arguments):
        return None
    lengths = np.min([each.lengths for each in arguments], axis=0)
    members = [
        Lists(each.starts, lengths, each.items, each.count).flattened() for each in arguments
    ]
    return Lists.of_lengths(lengths, Fixed(members))


@kernel(Listed(map))
def _map(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Constant(function), Lists() as lists if (
            function in (int, float, len) and lists.lengths.any()
        ):
            items = lists.flattened()
            return Lists.of_lengths(lists.lengths, call(rows.take(lists.owners()), function, items))
    return None
