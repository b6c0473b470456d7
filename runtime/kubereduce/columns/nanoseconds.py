"""Python's times end at microseconds. These subclasses carry the three digits that follow."""

import operator
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any


def split_nanoseconds(value: Any) -> tuple[Any, int]:
    """Return a time or duration, ours or pandas', as Python's own type and the nanoseconds left."""
    if isinstance(value, timedelta):
        coarse: Any = timedelta(value.days, value.seconds, value.microseconds)
    elif isinstance(value, datetime):
        coarse = datetime.combine(value.date(), value.timetz())
    else:
        coarse = datetime.combine(datetime.min, value).timetz()
    return coarse, getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)


def with_nanoseconds(coarse: Any, nanoseconds: int) -> Any:
    if not nanoseconds:
        return coarse
    fine = _SUBCLASSES[type(coarse)](*coarse.__reduce_ex__(4)[1])
    fine.nanosecond = nanoseconds
    return fine


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime | time | timedelta):
            return NotImplemented
        return compare(split_nanoseconds(self), split_nanoseconds(other))

    return method


def _arithmetic(add: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime | timedelta):
            return NotImplemented
        coarse, nanoseconds = map(add, split_nanoseconds(self), split_nanoseconds(other))
        carry, nanoseconds = divmod(nanoseconds, 1000)
        return with_nanoseconds(coarse + timedelta(microseconds=carry), nanoseconds)

    return method


class NanosecondMixin:
    nanosecond = 0

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __add__ = __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(lambda one, other: other - one)

    def __hash__(self) -> int:
        return hash(split_nanoseconds(self)[0]) ^ self.nanosecond

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_nanoseconds, split_nanoseconds(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def isoformat(self, *arguments: Any, **options: Any) -> str:
        coarse = split_nanoseconds(self)[0]
        if "timespec" in options or len(arguments) > isinstance(self, datetime):
            return coarse.isoformat(*arguments, **options)
        text = coarse.isoformat(*arguments, timespec="microseconds", **options)
        seconds, _, rest = text.partition(".")
        return f"{seconds}.{rest[:6]}{self.nanosecond:03}{rest[6:]}"

    def replace(self, *arguments: Any, **changes: Any) -> Any:
        coarse = split_nanoseconds(self)[0].replace(*arguments, **changes)
        return with_nanoseconds(coarse, 0 if "microsecond" in changes else self.nanosecond)


class NanosecondDatetime(NanosecondMixin, datetime):
    def astimezone(self, tz: Any = None) -> Any:
        return with_nanoseconds(split_nanoseconds(self)[0].astimezone(tz), self.nanosecond)


class NanosecondTime(NanosecondMixin, time):
    pass


class NanosecondTimedelta(NanosecondMixin, timedelta):
    def __str__(self) -> str:
        coarse = split_nanoseconds(self)[0]
        return f"{coarse}{'' if coarse.microseconds else '.000000'}{self.nanosecond:03}"


_SUBCLASSES: dict[type, Any] = {
    datetime: NanosecondDatetime,
    time: NanosecondTime,
    timedelta: NanosecondTimedelta,
}
NANOSECOND_TYPES = {fine: coarse for coarse, fine in _SUBCLASSES.items()}
