"""Keys and values that are out to confuse the engine, and what Python makes of them."""

import math
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from numbers import Number

from hypothesis import strategies as st

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Visit:
    page: object
    time: object


_EDGES = [
    0,
    1,
    -1,
    2**53,
    2**53 + 1,
    2**63 - 1,
    -(2**63),
    2**63,
    2**70,
    2**70 + 1,
    -(10**400),
    10**400,
]
integers = st.sampled_from(_EDGES) | st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)
floats = st.sampled_from([0.0, -0.0, 1.0, 0.1, 2.5, 2.0**53, 2.0**70, math.nan]) | st.floats()
exact = st.sampled_from(
    [Decimal("0.1"), Decimal("2.50"), Decimal(1), Fraction(1, 10), Fraction(-1, 3)]
) | st.fractions(max_denominator=50)
texts = st.text("ab\0\xff\u20ac\U0001f600", max_size=3) | st.text("ab", min_size=8, max_size=11)
blobs = st.lists(st.sampled_from(b"\0\1a\xff"), max_size=3).map(bytes)
zones = st.sampled_from([UTC, timezone(timedelta(0), "GMT"), timezone(timedelta(hours=9))])
noon = st.builds(datetime(2020, 1, 1, 12, tzinfo=UTC).astimezone, zones)
ATOMS = [
    st.none(),
    st.booleans(),
    integers,
    floats,
    exact,
    texts,
    st.just("\ud800"),
    blobs,
    st.dates(),
    st.datetimes(),
    st.datetimes(timezones=st.just(UTC)).map(lambda moment: moment.replace(fold=0)),
    noon | st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones),
]
atoms = st.one_of(ATOMS)
keys = st.recursive(atoms, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
values = st.recursive(
    atoms,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.lists(inner, max_size=2).map(tuple)
        | st.builds(Point, inner, inner)
        | st.builds(Visit, inner, inner)
        | st.dictionaries(st.sampled_from("xy"), inner)
    ),
    max_leaves=3,
)


def columns_of(anything, dicts=False, **sizes):
    """Lists of one type, of a type and None, of like tuples, or of anything."""
    plain = st.sampled_from(ATOMS)
    kinds = (
        plain
        | plain.map(lambda kind: kind | st.none())
        | st.lists(plain, min_size=1, max_size=3).map(lambda fields: st.tuples(*fields))
        | st.builds(st.builds, st.just(Point), plain, plain)
        | st.just(anything)
    )
    if dicts:
        names = st.sampled_from(["a", "#0", "", "\0", 1])
        kinds |= st.dictionaries(names, plain, max_size=2).map(st.fixed_dictionaries)
        kinds |= st.builds(st.builds, st.just(Visit), plain, plain)
    return kinds.flatmap(lambda kind: st.lists(kind, **sizes))


def rank(key):
    """A sort key that spells out the promised order, using only Python's own comparisons."""
    if key is None:
        return (0,)
    if isinstance(key, Number):
        return (1, Fraction(key) if isinstance(key, Decimal) else key) if key == key else (2,)
    if isinstance(key, datetime):
        return (7 if key.tzinfo else 6, key)
    if isinstance(key, tuple):
        return (8, tuple(map(rank, key)))
    return ({str: 3, bytes: 4, date: 5}[type(key)], key)
