"""Make one call for many rows. Python defines its result, and a kernel may get that faster."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from operator import length_hint, methodcaller
from types import MethodDescriptorType
from typing import Any

import numpy as np

from kubereduce import heartbeat
from kubereduce.columns.buffers import Indexes, Mask, mask_of
from kubereduce.compiler.vectors import (
    MAX_BYTES,
    Array,
    Constant,
    Objects,
    TooLargeError,
    Union,
    Vector,
    as_array,
    concatenate,
)

_CHUNK_ROWS = 128


@dataclass(frozen=True)
class Rows:
    """These are the rows that an operation runs on. Several may come from one record."""

    records: Indexes
    # This says, for each record of the batch, whether it must go to the interpreter.
    failed: Mask

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: Any) -> Rows:
        return Rows(self.records[rows], self.failed)

    def fail(self, rows: Any = ...) -> None:
        """The values of such rows no longer matter, and operations may give them any."""
        self.failed[self.records[rows]] = True


@dataclass(frozen=True)
class Method:
    """This calls a method of its first argument."""

    name: str

    def __call__(self, owner: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(owner, self.name)(*arguments, **keywords)


class GuardError(Exception):
    """A kernel would not give Python's result for the rows of this mask."""


def guard(odd_rows: Any) -> None:
    if (mask := odd_rows if isinstance(odd_rows, np.ndarray) else mask_of(odd_rows)).any():
        raise GuardError(mask)


# A kernel takes the rows and the arguments. It returns None for arguments that it does not cover.
Kernel = Callable[..., Vector | None]
KERNELS: dict[Any, list[tuple[Kernel, bool]]] = {}


def kernel(*functions: Any, takes_nulls: bool = False) -> Callable[[Kernel], Kernel]:
    """Enter a kernel for these functions, or for the methods of these names."""

    def enter(implementation: Kernel) -> Kernel:
        for function in functions:
            key = Method(function) if isinstance(function, str) else function
            bound = partial(implementation, function) if len(functions) > 1 else implementation
            KERNELS.setdefault(key, []).append((bound, takes_nulls))
        return implementation

    return enter


def call(rows: Rows, function: Any, *arguments: Vector) -> Vector:
    given = [argument.force() for argument in arguments]
    if all(isinstance(each, Constant) for each in given) or function not in KERNELS:
        return call_in_python(rows, function, given)
    if parts := next((each.parts() for each in given if isinstance(each, Union)), None):
        results = [call(rows.take(p), function, *(each.take(p) for each in given)) for p in parts]
        return merge(rows, parts, results)
    if any(isinstance(each, Array) for each in given):
        given = [as_array(each, len(rows)) if isinstance(each, Objects) else each for each in given]
    try:
        for implementation, takes_nulls in KERNELS[function]:
            for each in () if takes_nulls else given:
                if isinstance(each, Array) and each.array.null_count:
                    guard(each.array.is_null())
            if (result := implementation(rows, *given)) is not None:
                return result
    except GuardError as error:
        if not (odd := error.args[0]).all():
            parts = [np.flatnonzero(~odd), np.flatnonzero(odd)]
            usual, others = ([each.take(part) for each in given] for part in parts)
            results = [call(rows.take(parts[0]), function, *usual)]
            results.append(
                call_in_python(rows.take(parts[1]), function, [o.force() for o in others])
            )
            return merge(rows, parts, results)
    return call_in_python(rows, function, given)


def merge(rows: Rows, parts: Sequence[Indexes], vectors: Sequence[Vector]) -> Vector:
    """Put together the values of some parts of the rows. Those of failed rows are left out."""
    sources, kept = np.zeros(len(rows), np.int64), []
    sizes: list[int] = []
    for part, vector in zip(parts, vectors, strict=True):
        if not rows.failed[rows.records[part]].all():
            sources[part] = np.arange(sum(sizes), sum(sizes) + len(part))
            kept.append(vector)
            sizes.append(len(part))
    return concatenate(kept, sizes).take(sources) if kept else Constant(None)


def call_in_python(rows: Rows, function: Any, arguments: Sequence[Vector]) -> Vector:
    """Call the function once for each distinct set of arguments, as far as that is known."""
    heartbeat.beat()
    varying = [each for each in arguments if not isinstance(each, Constant)]
    coded = [each.coded(len(rows)) for each in varying]
    columns, codes = _distinct(coded) if coded else ([], np.zeros(len(rows), np.int64))
    count, remaining = len(columns[0]) if columns else 1, iter(columns)
    inputs = [
        repeat(a.value, count) if isinstance(a, Constant) else next(remaining) for a in arguments
    ]
    if isinstance(function, Method) and varying == [arguments[0]]:
        constants = (each.value for each in arguments[1:])  # type: ignore[attr-defined]
        function, inputs = methodcaller(function.name, *constants), inputs[:1]
    elif (
        isinstance(function, Method)
        and hasattr(owner := getattr(arguments[0], "value", ...), function.name)
        and len(inputs) > 1
    ):
        function, inputs = getattr(owner, function.name), inputs[1:]
    elif (
        isinstance(function, Method) and columns and len(py_types := {*map(type, columns[0])}) == 1
    ):
        method = getattr(py_types.pop(), function.name, None)
        if isinstance(method, MethodDescriptorType) and varying[0] is arguments[0]:
            function = method
    results, errors = _results(function, inputs or None, count)
    if errors:
        is_error = np.zeros(count, np.bool_)
        is_error[errors] = True
        rows.fail(is_error if codes is None else is_error[codes])
        # A value like the others keeps the later operations on their usual path.
        stand_in = results[int(is_error.argmin())]
        for at in errors:
            results[at] = stand_in
    return Objects(results, codes) if varying else Constant(results[0])


def _distinct(coded: list[Objects]) -> tuple[list[list[Any]], Indexes | None]:
    if len(coded) == 1:
        return [coded[0].items], coded[0].codes
    size = len(coded[0].items if coded[0].codes is None else coded[0].codes)
    if all(each.codes is coded[0].codes for each in coded):
        return [each.items for each in coded], coded[0].codes
    shape = [len(each.items) for each in coded]
    if any(each.codes is None for each in coded) or np.prod(shape, dtype=float) > 4 * size:
        return [each.objects(size) for each in coded], None
    joint = np.ravel_multi_index([each.codes for each in coded], shape)  # type: ignore[arg-type]
    is_used = np.bincount(joint) > 0
    used = np.unravel_index(np.flatnonzero(is_used), shape)
    columns = [Objects(each.items, at).objects(0) for each, at in zip(coded, used, strict=True)]
    return columns, (np.cumsum(is_used) - 1)[joint]


def _results(function: Any, inputs: list[Any] | None, count: int) -> tuple[list[Any], list[int]]:
    """Return what each call gives, and the numbers of those that raise."""
    iterators = [*map(iter, inputs or ())]
    calls: Iterator[Any] = map(function, *iterators) if inputs else map(operator.call, [function])
    results: list[Any] = []
    errors, room = [], MAX_BYTES
    while (start := len(results)) < count:
        # A chunk is as large as fits in the room that is left, if it is like the results so far.
        size = max(1, min(_CHUNK_ROWS, start, start * room // (MAX_BYTES - room + 1)))
        try:
            # `extend` keeps what it took before an error, and `map` goes on after one.
            results.extend(islice(calls, size))
        except MemoryError:
            raise TooLargeError from None
        except Exception:
            pass
        if len(results) < min(count, start + size):
            errors.append(len(results))
            results.append(None)
        if not isinstance(results[start], int | float):
            room -= sum(map(length_hint, results[start:]))
        if room < 0:
            raise TooLargeError
    return results, errors
