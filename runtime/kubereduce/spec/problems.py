"""What is wrong with a spec, in the manifest's own words."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from kubereduce.errors import UsageError
from kubereduce.spec.job import JobSpec


def parse_spec(fields: Any, origin: str) -> JobSpec:
    try:
        return JobSpec.model_validate(fields, by_name=False)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            path = _without_union_branch(problem["loc"])
            problems.setdefault(".".join(["spec", *map(str, path)]), _explained(problem, path))
        lines = [f"  {path}: {problem}" for path, problem in problems.items()]
        raise UsageError("\n".join([f"{origin} is not a valid job:", *lines])) from None


def _without_union_branch(path: tuple[int | str, ...]) -> tuple[int | str, ...]:
    is_branch = path and str(path[-1]).startswith(("constrained-", "literal[", "function-"))
    return path[:-1] if is_branch or path[-1:] in (("int",), ("str",)) else path


def _explained(problem: Any, path: tuple[int | str, ...]) -> str:
    if problem["type"] == "extra_forbidden":
        meant = _meant([part for part in path if isinstance(part, str)])
        return f"no such field. Did you mean spec.{meant}?" if meant else "no such field"
    if problem["type"] == "missing":
        return "this field is required"
    if problem["type"] == "string_type":
        return "must be a string; put it in quotes"
    if problem["type"] == "model_type":
        return "must be a mapping of fields"
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _meant(path: list[str]) -> str | None:
    """A field of nearly that name beside it; failing that, one elsewhere."""
    everywhere = list(_fields_of(JobSpec))
    beside = [field for field in everywhere if field[:-1] == path[:-1]]
    for fields, cutoff in ((beside, 0.75), (everywhere, 0.9), (beside, 0.6)):
        by_name = {field[-1].lower(): field for field in reversed(fields)}
        for name in get_close_matches(path[-1].lower(), by_name, 1, cutoff):
            return ".".join(by_name[name])
    return None


def _fields_of(kind: Any) -> Iterator[list[str]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield [field.alias or name]
            yield from ([field.alias or name, *inner] for inner in _fields_of(field.annotation))
    for inner_kind in get_args(kind):
        yield from _fields_of(inner_kind)
