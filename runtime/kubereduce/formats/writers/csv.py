"""CSV: a header, commas, LF, and quotes only where a reader needs them."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.arrays import holds_any, terminated
from kubereduce.formats.compression import SinkFile, compressed
from kubereduce.formats.conversion import texts_of
from kubereduce.formats.values import as_string
from kubereduce.formats.writers.format import Format, Write, join

_SPECIAL = '",\r\n'
# In the header and in a lone column, these would be taken for the delimiter.
_OTHER_DELIMITERS = ";\t|"


class CsvFormat(Format):
    suffix = ".csv"

    def declared_type(self) -> pa.StructType:
        names = (column.name for column in self.output.columns)
        return pa.struct({n: pa.binary() for n in names if n not in self.output.partition_by})

    def is_declared(self) -> bool:
        return bool(self.output.columns)

    def encode(self, fields: dict[str, pa.Array], rows: int) -> dict[str, pa.Array]:
        return {name: _utf8(column) for name, column in fields.items()}

    @contextmanager
    def writing(self, file: SinkFile, kind: pa.StructType) -> Iterator[Write]:
        careful = _SPECIAL + _OTHER_DELIMITERS
        special = _SPECIAL if kind.num_fields > 1 else careful
        with compressed(file, self.output.compression) as sink:
            sink.write(_lines([pa.array([name], pa.binary()) for name in kind.names], careful))
            yield lambda rows: sink.write(_lines(rows.flatten(), special))


def _utf8(column: pa.Array) -> pa.Array:
    texts = texts_of(column)
    if column.type in (pa.binary(), pa.large_binary()):
        try:
            texts.cast(pa.string())
        except pa.ArrowInvalid:
            for text in texts.drop_null().to_pylist():
                as_string(text)
    return texts


def _lines(columns: list[pa.Array], special: str) -> memoryview:
    fields = [_quoted(column, special).fill_null(b"") for column in columns]
    # Readers skip a row of nothing but commas and spaces, unless it has quotes.
    is_blank = _is_blank(fields[0])
    for field in fields[1:]:
        is_blank = pc.and_(is_blank, _is_blank(field)) if is_blank.true_count else is_blank
    if is_blank.true_count:
        fields[0] = pc.if_else(is_blank, _in_quotes(fields[0]), fields[0])
    return terminated(join(fields, b",", len(is_blank)))


def _is_blank(texts: pa.Array) -> pa.Array:
    return pc.equal(pc.binary_length(pc.ascii_ltrim(texts.view(pa.string()), " \t")), 0)


def _quoted(texts: pa.Array, special: str) -> pa.Array:
    if not holds_any(texts, special.encode()):
        return texts
    quoted = _in_quotes(pc.replace_substring(texts, '"', '""'))
    return pc.if_else(pc.match_substring_regex(texts, f"[{special}]"), quoted, texts)


def _in_quotes(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(b'"', texts, b'"', b"")
