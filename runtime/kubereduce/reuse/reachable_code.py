"""Digest the code and the values that some of a job's functions can reach.

Functions count by their bytecode, so comments and unrelated functions change nothing. Where the
reach cannot be followed, all of the job's source counts instead.
"""

import ast
import dis
import functools
import hashlib
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from kubereduce.job.context import context
from kubereduce.job.portable_classes import annotations_of
from kubereduce.job.step import Loop
from kubereduce.reuse.import_effects import READ_BY_THE_RUNTIME, ImportEffects
from kubereduce.reuse.own_modules import OwnModules, file_of, top_of
from kubereduce.reuse.value_digest import ValueDigest, members_of

# With these, and with the built-in `eval`, code can reach what its bytecode does not name.
_DYNAMIC = frozenset({
    *("globals", "builtins", "exec", "__import__", "import_module", "__globals__", "modules"),
    *("_getframe", "currentframe", "subprocess", "system", "popen", "runpy", "getsource"),
    *("spec_from_file_location", "environb", "expandvars", "__builtins__", "__subclasses__"),
})  # fmt: skip
_FILLERS = ("EXTENDED_ARG", "PUSH_NULL")
_WAYS_TO_PICKLE = ("__getstate__", "__reduce__", "__reduce_ex__")
_MAX_QUERY_LENGTH = 2**16


class Reach(NamedTuple):
    """This describes what decides the results of a mapper or a reducer, beside its input."""

    digest: str
    # The code may read the environment variables whose names start with any of these.
    variables: frozenset[str] = frozenset()
    reads_counters: bool = False
    reads_task_number: bool = False
    # These side files are for other tasks alone.
    unused_files: frozenset[str] = frozenset()


def reach_of(roots: Iterable[Any], job: types.ModuleType, folder: Path) -> Reach:
    """`job` is the job's module, and `folder` the working folder."""
    tracer = _Tracer(job, folder)
    for root in roots:
        tracer.add(root)
    return tracer.finish()


def strings_of(loop: Loop) -> set[str]:
    """Return the strings that the loop's steps can reach, or none if some may be unseen."""
    job = types.ModuleType(getattr(loop.until, "__module__", ""))
    # The caller's folder may hold installed packages, so no folder counts as the job's.
    tracer = _StringTracer(job, Path(os.devnull))
    tracer.add(loop.steps)
    return tracer.strings()


def source_digest(file: Path) -> str:
    """Return a digest of a Python file that its comments and layout do not change."""
    content = file.read_bytes()
    interpreter = content.partition(b"\n")[0] if content.startswith(b"#!") else b""
    with suppress(SyntaxError, ValueError, RecursionError):
        content = interpreter + ast.dump(ast.parse(content)).encode()
    return hashlib.sha256(content).hexdigest()


class _Tracer(ValueDigest):
    """The job's functions, classes and modules go by their content, and all others by name."""

    def __init__(self, job: types.ModuleType, folder: Path) -> None:
        super().__init__(str(folder))
        self._own = OwnModules(job.__name__, str(folder))
        self._effects = ImportEffects(self._own.has)
        self._queue: list[Any] = []
        self._modules = {job.__name__}
        self._unimported: set[Path] = set()
        self._names: set[str] = set()
        self._variables: set[str] = set()

    def finish(self) -> Reach:
        done, scanned = 0, set[str]()
        while True:
            done = self._follow(done)
            if not (names := sorted(self._own.loaded(self._modules) - scanned)):
                break
            scanned.update(names)
            for name in names:
                self._add_effects(sys.modules[name])
        if not self._names.isdisjoint(_DYNAMIC):
            self._is_lost = True
            self._variables.add("")
        if self._is_lost:
            self._add_all_source()
        # A library may read the context for the job.
        is_shared = any(
            getattr(module, "__dict__", {}).get("context") is context and not self._own.has(name)
            for name, module in [*sys.modules.items()]
            if top_of(name) != "kubereduce"
        )
        may_count = not self._names.isdisjoint({"counters", "getattr", "vars"})
        digest = self._sink.hash.hexdigest()
        return Reach(digest, frozenset(self._variables), self._is_lost or is_shared or may_count)

    def _follow(self, done: int) -> int:
        """Add the parts of everything in the queue from this place on, and return its length."""
        while done < len(self._queue):
            for value in self._parts(self._queue[done]):
                self.add(value)
            done += 1
        return done

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType | type | types.ModuleType):
            return self._reference(value)
        if value is os.environ:
            self._variables.add("")
            return "os.environ"
        if isinstance(value, types.CodeType):
            self._names.update(value.co_names)
        if (found := super()._stand_in(value)) is None:
            own = (kind for kind in type(value).__mro__ if self._own.has(kind.__module__))
            # Such a class may leave some of its state out of a pickle.
            self._is_lost |= any(name in vars(kind) for kind in own for name in _WAYS_TO_PICKLE)
        return found

    def _reference(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            name, home, is_named = value.__name__, value.__name__, True
        else:
            name = f"{value.__module__}.{value.__qualname__}"
            home = getattr(value, "__globals__", {}).get("__name__", value.__module__)
            is_named = "<" not in name and home == value.__module__
            if isinstance(value, types.FunctionType):
                is_named = is_named and not value.__closure__
        if is_named and not self._own.has(home):
            self._names.add(name.rpartition(".")[2])
            if value is os.getenv:
                self._variables.add("")
            return name
        # A notebook's functions come from a `__main__` that is not this process's.
        if self._own.has(home) and home != "__main__":
            self._modules.add(home)
        if self._numbers.setdefault(id(value), len(self._queue)) == len(self._queue):
            self._queue.append(value)
        return [self._numbers[id(value)]]

    def _parts(self, value: Any) -> Iterator[Any]:
        if not isinstance(value, types.FunctionType):
            yield [value.__name__, getattr(value, "__bases__", None), type(value)]
            yield from members_of(value).items()
            return
        if value.__globals__ is vars(functools) and hasattr(value, "registry"):
            yield value.registry  # `singledispatch` holds nothing else but a cache.
            return
        yield from (value.__name__, value.__code__, value.__defaults__, value.__kwdefaults__)
        yield vars(value)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents
        if self._own.has(value.__globals__.get("__name__", "")):
            # A decorator may convert the arguments to these types.
            yield annotations_of(value) if self._is_wrapped(value) else None
            yield from self._globals_of(value.__code__, value.__globals__)

    @staticmethod
    def _is_wrapped(function: types.FunctionType) -> bool:
        return function.__globals__.get(function.__qualname__, function) is not function

    def _globals_of(self, code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                name = "." * steps[at - 2].argval + step.argval
                yield from self._imported(name, steps[at - 1].argval, namespace)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                if step.argval in namespace:
                    value = self._attribute_of(namespace[step.argval], steps[at + 1 : at + 9])
                    yield from ((step.argval, value), *_named_in(value, namespace))
                elif step.argval == "eval":
                    self._names.add("builtins")
            if step.opname == "LOAD_CONST":
                yield from _named_in(step.argval, namespace)
            elif step.argval in ("environ", "getenv"):
                # A computed name starts with its first constant too.
                first = next(s for s in steps[at + 1 :] if s.argval not in ("get", "setdefault"))
                is_text = first.opname == "LOAD_CONST" and isinstance(first.argval, str)
                self._variables.add(re.split("[%{]", first.argval)[0] if is_text else "")
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from self._globals_of(constant, namespace)

    def _attribute_of(self, value: Any, following: list[dis.Instruction]) -> Any:
        """Of one of the job's modules, only the attribute that is named is reached."""
        for step in following:
            is_attribute = step.opname == "LOAD_ATTR"
            if not (is_attribute and isinstance(value, types.ModuleType)):
                break
            if not self._own.has(value.__name__) or step.argval not in vars(value):
                break
            self._modules.add(value.__name__)
            value = vars(value)[step.argval]
        return value

    def _imported(self, name: str, members: Any, namespace: dict[str, Any]) -> Iterator[Any]:
        """A module that is yet to be imported counts by its code, since it may load a model."""
        try:
            name = resolve_name(name, namespace.get("__package__"))
            if not (files := self._own.sources(name)):
                return
            module = sys.modules.get(name)
            yield module, None if members else sys.modules.get(top_of(name))
            if module and all(each in vars(module) for each in members or ()):
                return
            imported = {*map(file_of, [*sys.modules.values()])}
            for file in files:
                if str(file) not in imported and file not in self._unimported:
                    self._unimported.add(file)
                    inner = file.parent.relative_to(os.path.commonpath([f.parent for f in files]))
                    package = {"__package__": ".".join([top_of(name), *inner.parts])}
                    yield file.name
                    yield from self._code_of(ast.parse(file.read_bytes()).body, package)
        except ImportError, OSError, SyntaxError, ValueError:
            self._is_lost = True

    def _code_of(self, statements: list[ast.stmt], namespace: dict[str, Any]) -> Iterator[Any]:
        module = ast.Module(statements, [])
        # Python puts a class's line number among its constants.
        code = compile(ast.unparse(module), "", "exec", dont_inherit=True)
        yield from (code, *self._globals_of(code, namespace))

    def _add_effects(self, module: types.ModuleType) -> None:
        try:
            imported = self._effects.imports(module) & sys.modules.keys()
            self._modules.update(filter(self._own.has, imported - {"__main__"}))
            for statement in self._effects.statements(module):
                for value in self._code_of([statement], vars(module)):
                    self.add(value)
        except OSError, SyntaxError, ValueError:  # It has no source, so its bytes must do.
            file = Path(file_of(module))
            self.add(file.read_bytes() if file.exists() else None)
            self._is_lost = True

    def _add_all_source(self) -> None:
        files = {*filter(Path.is_file, Path(self._folder).rglob("*.py")), *self._unimported}
        for top in set(map(top_of, self._modules)):
            files.update(self._own.sources(top))
        for file in sorted(files, key=lambda file: str(file).removeprefix(self._folder)):
            self.add([file.name, source_digest(file)])
            # A value that could not be digested may have come from any variable.
            if re.search(rb"\b(environ|getenv)\b", file.read_bytes()):
                self._variables.add("")


class _StringTracer(_Tracer):
    def __init__(self, job: types.ModuleType, folder: Path) -> None:
        super().__init__(job, folder)
        self._strings: set[str] = set()

    def strings(self) -> set[str]:
        self._follow(0)
        return set() if self._is_lost or self._names & _DYNAMIC else self._strings

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            self._strings.add(value)
        return super().persistent_id(value)


def _named_in(text: Any, namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A query of pandas or DuckDB finds the caller's variables by the names in its text."""
    words = re.findall(r"\w+", text[:_MAX_QUERY_LENGTH]) if isinstance(text, str) else []
    for name in sorted((namespace.keys() & words) - READ_BY_THE_RUNTIME):
        value = namespace[name]
        if not (name.startswith("__") or callable(value) or isinstance(value, types.ModuleType)):
            yield name, value
