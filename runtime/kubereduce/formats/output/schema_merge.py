"""The commit gives every part of a CSV or Parquet output the same columns."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import pyarrow as pa

from kubereduce.errors import JobError
from kubereduce.formats.input.file_split import FileSplit
from kubereduce.formats.output.format import Table
from kubereduce.formats.output.part_files import Part, WrittenFile, staged_path
from kubereduce.formats.output.record_writer import RowOutputFormat
from kubereduce.formats.output.schema import PartSchema, cast_to_schema
from kubereduce.formats.type_inference import NoCommonTypeError, promote_types
from kubereduce.spec import Input
from kubereduce.storage import Entry, copy, store_for
from kubereduce.storage.prefetch import prefetch_map


class ColumnarOutputFormat(RowOutputFormat):
    """Each file names its columns, so all the files of an output must agree on them.

    A part that was empty, or had only nulls in a column, could not know the columns that the
    others found. Such a part is read back and written again.
    """

    @abstractmethod
    def read_type(self, part: Entry) -> pa.StructType:
        """Return the columns of a committed part."""

    @abstractmethod
    def read_rows(self, path: str, dtype: pa.StructType) -> Iterator[pa.RecordBatch]:
        """Yield the rows of a part on the local disk."""

    def describe(self, file: WrittenFile, schema: PartSchema) -> WrittenFile:
        return file._replace(schema=schema.pack())

    def unify_schemas(self, schemas: dict[Part, str], scratch: str) -> tuple[dict[Part, Part], str]:
        examples = {packed: part.name for part, packed in reversed(schemas.items())}
        distinct = {
            packed: PartSchema.unpack(packed)
            for packed in sorted(examples, key=examples.__getitem__)
        }
        common = _common_type({examples[packed]: schema for packed, schema in distinct.items()})
        wanted = self.file_type(common.type)
        types = {
            p: each.type for p, each in distinct.items() if self.file_type(each.type) != wanted
        }
        outdated = {part: types[packed] for part, packed in schemas.items() if packed in types}
        return dict(
            zip(outdated, self._rewrite(outdated, common.type, scratch), strict=True)
        ), common.pack()

    def fit_to_table(
        self, parts: list[Part], schema: str | None, table: Table, scratch: str
    ) -> list[Part]:
        assert schema
        own, theirs = PartSchema.unpack(schema).type, self.read_type(table.part)
        if self.file_type(own) == theirs:
            return parts
        with suppress(NoCommonTypeError):
            # Only the order of the columns differs, or some of the job's held nothing but nulls.
            if {*own.names} == {*theirs.names} and promote_types(theirs, own, False) == theirs:
                return self._rewrite(dict.fromkeys(parts, own), theirs, scratch)
        raise JobError(
            f"{parts[0].name} has the columns {_describe(own)}, but the table {self.output.path} "
            f"has {_describe(theirs)}. Name and type them as the table does in output.columns."
        )

    def _rewrite(
        self, parts: dict[Part, pa.StructType], new: pa.StructType, scratch: str
    ) -> list[Part]:
        def rewrite(part: Part) -> Part:
            old, path = parts[part], staged_path(scratch, part.name)
            with tempfile.TemporaryDirectory() as folder:
                # A reader knows the codec by the file's name, which a staged part lacks.
                copy(part.source, local := f"{folder}/{part.name.rpartition('/')[2]}")
                batches = filter(len, self.read_rows(local, old)) if old.num_fields else ()
                rows = (pa.StructArray.from_arrays(each.columns, old.names) for each in batches)
                size = self.write_file(path, new, (cast_to_schema(each, new) for each in rows))
            return Part(path, part.name, size)

        return list(prefetch_map(rewrite, parts, depth=4))


def read_back(path: str, settings: Input) -> Iterator[pa.RecordBatch]:
    """Read a part with the input format of the same name."""
    from kubereduce.formats.input.record_reader import read_split

    def refuse(record: Any) -> NoReturn:
        raise JobError(f"{path} is damaged at {record.unit} {record.position}: {record.error}")

    entry = store_for(path).stat(path)
    assert entry
    return (
        b.batch()
        for b in read_split([FileSplit(path, entry.version, entry.size)], settings, refuse)
    )


def _common_type(schemas: dict[str, PartSchema]) -> PartSchema:
    common = PartSchema()
    earlier: dict[str, PartSchema] = {}
    for name, schema in schemas.items():
        # A key or value that was always None has no fields, which contradicts nothing.
        agrees = all(
            not ours or not theirs or ours == theirs
            for ours, theirs in zip(common.sides(), schema.sides(), strict=True)
        )
        try:
            if schema.types:
                common.include(schema.type, schema.keys, ints_as_floats=False)
        except JobError:
            agrees = False
        if not agrees:
            other = max(earlier, key=lambda each: len(earlier[each].types))
            raise JobError(
                f"the parts disagree on their columns: {other} has "
                f"{_describe(earlier[other].type)}, but {name} has {_describe(schema.type)}. "
                "Name and type them in output.columns."
            )
        earlier[name] = schema
    return common


def _describe(dtype: pa.StructType) -> str:
    # Every column of a CSV part is held as bytes, which would tell the reader nothing.
    columns = (f.name if f.type == pa.binary() else f"{f.name}: {f.type}" for f in dtype)
    return f"({', '.join(columns):.400})"
