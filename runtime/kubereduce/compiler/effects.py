"""Check that a function has no effect, so that its calls may be made in any order, or twice."""

import ast
import logging
import sys
from collections.abc import Iterator
from functools import _lru_cache_wrapper
from itertools import chain
from types import FunctionType
from typing import Any

from kubereduce.compiler import purity
from kubereduce.compiler.source import DYNAMIC, NotCompilableError, Source
from kubereduce.job.context import context

_REFUSED = {
    ast.Global: "changes a global",
    ast.Nonlocal: "changes a variable of an enclosing function",
    ast.Import: "imports inside the function",
    ast.ImportFrom: "imports inside the function",
    ast.With: "has a with statement",
    ast.FunctionDef: "defines a function",
    ast.AsyncFunctionDef: "defines a function",
    ast.ClassDef: "defines a class",
    ast.Match: "has a match statement",
    ast.TryStar: "has except*",
    ast.Await: "awaits",
}
_NEW_OBJECTS = (
    *(ast.Constant, ast.JoinedStr, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp),
)
# A call of these names gives an object that nothing else refers to, or one that cannot change.
_MAKERS = {"dict", "list", "set", "sorted", "Counter", "loads", "copy", "split", "findall"}
_MAKERS |= {"int", "float", "str", "len", "strip", "lower", "md5", "sha1", "sha256"}


class PureFunction(Source):
    """Building one checks the function, and the job's helpers that it calls."""

    def __init__(self, function: Any, known: dict[Any, PureFunction] | None = None) -> None:
        super().__init__(function)
        self.known = {} if known is None else known
        self.known[function] = self
        self.helpers: dict[Any, PureFunction] = {}
        self.calls_context = False
        # These parameters are given iterators.
        self.iterators: list[str] = []
        # In these loops a round reads what an earlier one has assigned.
        self.carrying_loops: set[ast.AST] = set()
        defaults = chain(function.__defaults__ or (), (function.__kwdefaults__ or {}).values())
        if not purity.is_plain(defaults):
            raise self.refuse(self.body[0], "has a default that is not plain data")
        for node in sorted(self.nodes, key=lambda node: getattr(node, "lineno", 0)):
            self._check(node)
        for node in filter(self.makes_iterator, self.nodes):
            if not self.is_consumed(node):
                raise self.refuse(node, "keeps an iterator")

    def has_effects(self, node: ast.AST) -> bool:
        """Tell whether evaluating this node may count, reject, write or log."""
        used = (self.resolve(each) for each in ast.walk(node))
        helpers = (self.helpers.get(each) for each in used if callable(each))
        return any(helper and helper.calls_context for helper in helpers)

    def is_in_handler(self, node: ast.AST) -> bool:
        """A row that raises goes to the interpreter, so only the interpreter runs these nodes."""
        return any(isinstance(each, ast.ExceptHandler | ast.Raise) for each in self.ancestors(node))

    def is_consumed(self, node: ast.AST) -> bool:
        """Tell whether the node's value is iterated once, at once, and used in no other way."""
        match parent := self.parents[node]:
            case ast.For() | ast.comprehension():
                return node is parent.iter
            case ast.Assign(targets=[ast.Tuple() | ast.List()]) | ast.YieldFrom() | ast.Starred():
                return True
            case ast.Return():
                return self is next(iter(self.known.values())) and not self.is_generator
            case ast.Call(func=ast.Attribute(attr="join" | "extend" | "update")) if (
                self.resolve(parent.func) is DYNAMIC
            ):
                return parent.args == [node]
            case ast.Call() if node in parent.args:
                function = self.resolve(parent.func)
                if function is reversed:  # It takes a list, but no iterator.
                    return not (self.makes_iterator(node) or ast.unparse(node) in self.iterators)
                if purity.is_iterator_function(function):
                    return True
                place = int(
                    getattr(function, "__name__", "") in ("reduce", "nlargest", "nsmallest")
                )
                is_alone = function not in (min, max) or len(parent.args) == 1
                return (
                    purity.is_consumer(function) and is_alone and parent.args.index(node) == place
                )
        return False

    def makes_iterator(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.GeneratorExp)
        if (function := self.resolve(node.func)) is DYNAMIC:
            return getattr(node.func, "attr", "") in purity.ITERATOR_METHODS
        helper = self.helpers.get(function) if callable(function) else None
        return helper.is_generator if helper else purity.is_iterator_function(function)

    def is_own(self, node: ast.AST) -> bool:
        """Tell whether this is a local name for an object that was made for this call alone."""
        if not (isinstance(node, ast.Name) and self.is_local(node)) or self.inner_scope_of(node):
            return False
        is_job_function = self is next(iter(self.known.values()))
        # A default is shared by all calls, so only the record or the values can be a call's own.
        shared = {each.arg for each in self.arguments.kwonlyargs} | {*self.parameters}
        if node.id in shared and not (is_job_function and node.id in self.parameters[1:2]):
            return False
        return all(map(self._is_new, self.values_given_to(node.id)))

    def values_given_to(self, name: str) -> Iterator[ast.AST | None]:
        """Yield each expression that is assigned to the name, or None where it is not known."""
        for use in self.uses_of(name):
            match parent := self.parents[use]:
                case _ if isinstance(use.ctx, ast.Load):
                    pass
                case ast.Assign(targets=[_]) | ast.AnnAssign() | ast.NamedExpr():
                    yield parent.value
                case ast.Assign(value=ast.Constant()):
                    yield parent.value
                case ast.AugAssign():
                    yield ast.BinOp(use, parent.op, parent.value)
                case ast.Tuple() if isinstance(whole := self.parents[parent], ast.Assign):
                    items = whole.value.elts if isinstance(whole.value, ast.Tuple) else []
                    is_paired = len(items) == len(parent.elts) and len(whole.targets) == 1
                    is_paired &= not any(isinstance(n, ast.Starred) for n in items + parent.elts)
                    yield items[parent.elts.index(use)] if is_paired else None
                case _:
                    yield None

    def _is_new(self, node: ast.AST | None) -> bool:
        if isinstance(node, ast.Call):
            function = self.resolve(node.func)
            name = (
                getattr(node.func, "attr", "")
                if function is DYNAMIC
                else getattr(function, "__name__", "")
            )
            return name.removeprefix("openssl_") in _MAKERS and function not in self.helpers
        return isinstance(node, _NEW_OBJECTS)

    def _check(self, node: Any) -> None:
        if reason := _REFUSED.get(type(node)):
            raise self.refuse(node, reason)
        parent = self.parents.get(node)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            if (value := self.resolve(node)) is not DYNAMIC:
                if not (isinstance(parent, ast.Attribute) and self.resolve(parent) is not DYNAMIC):
                    self._check_global(node, value)
            elif isinstance(node, ast.Attribute):
                self._check_attribute(node)
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            is_in_place = isinstance(parent, ast.AugAssign) and not self._is_number(parent.value)
            if isinstance(node, ast.Attribute) or is_in_place or not self.is_own(node.value):
                raise self.refuse(node, f"changes {ast.unparse(node.value)}, which may be shared")
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            if not (self.is_own(node.target) or self._is_number(node.value)):
                raise self.refuse(node, f"changes {node.target.id}, which may be shared")
        elif isinstance(node, ast.Call) and not isinstance(node.func, ast.Attribute):
            if self.resolve(node.func) is DYNAMIC:
                raise self.refuse(node, f"calls {ast.unparse(node.func):.40}, which is not known")
        elif isinstance(node, ast.Lambda):
            if not isinstance(parent, ast.keyword | ast.Call):
                raise self.refuse(node, "keeps a lambda")
        elif isinstance(node, ast.Compare):
            for operator, other in zip(node.ops, node.comparators, strict=True):
                is_singleton = ast.unparse(other) in ("None", "True", "False")
                is_type = isinstance(self.resolve(other), type)
                if isinstance(operator, ast.Is | ast.IsNot) and not (is_singleton or is_type):
                    raise self.refuse(node, "compares identities")

    def _is_number(self, node: ast.AST) -> bool:
        """With a number on its right, only `*=` can change an object in place."""
        is_product = isinstance(getattr(self.parents[node], "op", None), ast.Mult)
        is_literal = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        is_cast = isinstance(node, ast.Call) and self.resolve(node.func) in (int, float, len)
        return (is_literal or is_cast) and not is_product

    def _check_attribute(self, node: ast.Attribute) -> None:
        parent = self.parents[node]
        is_called = isinstance(parent, ast.Call) and parent.func is node
        if node.attr in purity.MUTATORS and is_called and self.is_own(node.value):
            return
        if not purity.is_pure_attribute(node.attr) and node.attr not in (
            "__name__",
            "_asdict",
            "_replace",
        ):
            raise self.refuse(node, f"uses {ast.unparse(node):.40}, which may have an effect")
        if node.attr in purity.ITERATOR_METHODS and not is_called:
            raise self.refuse(node, "keeps an iterator")

    def _check_global(self, node: ast.expr, value: Any) -> None:
        parent = self.parents[node]
        is_called = isinstance(parent, ast.Call) and parent.func is node
        if isinstance(node, ast.Attribute) and self.resolve(node.value) is context:
            if node.attr in ("params", "counters", "input_path", "input_name"):
                return
            is_statement = is_called and isinstance(self.parents[parent], ast.Expr)
            if node.attr in ("count", "reject", "write") and is_statement:
                self.calls_context = True
                return
        elif self.is_in_handler(node) and _only_reports(value):
            # Like a count, a message must come once for each record, not each distinct argument.
            self.calls_context |= not isinstance(value, type)
            return
        elif purity.is_pure_function(value):
            if is_called or not purity.is_iterator_function(value):
                return
        elif isinstance(value, FunctionType | _lru_cache_wrapper):
            self._check_helper(node, value, is_called)
            return
        elif purity.is_plain([value]):
            return
        verb = "calls" if is_called else "uses"
        raise self.refuse(node, f"{verb} {ast.unparse(node)}, which may have an effect or state")

    def _check_helper(self, node: ast.expr, function: Any, is_called: bool) -> None:
        inner = function.__wrapped__ if isinstance(function, _lru_cache_wrapper) else function
        try:
            helper = self.known.get(inner) or PureFunction(inner, self.known)
        except NotCompilableError:
            if getattr(inner, "__globals__", None) is self.function.__globals__:
                raise
            reason = f"calls {ast.unparse(node)}, which may have an effect or state"
            raise self.refuse(node, reason) from None
        if (helper.is_generator or helper.calls_context) and not (is_called and inner is function):
            raise self.refuse(node, f"passes on {ast.unparse(node)}, which yields, counts or logs")
        self.helpers[function] = helper
        self.calls_context |= helper.calls_context


def _only_reports(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, BaseException)
    loggers = (logging.debug, logging.info, logging.warning, logging.error, logging.exception)
    return isinstance(value, logging.Logger) or any(
        value is each for each in (print, sys.stderr, sys.stdout, *loggers)
    )
