"""Send a function's code as source, since bytecode crashes any other version of Python."""

import __future__

import ast
import dis
import linecache
import marshal
import platform
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import Any

from kubereduce.errors import JobError

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
# A function is known by its name, its first line, and its rank among those that share both.
_Place = tuple[str, int, int]


class Excerpts:
    """This collects the top-level statements that define some functions, each on its own lines."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._lines: dict[str, dict[int, str]] = defaultdict(dict)

    def reduce(self, code: CodeType) -> tuple[Any, ...]:
        """Return how to pickle the code."""
        lines, flags = linecache.getlines(code.co_filename), code.co_flags & _LAZY_ANNOTATIONS
        own = {at: lines[at - 1] for at in _statement_at("".join(lines), code.co_firstlineno)}
        # The file may have changed since it was loaded. IPython compiles each statement alone.
        for text in ("".join(lines), _joined(own)) if own else ():
            for place, found in _functions(text, "", flags).items():
                if found == code:
                    self._lines[name := self._name_of(code.co_filename)].update(own)
                    return _from_source, (name, flags, place)
        made_by = (MAGIC_NUMBER, platform.python_version())
        # Later versions of this format depend on reference counts, and this one has no slices.
        bytecode = marshal.dumps(code.replace(co_consts=()), 2)
        return _from_bytecode, (code.co_qualname, *made_by, bytecode, code.co_consts)

    def texts(self) -> dict[str, str]:
        return {name: _joined(lines) for name, lines in self._lines.items()}

    def _name_of(self, filename: str) -> str:
        """A cell's file name differs in each process, and a script's folder on each machine."""
        if filename not in self._names:
            name = Path(filename).name if Path(filename).is_file() else "cell"
            is_taken = name in self._names.values()
            self._names[filename] = f"{name} ({len(self._names) + 1})" if is_taken else name
        return self._names[filename]


def install(texts: dict[str, str]) -> None:
    """Put the source where tracebacks, the compiler and `_from_source` look for it."""
    for name, text in texts.items():
        linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)


def _from_source(name: str, flags: int, place: _Place) -> CodeType:
    return _without(flags, _functions("".join(linecache.getlines(name)), name, flags)[place])


def _from_bytecode(
    name: str, magic: bytes, version: str, bytecode: bytes, constants: tuple[Any, ...]
) -> CodeType:
    if magic != MAGIC_NUMBER:
        raise JobError(
            f"the source of {name} was not found, and its bytecode from Python {version} cannot "
            f"run on the image's {platform.python_version()}. Define it in a file or a notebook's "
            "cell, load it again if its file has changed, or submit from the image's Python."
        )
    return marshal.loads(bytecode).replace(co_consts=constants)


def _without(flags: int, code: CodeType) -> CodeType:
    """The flags have had their effect, and the compiler expects code that has none."""
    inner = (_without(flags, c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_flags=code.co_flags & ~flags, co_consts=tuple(inner))


def _joined(lines: dict[int, str]) -> str:
    return "".join(lines.get(at, "\n") for at in range(1, max(lines) + 1))


@lru_cache(256)
def _statement_at(text: str, line: int) -> range:
    """Return the lines of the top-level statement, and of any that share a line with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except SyntaxError:
        return range(0)
    span = range(0)
    for each in statements:
        first = (getattr(each, "decorator_list", None) or [each])[0].lineno
        if first not in span and line in span:
            break
        span = range(span.start if first in span else first, (each.end_lineno or first) + 1)
    return span if line in span else range(0)


@lru_cache(64)
def _functions(text: str, filename: str, flags: int) -> dict[_Place, CodeType]:
    with warnings.catch_warnings(action="ignore"):
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        module = compile(text, filename, "exec", flags, dont_inherit=True)
    ranks: dict[tuple[str, int], int] = defaultdict(int)
    found = {}
    for _, code in sorted(dict(_nested(module)).items()):
        ranks[key := (code.co_name, code.co_firstlineno)] += 1
        found[*key, ranks[key]] = code
    return found


def _nested(code: CodeType) -> Iterator[tuple[tuple[int, int, str], CodeType]]:
    """Yield all code within this with its position, since each Python has its own order."""
    for step in dis.get_instructions(code):
        if isinstance(inner := step.argval, CodeType) and (at := step.positions):
            yield (at.lineno or 0, at.col_offset or 0, inner.co_name), inner
            yield from _nested(inner)
