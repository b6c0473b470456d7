"""Find a function's syntax tree, and the objects that its names stand for."""

import ast
import builtins
import linecache
import warnings
from collections import ChainMap
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from kubereduce.job.context import context

# This is what `resolve` gives for an expression whose value differs from call to call.
DYNAMIC: Any = object()
SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class NotCompilableError(Exception):
    """Its message names the line that leaves a function to the interpreter, and says why."""


class Source:
    def __init__(self, function: Any) -> None:
        if type(function) is not FunctionType:
            raise NotCompilableError("it is not a plain function")
        self.function, code = function, function.__code__
        node = _definition(code, function.__globals__)
        self.arguments = node.args
        is_lambda = isinstance(node, ast.Lambda)
        self.body: list[Any] = (
            [ast.copy_location(ast.Return(node.body), node)] if is_lambda else node.body
        )
        self.parameters = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        self.root = ast.Module(self.body, [])
        self.nodes = list(ast.walk(self.root))
        self.parents = {c: each for each in self.nodes for c in ast.iter_child_nodes(each)}
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in self.nodes)
        self._locals = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
        self._locals |= {each.arg for each in (node.args.vararg, node.args.kwarg) if each}
        self._locals |= assigned_names(self.body)

    def refuse(self, node: Any, reason: str) -> NotCompilableError:
        return NotCompilableError(
            f"{Path(self.function.__code__.co_filename).name}:{node.lineno} {reason}"
        )

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def is_local(self, node: ast.Name) -> bool:
        return node in self._local_nodes

    @cached_property
    def _local_nodes(self) -> set[ast.Name]:
        names = [node for node in self.nodes if isinstance(node, ast.Name)]
        return {node for node in names if node.id in self._locals or self.inner_scope_of(node)}

    def inner_scope_of(self, node: ast.Name) -> ast.AST | None:
        """Return the lambda or comprehension that binds this name, if any does."""
        path = [node, *self.ancestors(node)]
        for scope in path:
            if isinstance(scope, ast.Lambda):
                bound = {each.arg for each in ast.walk(scope.args) if isinstance(each, ast.arg)}
                if node.id in bound and scope.body in path:
                    return scope
            elif loops := getattr(scope, "generators", None):
                bound = assigned_names([loop.target for loop in loops])
                if node.id in bound and loops[0].iter not in path:
                    return scope
        return None

    def resolve(self, node: ast.AST) -> Any:
        """Return the object of a global name, or of an attribute of a module or a class."""
        if isinstance(node, ast.Name) and not self.is_local(node):
            if node.id not in (names := self.namespace):
                raise self.refuse(node, f"uses {node.id}, which is not defined")
            return names[node.id]
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            if owner is context or isinstance(owner, ModuleType | type):
                if not hasattr(owner, node.attr):
                    raise self.refuse(node, f"uses {ast.unparse(node)}, which is not defined")
                return getattr(owner, node.attr)
        return DYNAMIC

    @cached_property
    def namespace(self) -> Any:
        function = self.function
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        enclosed = {name: cell.cell_contents for name, cell in cells}
        return ChainMap(enclosed, function.__globals__, vars(builtins))

    def uses_of(self, name: str) -> list[ast.Name]:
        return [node for node in self.nodes if isinstance(node, ast.Name) and node.id == name]


def assigned_names(nodes: list[Any]) -> set[str]:
    """Return the names that these statements bind in their own scope."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.ExceptHandler | ast.FunctionDef | ast.ClassDef) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        inner = [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else None
        names |= assigned_names(inner or [*ast.iter_child_nodes(node)])
    return names


def _definition(code: CodeType, module: dict[str, Any]) -> Any:
    """The file may have changed since it was loaded, so it must compile to the very same code."""
    tree, codes = _parse("".join(linecache.getlines(code.co_filename, module)))
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and (getattr(node, "decorator_list", None) or [node])[0].lineno == code.co_firstlineno
    ]
    if len(found) != 1 or code not in codes:
        raise NotCompilableError("its source is not at hand")
    return found[0]


@lru_cache(16)
def _parse(text: str) -> tuple[ast.Module, list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, codes = ast.parse(text), [compile(text, "", "exec", dont_inherit=True)]
    except SyntaxError:
        return ast.Module([], []), []
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return tree, codes
