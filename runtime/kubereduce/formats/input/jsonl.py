"""Read each line of a JSON Lines file as Python's `json` would."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from kubereduce.columns import Pairs, dicts_of, to_column
from kubereduce.columns.buffers import Indexes, terminated
from kubereduce.errors import JobError
from kubereduce.formats.casting import arrow_type
from kubereduce.formats.input.encoding import needs_transcoding
from kubereduce.formats.input.format import Block, RowBlock
from kubereduce.formats.input.framing import LINE_END, RawRecords
from kubereduce.formats.input.json_fields import (
    are_braced,
    can_skip_fields,
    decode_lines,
    field_decoder,
    without_structs,
)
from kubereduce.formats.input.line_reader import LineInputFormat
from kubereduce.formats.input.projection import UsedFields, folder_values, select
from kubereduce.formats.type_inference import NoCommonTypeError, infer_array, infer_column

# An object or array that is not indented, or that follows another, is not part of the one before.
_NEXT_VALUE = re.compile(r"(?:[\r\n]|[}\]]\s*)[{\[]")
_ODD_LINE = re.compile(r"^[{\[](?![^\n]*[}\]]\r?$)|^\{(?=[^\n]*\}[ \t]*\{)", re.MULTILINE)
_ANOTHER_ON_THE_LINE = re.compile(r"[ \t]*[{\[]")
_INDENTED = re.compile(r"[{\[,]\r?\n[ \t]+[^{\s]|\[\r?\n\s*\{")
_SPACE = re.compile(r"[ \t\r\n]*")
DECODER = json.JSONDecoder()
HEAD_BYTES = 2**16


@dataclass(frozen=True)
class JsonBlock(Block):
    rows: list[Any]
    # A row may lack some fields, or a mapper may change it, so a bad record is read from these.
    lines: pa.Array | None = None
    has_structs: bool = False

    def take(self, rows: Indexes) -> Block:
        lines = None if self.lines is None else self.lines.take(rows)
        chosen = [*map(self.rows.__getitem__, rows.tolist())]
        return JsonBlock(self.path, self.positions[rows], chosen, lines, self.has_structs)

    def whole_record(self, index: int, value: Any) -> Any:
        return value if self.lines is None else _parse(self.lines[index].as_py())

    def records(self) -> tuple[list[Any], list[Any]]:
        return self.positions.tolist(), without_structs(
            self.rows
        ) if self.has_structs else self.rows

    def pairs(self) -> Pairs:
        return Pairs(pa.array(self.positions), to_column(self.records()[1]))

    def batch(self) -> pa.RecordBatch:
        try:
            rows = infer_array(self.rows)
        except NoCommonTypeError as error:
            raise _no_batch(self, error) from None
        if pa.types.is_struct(rows.type):
            return pa.record_batch(rows.flatten(), rows.type.names)
        return pa.record_batch({"value": rows})


@dataclass(frozen=True)
class SelectedBlock(RowBlock):
    """Its columns are as `to_column` makes them, so a field with no type keeps what it had."""

    def pairs(self) -> Pairs:
        rows = dicts_of(self.columns.columns, self.columns.column_names)
        return Pairs(pa.array(self.positions), rows)

    def batch(self) -> pa.RecordBatch:
        try:
            return pa.record_batch([*map(infer_column, self.columns)], self.columns.column_names)
        except NoCommonTypeError as error:
            raise _no_batch(self, error) from None


def _no_batch(block: Block, error: NoCommonTypeError) -> JobError:
    return JobError(
        f"{block.path} cannot go to batch_mapper from byte {block.position(0)} on: a field holds "
        f"{error}. Select and type the fields with input.columns, or use mapper."
    )


class JsonLinesInputFormat(LineInputFormat):
    name = "jsonl"
    suffixes: ClassVar[tuple[str, ...]] = ("jsonl", "ndjson")

    @cached_property
    def _schema(self) -> pa.Schema | None:
        """Set where Arrow's parser, which makes no Python objects, gives the same values."""
        columns, folders = self.settings.columns, folder_values(self.split.path, self.settings)
        types = {
            column.name: arrow_type(column.type)
            for column in columns
            if column.type in ("string", "int", "float", "bool") and column.name not in folders
        }
        return pa.schema(types) if columns and len(types) == len(columns) else None

    def parse(self, raw: RawRecords) -> Block:
        raw = self.decoded(raw)
        if self._schema and (columns := _parse_columns(raw.records, self._schema)):
            return SelectedBlock(self.split.path, raw.offsets, columns)
        used = self.used_fields
        if isinstance(used, UsedFields) and self._is_plain and can_skip_fields(raw.records):
            decoder = field_decoder(used.paths, used.is_compiled)
            raw, rows = self._parse_refused(raw, *decode_lines(decoder, raw.records))
            return JsonBlock(self.split.path, raw.offsets, rows, raw.records, used.is_compiled)
        lines = raw.records.to_pylist()
        try:
            rows = [*map(from_json, lines)]
        except ValueError, RecursionError:
            raw, rows = self.parse_one_by_one(raw, lines)
        if self._is_plain:
            return JsonBlock(self.split.path, raw.offsets, rows, raw.records)
        return self.block_of(raw, rows)

    @cached_property
    def _is_plain(self) -> bool:
        """Tell whether each record is just the value of one line."""
        has_folders = folder_values(self.split.path, self.settings)
        return not (self.framing.is_multiline or self.settings.columns or has_folders)

    def check_start(self, head: bytes) -> None:
        """Setting aside every line of another format would pass for an empty input."""
        super().check_start(head)
        if self.settings.record_delimiter or needs_transcoding(self.settings.encoding):
            return
        text = head[:HEAD_BYTES].decode(self.settings.encoding, "replace").removeprefix("\ufeff")
        if self.name == "jsonl" and holds_joined_values(text, later_lines=0):
            raise JobError(
                f"{self.split.path} is JSON, but does not have one value a line. "
                "Set input.format to json."
            )
        lines = [line for line in LINE_END.split(text) if line.strip()]
        # One line alone may be a bad record, unless it is markup such as a server's error page.
        is_enough = len(lines) > 1 or text.lstrip().startswith("<")
        if is_enough and not any(line.lstrip()[0] in "{[" or is_json(line) for line in lines):
            raise JobError(
                f"{self.split.path} is not JSON: it starts with {lines[0]!r:.80}. "
                "Set input.format to its format, or leave it out with input.exclude."
            )

    def block_of(self, raw: RawRecords, rows: list[Any]) -> Block:
        if folders := folder_values(self.split.path, self.settings):
            for row in rows:
                for name, value in folders.items() if type(row) is dict else ():
                    row.setdefault(name, value)
        if self.settings.columns:
            return self._select(raw, rows)
        return JsonBlock(self.split.path, raw.offsets, rows)

    def why_several_records(self, text: str) -> str | None:
        if is_json(text):
            return None
        if _NEXT_VALUE.search(text.lstrip()) or any(map(is_json, LINE_END.split(text))):
            return "Check that input.recordDelimiter follows each value, or unset it."
        return super().why_several_records(text)

    def parse_one_by_one(self, raw: RawRecords, lines: list[str]) -> tuple[RawRecords, list[Any]]:
        return self._parse_refused(raw, [None] * len(lines), dict(enumerate(lines)))

    def _parse_refused(
        self, raw: RawRecords, rows: list[Any], refused: dict[int, str]
    ) -> tuple[RawRecords, list[Any]]:
        """Fill in the rows of these lines, and leave out those that are no JSON to Python."""
        if not refused:
            return raw, rows
        problems, blanks = {}, []
        for at, line in refused.items():
            try:
                rows[at] = _parse(line)
            except (ValueError, RecursionError) as error:
                if line.strip():
                    problems[at] = f"it is not JSON ({error})."
                else:
                    blanks.append(at)
        keep = self.reject(raw, problems)
        keep[blanks] = False
        return raw.filter(keep), [*compress(rows, keep.tolist())]

    def _select(self, raw: RawRecords, rows: list[Any]) -> Block:
        problems = {}
        if set(map(type, rows)) != {dict}:
            problem = "it is not a JSON object, which input.columns needs."
            problems = {at: problem for at, row in enumerate(rows) if type(row) is not dict}
            rows = [{} if at in problems else row for at, row in enumerate(rows)]
        names = [column.name for column in self.settings.columns]
        fields = {name: to_column([row.get(name) for row in rows]) for name in names}
        columns, cast_errors = select(fields, len(rows), self.split.path, self.settings)
        keep = self.reject(raw, problems | cast_errors)
        return SelectedBlock(self.split.path, raw.offsets[keep], columns.filter(keep))


def _parse_columns(lines: pa.Array, schema: pa.Schema) -> pa.RecordBatch | None:
    """Return None unless each line is one object whose fields have just these types."""
    import pyarrow.json

    if not (len(lines) and are_braced(lines).all()):
        return None
    data = terminated(lines.view(pa.binary()))
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines) or any(map(_has_negative_zero, table.columns)):
        return None
    return table.combine_chunks().to_batches()[0]


def _has_negative_zero(column: pa.ChunkedArray) -> bool:
    """It may have been written `-0`, which to Python is the int 0 and has no sign."""
    return column.type == pa.float64() and pc.any(pc.is_in(column, pa.array([-0.0]))).as_py()


def values_in(text: str, start: int = 0) -> Iterator[tuple[int, int, Any]]:
    """Yield the start, the end and the value of each JSON value, up to the first that is none."""
    with suppress(ValueError, RecursionError):
        while (start := skip_space(text, start)) < len(text):
            value, end = DECODER.raw_decode(text, start)
            yield start, end, value
            start = end


def skip_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def holds_joined_values(head: str, later_lines: int = 100) -> bool:
    """Tell whether a file that starts like this has values that share a line or span several."""
    first = skip_space(head, 0)
    starts = [
        first,
        *islice((line.start() for line in _ODD_LINE.finditer(head, first)), later_lines),
    ]
    for start in starts:
        for _, end, value in islice(values_in(head, start), 1):
            if isinstance(value, dict | list) and (
                LINE_END.search(head, start, end) or _ANOTHER_ON_THE_LINE.match(head, end)
            ):
                return True
    try:
        DECODER.raw_decode(head, first)
    except json.JSONDecodeError as error:
        # The first value is indented over several lines, and is damaged or goes on beyond the head.
        return bool(_INDENTED.search(head, first, error.pos + 1))
    except ValueError, RecursionError:
        pass
    return False


def is_json(text: str) -> bool:
    try:
        _parse(text)
    except ValueError, RecursionError:
        return False
    return True


def _parse(line: str) -> Any:
    try:
        return from_json(line)
    except ValueError, RecursionError:
        # The quick parser refuses deep nesting and half a surrogate pair.
        return json.loads(line)
