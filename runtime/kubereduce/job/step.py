"""A step is one pass of map and reduce, and a loop repeats some steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from kubereduce.job.joins import Join

Yields = Iterable[tuple[Any, Any]] | None
Function = Callable[..., Any]

# The functions that a job may define, and what each is called with.
PARAMETERS = {
    "mapper": ("key", "value"),
    "split_mapper": ("records",),
    "batch_mapper": ("batch",),
    "combiner": ("key", "values"),
    "group_key": ("key",),
    "partition_key": ("key",),
    "reducer": ("key", "values"),
    "partition_reducer": ("groups",),
}
MAPPERS = ("mapper", "split_mapper", "batch_mapper")
REDUCERS = ("reducer", "partition_reducer")


@dataclass(frozen=True, kw_only=True)
class Step:
    """An absent mapper or reducer is the identity; absent `reducers` is the manifest's.

    `inputs` names inputs and earlier steps. A mapper may be a dict with one for each of those.
    """

    name: str | None = None
    inputs: Sequence[str] | None = None
    mapper: Any = None
    split_mapper: Any = None
    batch_mapper: Any = None
    combiner: Function | None = None
    group_key: Callable[[Any], Any] | None = None
    partition_key: Callable[[Any], Any] | None = None
    reducer: Function | Join | None = None
    partition_reducer: Function | None = None
    reducers: int | Literal["auto"] | None = None

    def reading(self, source: str | None) -> Step:
        """Return the step with only the mapper that reads this input or earlier step."""
        mappers = {role: getattr(self, role) for role in MAPPERS}
        own = {
            role: each.get(source) for role, each in mappers.items() if isinstance(each, Mapping)
        }
        return replace(self, **own) if own else self


@dataclass(frozen=True)
class Loop:
    """The steps run again on their own result, until `until` is true of a round's counters."""

    steps: Sequence[Step]
    _: KW_ONLY
    until: Callable[[Mapping[str, int | float]], object]
    name: str | None = None
    max_rounds: int = 100


def is_class(function: object) -> bool:
    """Say whether this is a class whose instances are the function."""
    return isinstance(function, type) and any("__call__" in vars(c) for c in function.__mro__)
