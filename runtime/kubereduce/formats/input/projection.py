"""Select a row's columns by `input.columns`, and add those that folders' names hold."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from kubereduce.errors import JobError
from kubereduce.formats.casting import convert
from kubereduce.formats.hive_partitioning import partition_values
from kubereduce.formats.input.globs import fixed_folder
from kubereduce.spec.io import Input

# A path leads into a value by keys of dicts, and by this step to any item of a list.
ANY_ITEM = None
Paths = frozenset[tuple[str | None, ...]]


class UsedFields(frozenset[str]):
    """These are the fields that a mapper looks up. Its paths say what it uses inside them."""

    paths: Paths
    is_compiled: bool

    @classmethod
    def of(cls, paths: Paths, is_compiled: bool) -> UsedFields | None:
        names = [path[0] for path in paths if path and path[0] is not ANY_ITEM]
        if len(names) < len(paths):
            return None
        fields = cls(names)
        fields.paths, fields.is_compiled = paths, is_compiled
        return fields


def folder_values(path: str, settings: Input) -> dict[str, str | bytes | None]:
    """Read the `name=value/` folders below the input's own, or that `input.columns` names."""
    if "=" not in path:
        return {}
    if not settings.columns:
        roots = (
            root for given in settings.paths for root in (given.rstrip("/"), fixed_folder(given))
        )
        path = path[max((len(r) for r in roots if f"{path}/".startswith(f"{r}/")), default=0) :]
    folders = partition_values(path.rpartition("/")[0])
    return {name: value and _text_or_bytes(value) for name, value in folders}


def _text_or_bytes(value: str) -> str | bytes:
    data = value.encode(errors="surrogateescape")
    return value if data.decode(errors="replace") == value else data


def check_present(names: Collection[str], path: str, settings: Input, advice: str = "") -> None:
    for column in settings.columns:
        if column.name not in names and column.name not in folder_values(path, settings):
            raise JobError(
                f"{path} has no column {column.name!r}, only {list(names)!r:.300}. "
                f"Check input.columns{advice}."
            )


def select(
    columns: Mapping[str, pa.Array], rows: int, path: str, settings: Input
) -> tuple[pa.RecordBatch, dict[int, str]]:
    """Return the columns that the job gets, and the error of each row to set aside."""
    found = dict(columns)
    for name, value in folder_values(path, settings).items():
        dtype = pa.binary() if isinstance(value, bytes) else pa.string()
        found.setdefault(name, pa.repeat(pa.scalar(value, dtype), rows))
    if not settings.columns:
        return pa.record_batch(found), {}
    selected = {}
    problems: dict[int, str] = {}
    for column in reversed(settings.columns):  # So that a row's first problem is the one told.
        selected[column.name], cast_errors = convert(
            found[column.name], column.name, column.type, selects_fields=True
        )
        problems |= {
            row: f"{why}. Check its type in input.columns." for row, why in cast_errors.items()
        }
    return pa.record_batch(dict(reversed(selected.items()))), problems
