"""Send a script's class so that it behaves in a task as it does in the script.

Dataclasses and named tuples have methods with no source, so each Python makes its own.
"""

import dataclasses
import inspect
from annotationlib import Format, get_annotations
from collections import namedtuple
from collections.abc import Mapping
from enum import Enum
from typing import Any, ClassVar

_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("init", "repr", "hash", "compare", "kw_only")
_LAZY = ("__annotate_func__", "__annotations_cache__")
_REMADE = ("__dataclass_fields__", "__dataclass_params__", "__slotnames__")


def annotations_of(thing: Any) -> dict[str, Any]:
    """A name that only a type checker imports becomes a ForwardRef."""
    return get_annotations(thing, format=Format.FORWARDREF)


def with_annotations(thing: Any, members: Mapping[str, Any]) -> dict[str, Any]:
    """Return a class's members with its annotations, in place of the function that makes them."""
    own = {name: each for name, each in members.items() if name not in _LAZY}
    is_annotated = isinstance(thing, type) and any(map(vars(thing).get, _LAZY))
    return own | {"__annotations__": annotations_of(thing)} if is_annotated else own


def reduce_class(cls: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Change how cloudpickle would pickle a class by value."""
    make, arguments, (members, slots), _, _, set_state = reduced
    # The last argument but one is a random id, which would make each pickle differ.
    arguments = (*arguments[:-2], None, arguments[-1])
    # Cloudpickle sorts the members, and a job may go through them in the order of its source.
    members = {n: members[n] for n in (*vars(cls), *members) if n in members and n not in _REMADE}
    members = {n: m for n, m in with_annotations(cls, members).items() if not _is_generated(m)}
    recipe, attributes = None, {}
    if issubclass(cls, Enum):  # Cloudpickle knows neither aliases nor the members' attributes.
        named = cls.__members__
        arguments = (*arguments[:3], {n: m.value for n, m in named.items()}, *arguments[4:])
        members = {n: m for n, m in members.items() if n not in named}
        for name, member in named.items():
            attributes[name] = {n: v for n, v in vars(member).items() if not n.endswith("_")}
    if "__dataclass_fields__" in vars(cls):
        options = {name: getattr(cls.__dataclass_params__, name) for name in _OPTIONS}
        recipe = options, [*map(_describe, cls.__dataclass_fields__.values())]
        members["__doc__"] = cls.__doc__  # Python 3.15 keeps a descriptor there, which 3.14 lacks.
        if hasattr(cls, "__post_init__"):  # A base class may be filled in after this one.
            members["__post_init__"] = cls.__post_init__
    contents = set_state, (members, slots), recipe, attributes
    return _make, (make, arguments, _hooks(cls)), contents, None, None, _fill


def _hooks(cls: type) -> list[tuple[type, str]]:
    """Return the methods that ran when the class was defined."""
    hooks = [(base, "__init_subclass__") for base in cls.__mro__[1:]]
    hooks += [
        (meta, name) for meta in inspect.getmro(type(cls)) for name in ("__new__", "__init__")
    ]
    return [(owner, name) for owner, name in hooks if name in vars(owner)]


def _make(make: Any, arguments: tuple[Any, ...], hooks: list[tuple[type, str]]) -> Any:
    """The script's own hooks must not run again, since what they did travels with its values."""
    own = {(c, n): vars(c)[n] for c, n in hooks if c.__module__ == "__main__" and n in vars(c)}
    for owner, name in own:
        delattr(owner, name)
    try:
        return make(*arguments)
    finally:
        for (owner, name), hook in own.items():
            setattr(owner, name, hook)


def _is_generated(member: Any) -> bool:
    if isinstance(member, staticmethod):
        member = member.__func__
    if not inspect.isfunction(member) or not inspect.isfunction(member := inspect.unwrap(member)):
        return False
    home = str(member.__globals__.get("__name__"))
    is_of_dataclass = member.__code__.co_qualname.startswith("__create_fn__")
    return (
        is_of_dataclass
        or (home == "dataclasses" and member.__name__ == "_replace")
        or home.startswith("namedtuple_")
    )


def _describe(field: Any) -> tuple[str, Any, dict[str, Any]]:
    kinds = {"_FIELD_CLASSVAR": ClassVar, "_FIELD_INITVAR": dataclasses.InitVar}
    names = (*_FIELD_OPTIONS, "default", "default_factory")
    options = {n: v for n in names if (v := getattr(field, n)) is not dataclasses.MISSING}
    kind = kinds.get(field._field_type.name, field.type)
    return field.name, kind, options | {"metadata": dict(field.metadata)}


def _fill(cls: Any, contents: tuple[Any, ...]) -> None:
    set_state, state, recipe, attributes = contents
    set_state(cls, state)
    for name, own in attributes.items():
        vars(cls[name]).update(own)
    if recipe:
        options, fields = recipe
        cls.__annotations__ = {name: kind for name, kind, _ in fields}
        for name, _, settings in fields:
            setattr(cls, name, dataclasses.field(**settings))
        dataclasses.dataclass(cls, **options)
        for name in cls.__annotations__.keys() & vars(cls).keys():  # It may have inherited them.
            delattr(cls, name)
        set_state(cls, state)
    elif issubclass(cls, tuple) and "_field_defaults" in vars(cls):
        defaults = cls._field_defaults.values()
        twin: Any = namedtuple("twin", cls._fields, rename=True, defaults=defaults)  # type: ignore[misc]
        cls.__new__ = twin.__new__
