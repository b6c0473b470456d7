"""Parse the name of a column's type, such as `map<string, decimal(12,2)>`."""

import re
from functools import cache
from typing import NamedTuple

SIMPLE_TYPES = (
    *("string", "bytes", "bool", "date", "timestamp", "timestamp(UTC)", "int", "float"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64"),
)
# The API server can check no more than this.
TYPE_PATTERN = r"^(string|bytes|bool|date|timestamp|u?int\d*|float\d*|[a-z]+ *[<(].*[>)])$"
_TOKEN = re.compile(r"`[^`]*`|[^\s<>,:(`]+(?:\s*\([^)]*\))?|\S")
_DECIMAL = re.compile(r"decimal\((\d{1,2}),(\d{1,2})\)")
_MAX_DEPTH = 32


class ColumnType(NamedTuple):
    name: str
    # These are a list's items, a map's keys and values, or a struct's fields, with their names.
    children: tuple[tuple[str, ColumnType], ...] = ()
    precision: int = 0
    scale: int = 0


@cache
def parse_type(text: str) -> ColumnType:
    tokens = ["", *reversed(_TOKEN.findall(text))]
    found = _type(tokens, 0)
    _expect(tokens, "")
    return found


def _type(tokens: list[str], depth: int) -> ColumnType:
    if (name := "".join(tokens.pop().split())) in SIMPLE_TYPES:
        return ColumnType(name)
    if digits := _DECIMAL.fullmatch(name):
        precision, scale = map(int, digits.groups())
        if not max(1, scale) <= precision <= 38:
            raise ValueError("a decimal has 1 to 38 digits, of which its scale is a part")
        return ColumnType("decimal", (), precision, scale)
    if name not in ("list", "map", "struct") or depth > _MAX_DEPTH:
        raise ValueError(
            f"{name!r} is no type. The types are {', '.join(SIMPLE_TYPES)}, decimal(P,S), "
            "list<T>, map<K,V> and struct<name: T, ...>"
        )
    children: dict[str, ColumnType] = {}
    for field in {"list": ["item"], "map": ["key", "value"]}.get(name, [""] * len(tokens)):
        if not field and children and tokens[-1] != ",":
            break
        _expect(tokens, "," if children else "<")
        if not field:
            if (field := tokens.pop().strip("`")) in ("", *children):
                raise ValueError("each field of a struct needs a name of its own")
            _expect(tokens, ":")
        children[field] = _type(tokens, depth + 1)
    _expect(tokens, ">")
    return ColumnType(name, tuple(children.items()))


def _expect(tokens: list[str], wanted: str) -> None:
    if (found := tokens.pop()) != wanted:
        names = [repr(token) if token else "the end" for token in (found, wanted)]
        raise ValueError(f"the type has {names[0]} in place of {names[1]}")
