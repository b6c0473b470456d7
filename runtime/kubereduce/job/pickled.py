"""Turn steps that exist only in a running script or notebook into the source of a job.

The same steps give the same source in any process, and it runs on any version of Python.
"""

import dis
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import _lru_cache_wrapper, lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, ForwardRef, NamedTuple, TypeVar

import cloudpickle

from kubereduce.errors import UsageError
from kubereduce.job.portable_classes import annotations_of, reduce_class
from kubereduce.job.portable_code import Excerpts, install
from kubereduce.job.step import Loop, Step

_MAIN = "__main__"


class PickledSteps(NamedTuple):
    source: str
    # The pickle names these modules, and its functions have these excerpts as their source.
    modules: set[str]
    excerpts: list[str]


class _SortedSet:
    def __init__(self, items: Any) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self._items), (sorted(self._items, key=repr),)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, undo: ExitStack) -> None:
        super().__init__(file, protocol=5)
        self.excerpts = Excerpts()
        self.classes: dict[str, type] = {}
        self.modules: set[str] = set()
        self._scripts = {_MAIN}
        self._stand_ins: dict[Any, Any] = {}
        self._cells: dict[int, CellType] = {}
        self._undo = undo

    def persistent_id(self, thing: Any) -> Any:
        """The order of a set, and which equal strings are one object, vary between processes."""
        if type(thing) is str:
            return self._stand_ins.setdefault(thing, thing)
        if type(thing) in (set, frozenset):
            return self._stand_ins.setdefault(id(thing), _SortedSet(thing))
        return None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            return self.excerpts.reduce(thing)
        if isinstance(thing, TypeVar) and self._meet(thing.__module__):
            make, arguments = self.dispatch_table[TypeVar](thing)
            return make, (*arguments[:-1], None)
        if isinstance(thing, ForwardRef):  # It holds bytecode.
            return ForwardRef, (thing.__forward_arg__,)
        if isinstance(thing, _lru_cache_wrapper) and self._meet(thing.__module__):
            own = {name: value for name, value in vars(thing).items() if _is_users(name)}
            return _cached, (thing.__wrapped__, thing.cache_parameters()), own
        if not isinstance(thing, type | FunctionType | ModuleType):
            return NotImplemented
        home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        is_of_script = self._meet(home)
        if isinstance(thing, FunctionType) and self._meet(thing.__globals__.get("__name__")):
            self.globals_ref.setdefault(id(thing.__globals__), {"__name__": _MAIN})
        try:
            reduced = super().reducer_override(thing)
        except NameError:  # Cloudpickle has evaluated the function's annotations.
            self._undo.callback(setattr, thing, "__annotate__", thing.__annotate__)
            thing.__annotations__ = annotations_of(thing)
            reduced = super().reducer_override(thing)
        if reduced is NotImplemented or len(reduced) < 3:
            return reduced
        if is_of_script:
            for part in (*reduced[1], *reduced[2]):
                if isinstance(part, dict) and "__module__" in part:
                    part["__module__"] = _MAIN
        if isinstance(thing, FunctionType):
            return self._with_scopes(thing, reduced)
        if not isinstance(thing, type):
            return reduced
        if is_of_script:
            self.classes[thing.__name__] = thing
        return reduce_class(thing, reduced)

    def _with_scopes(self, function: FunctionType, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
        """Cloudpickle would part a variable that closures share, and miss a class body's global."""
        make, (*arguments, closure), (_, slots), *_ = reduced
        cells = (
            self._cells.setdefault(id(cell), CellType()) for cell in function.__closure__ or ()
        )
        for name in _read_by_classes(function.__code__):
            if name in function.__globals__ and name != "__name__":
                slots["__globals__"][name] = function.__globals__[name]
        return make, (*arguments, closure and tuple(cells)), *reduced[2:]

    def _meet(self, name: str | None) -> bool:
        """Note a module, and say whether it is a script, whose contents travel by value."""
        if name in sys.modules and name not in self._scripts and name not in self.modules:
            if _is_importable(module := sys.modules[name]):
                self.modules.add(name)
            else:
                self._scripts.add(name)
                if name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    self._undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return name in self._scripts


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stand_in: Any) -> Any:
        return stand_in


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


def _is_users(attribute: str) -> bool:
    return attribute != "cache_parameters" and not attribute.startswith("__")


def _read_by_classes(code: CodeType) -> Iterator[str]:
    """Yield the names that are read in the bodies of the classes that this code defines."""
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_NAME":
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _read_by_classes(step.argval)


def _is_importable(module: ModuleType) -> bool:
    """Airflow loads a DAG's file under a name that it makes up, and a task's `job` is its own."""
    name, file = module.__name__, getattr(module, "__file__", None)
    if "." in name or not file or hasattr(module, "__path__") or name in sys.stdlib_module_names:
        return name != "job"
    return name != "job" and Path(file).name.partition(".")[0] == name


def pickle_steps(steps: list[Step | Loop], input_format: type | None = None) -> PickledSteps:
    """The caller's own functions travel by value, and those of other modules by name."""
    names = "steps, input_format" if input_format else "steps"
    with ExitStack() as undo:
        pickler = _Pickler(file := io.BytesIO(), undo)
        try:
            # The classes are all known by the time that the pickler comes to them.
            pickler.dump(((steps, input_format) if input_format else steps, pickler.classes))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"the steps use a value that cannot be sent to a task: {error}. "
                "Create it in the function that uses it, or in a mapper that is a class."
            ) from error
    texts = pickler.excerpts.texts()
    source = f"from {__name__} import revive\n\n{names} = revive({file.getvalue()!r}, {texts!r})\n"
    return PickledSteps(source, pickler.modules, [*texts.values()])


def revive(pickled: bytes, texts: dict[str, str] | None = None) -> Any:
    install(texts or {})
    job, classes = _Unpickler(io.BytesIO(pickled)).load()
    # The pickles of their instances will look for them there.
    vars(sys.modules[_MAIN]).update(classes)
    return job
