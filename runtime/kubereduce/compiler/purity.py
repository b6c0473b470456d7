"""Say which of Python's objects a compiled function may use: those with no effect and no state."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import chain
from operator import attrgetter, itemgetter
from sys import modules
from types import BuiltinMethodType, MappingProxyType, MethodDescriptorType, NoneType
from typing import Any
from zoneinfo import ZoneInfo

from kubereduce.columns.nanoseconds import NANOSECOND_TYPES

IMMUTABLE = {NoneType, bool, int, float, complex, str, bytes, Decimal, Fraction, range, slice}
IMMUTABLE |= {date, datetime, time, timedelta, timezone, ZoneInfo, *NANOSECOND_TYPES}
IMMUTABLE |= {re.Pattern, re.RegexFlag, itemgetter, attrgetter}
_MAPPINGS = {dict, Counter, OrderedDict, MappingProxyType}
_COLLECTIONS = {tuple, list, set, frozenset, *_MAPPINGS}
_MAX_DEPTH = 20

# These read an iterable argument once, and keep nothing of it but its items.
_CONSUMERS = {
    "builtins": "all any dict frozenset list max min next set sorted sum tuple",
    "collections": "Counter",
    "functools": "reduce",
    "heapq": "nlargest nsmallest",
    "math": "fsum prod",
    "statistics": "fmean mean median mode pstdev pvariance stdev variance",
}
# These consume iterables too, and give an iterator, which is state unless it is read at once.
_ITERATORS = {
    "builtins": "enumerate filter iter map reversed zip",
    "csv": "reader",
    "itertools": "accumulate chain combinations islice pairwise permutations product zip_longest",
    "re": "finditer",
}
_OTHERS = {
    "base64": "b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
    "bisect": "bisect bisect_left bisect_right",
    "builtins": "abs ascii bin bool bytes chr divmod float format hash hex int isinstance len oct "
    "ord pow range repr round slice str type",
    "calendar": "isleap monthrange timegm weekday",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "hashlib": "blake2b blake2s md5 sha1 sha224 sha256 sha384 sha512 sha3_256",
    "html": "escape unescape",
    "ipaddress": "ip_address ip_network",
    "json": "dumps loads",
    "operator": "add itemgetter mul sub",
    "posixpath": "basename dirname join normpath split splitext",
    "re": "compile escape findall fullmatch match search split sub",
    "string": "capwords",
    "unicodedata": "category combining name normalize",
    "urllib.parse": "parse_qs parse_qsl quote quote_plus unquote unquote_plus urldefrag urlencode "
    "urljoin urlparse urlsplit urlunparse urlunsplit",
    "zlib": "adler32 crc32",
    "zoneinfo": "ZoneInfo",
}
# Only the standard library's types occur, so a method's name tells whether it changes its object.
MUTATORS = frozenset(
    "add append clear difference_update discard extend insert intersection_update move_to_end "  # noqa: SIM905
    "pop popitem remove reverse setdefault sort subtract symmetric_difference_update update".split()
)
ITERATOR_METHODS = frozenset({"finditer", "elements", "hosts", "subnets"})
_STATEFUL = frozenset({"now", "today", "utcnow", "scanner", "clear_cache"})


def _is_among(function: object, table: dict[str, str]) -> bool:
    members = ((modules.get(name), names.split()) for name, names in table.items())
    return any(function is vars(module)[n] for module, names in members if module for n in names)


def is_consumer(function: object) -> bool:
    return _is_among(function, _CONSUMERS) or is_iterator_function(function)


def is_iterator_function(function: object) -> bool:
    return _is_among(function, _ITERATORS)


def is_pure_attribute(name: str) -> bool:
    return not (name.startswith("_") or name in MUTATORS or name in _STATEFUL)


def is_pure_function(function: Any) -> bool:
    if is_consumer(function) or _is_among(function, _OTHERS) or _is_named_tuple(function):
        return True
    if not isinstance(function, BuiltinMethodType | MethodDescriptorType):
        return False
    # This is `math.sqrt`, `str.lower`, `datetime.strptime` or a bound method of a constant.
    owner = getattr(function, "__objclass__", None) or function.__self__  # type: ignore[union-attr]
    is_known = owner is modules.get("math") or function is str.maketrans
    is_known = is_known or (owner is not None and is_plain([owner]))
    is_known = is_known or (isinstance(owner, type) and owner in IMMUTABLE | _COLLECTIONS)
    name = function.__name__
    return is_known and is_pure_attribute(name) and name not in ITERATOR_METHODS


@cache
def _is_named_tuple_type(py_type: type) -> bool:
    own = {
        name
        for name, member in vars(py_type).items()
        if callable(member) or isinstance(member, property)
    }
    generated = {"__new__", "__repr__", "__getnewargs__", "__replace__", "_replace", "_asdict"}
    generated.add("__annotate_func__")
    return py_type.__bases__ == (tuple,) and hasattr(py_type, "_fields") and own <= generated


def _is_named_tuple(py_type: object) -> bool:
    return isinstance(py_type, type) and _is_named_tuple_type(py_type)


def is_plain(values: Iterable[Any]) -> bool:
    """Tell whether these are data of the standard library's types, whose methods are known."""
    level = list(values)
    for _ in range(_MAX_DEPTH):
        if not (py_types := set(map(type, level)) - IMMUTABLE):
            return True
        if not all(each in _COLLECTIONS or _is_named_tuple(each) for each in py_types):
            return False
        nested = {id(value): value for value in level if type(value) in py_types}.values()
        inner = (each.values() for each in nested if type(each) in _MAPPINGS)
        level = [*chain.from_iterable(nested), *chain.from_iterable(inner)]
    return False
