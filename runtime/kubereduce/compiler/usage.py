"""Find out how a function uses its arguments, so that the engine can do less."""

import ast
import operator
from typing import Any

from kubereduce.compiler.control_flow import accumulation
from kubereduce.compiler.effects import PureFunction
from kubereduce.compiler.source import NotCompilableError, Source

# These reach a function's variables without naming them.
_REFLECTION = {
    "locals",
    "vars",
    "eval",
    "exec",
    "breakpoint",
    "_getframe",
    "currentframe",
    "f_locals",
}
_MAX_DEPTH = 4


def used_fields(source: Source, name: str, depth: int = 0) -> frozenset[str] | None:
    """Return the keys that are looked up in this variable, if nothing else is done with it."""
    words = {getattr(node, "id", None) or getattr(node, "attr", None) for node in source.nodes}
    if words & _REFLECTION or depth > _MAX_DEPTH:
        return None
    fields: set[str] = set()
    for use in source.uses_of(name):
        if isinstance(use.ctx, ast.Load):
            if (found := _fields_of(source, use, depth)) is None:
                return None
            fields |= found
        elif isinstance(source.parents[use], ast.AugAssign):
            return None
    return frozenset(fields)


def _fields_of(source: Source, use: ast.Name, depth: int) -> frozenset[str] | None:
    parent = source.parents[use]
    match parent, source.parents.get(parent):
        case ast.Subscript(owner, key, ast.Load()), _ if owner is use:
            pass
        case ast.Attribute(_, "get"), ast.Call(called, [key, *_]) if called is parent:
            pass
        case ast.Compare(key, [ast.In() | ast.NotIn()], [container]), _ if container is use:
            pass
        case ast.Call(called, arguments), _ if use in arguments:
            if any(isinstance(each, ast.Starred) for each in arguments):
                return None
            try:
                helper = Source(source.resolve(called))
                return used_fields(helper, helper.parameters[arguments.index(use)], depth + 1)
            except (NotCompilableError, IndexError):
                return None
        case _:
            return None
    name = key.value if isinstance(key, ast.Constant) else None
    return frozenset([name]) if type(name) is str else None


def yields_only_integers(function: PureFunction) -> bool:
    """Tell whether the value of each pair is sure to be an int, whatever the input."""

    def is_integer(node: Any, seen: tuple[str, ...] = ()) -> bool:
        match node:
            case ast.Constant(value):
                return type(value) is int
            case ast.Call(called):
                return function.resolve(called) in (int, len)
            case ast.IfExp(_, one, other) | ast.BinOp(
                one, ast.Add() | ast.Sub() | ast.Mult(), other
            ):
                return is_integer(one, seen) and is_integer(other, seen)
            case ast.Name(name) if function.is_local(node) and name not in function.parameters:
                values = [*function.values_given_to(name)]
                return name in seen or all(is_integer(each, (*seen, name)) for each in values)
        return False

    pairs = [node for node in function.nodes if isinstance(node, ast.Yield | ast.YieldFrom)]
    return bool(pairs) and all(
        isinstance(node, ast.Yield)
        and isinstance(node.value, ast.Tuple)
        and len(node.value.elts) == 2
        and is_integer(node.value.elts[1])
        for node in pairs
    )


def integer_fold(reducer: PureFunction) -> str | None:
    """Return `sum`, `min` or `max`, if that of its integers is all that the reducer looks at."""
    if len(uses := reducer.uses_of(reducer.parameters[1])) != 1:
        return None
    match reducer.parents[uses[0]]:
        case ast.Call(called, [_], []) if (fold := reducer.resolve(called)) in (sum, min, max):
            return fold.__name__
        case ast.For(ast.Name(item), _, [statement], []) if found := accumulation(
            reducer, statement
        ):
            starts = [*reducer.values_given_to(found.name)]
            is_plain = ast.unparse(found.operand) == item and len(reducer.uses_of(item)) == 2
            integers = sum(type(getattr(each, "value", None)) is int for each in starts)
            if is_plain and found.fold is operator.add and (len(starts), integers) == (2, 1):
                return "sum"
    return None


def keeps_its_key(combiner: PureFunction) -> bool:
    key = combiner.parameters[0]
    pairs = [node for node in combiner.nodes if isinstance(node, ast.Yield | ast.YieldFrom)]
    is_fixed = all(isinstance(use.ctx, ast.Load) for use in combiner.uses_of(key))
    return (
        is_fixed
        and bool(pairs)
        and all(
            isinstance(node, ast.Yield)
            and isinstance(node.value, ast.Tuple)
            and [*map(ast.unparse, node.value.elts[:1])] == [key]
            for node in pairs
        )
    )
