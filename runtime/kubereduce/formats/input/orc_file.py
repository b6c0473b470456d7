"""Read an ORC file's footers, and make each stripe a file of its own for Arrow to decode.

Arrow does not say where stripes lie or how many rows they have, and it refuses times outside the
years 1678 to 2261. So in the file that it gets, a time is a struct of seconds and nanoseconds.
The field numbers are those of the specification's orc_proto.proto.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kubereduce.formats.block_codecs import MAX_BLOCK_BYTES, raw_deflate, raw_lz4, raw_snappy
from kubereduce.formats.compression import decompress_block
from kubereduce.storage.ranged_file import RangedFile

LONG, TIMESTAMP, STRUCT, DATE, INSTANT = 4, 9, 12, 15, 18
_DATA, _SECONDARY = 1, 5
# A chunk's header has 23 bits for its length.
_MAX_CHUNK_BYTES = 2**23
_CODECS: dict[int, Callable[[bytes], bytes]] = {
    1: raw_deflate,
    2: raw_snappy,
    4: lambda data: raw_lz4(data, _MAX_CHUNK_BYTES),
    5: lambda data: decompress_block(data, "zstd"),
}
# Each version of the run-length encoding has its longest run of zeros, and the bytes for it.
_ZEROS = {0: (130, b"\x7f\x00\x00"), 2: (512, b"\xc1\xff\x00\x00")}


class Message:
    """This is a Protocol Buffers message, whose fields are asked for by number."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[tuple[int, bool], list[Any]] = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            if tag & 7 in (1, 5):
                at += 8 if tag & 7 == 1 else 4
                continue
            number, at = _varint(data, at)
            if tag & 7 not in (0, 2) or (tag & 7 and at + number > len(data)):
                raise OSError("a footer is damaged")
            value = data[at : (at := at + number)] if tag & 7 else number
            self._fields[tag >> 3, bool(tag & 7)].append(value)

    def number(self, field: int) -> int:
        return (self._fields[field, False] or [0])[-1]

    def count(self, field: int) -> int:
        """Count a repeated field's numbers. In a packed string, only last bytes are below 0x80."""
        packed = b"".join(self.strings(field))
        return len(self._fields[field, False]) + sum(byte < 0x80 for byte in packed)

    def strings(self, field: int) -> list[bytes]:
        return self._fields[field, True]

    def messages(self, field: int) -> list[Message]:
        return [*map(Message, self.strings(field))]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, at + place + 1
    raise OSError("a footer is damaged")


def _encode(*fields: tuple[int, int | bytes]) -> bytes:
    data = bytearray()
    for field, value in fields:
        is_number = isinstance(value, int)
        tag = field << 3 | (0 if is_number else 2)
        for number in (tag, value if isinstance(value, int) else len(value)):
            while number >= 0x80:
                data.append(number & 0x7F | 0x80)
                number >>= 7
            data.append(number)
        data += b"" if isinstance(value, int) else value
    return bytes(data)


class Column(NamedTuple):
    number: int
    kind: int
    declared: Message
    children: list[Column]

    @property
    def is_time(self) -> bool:
        return self.kind in (TIMESTAMP, INSTANT)

    @property
    def is_spark_local_time(self) -> bool:
        """Spark stores a `timestamp_ntz` as microseconds, and notes that in an attribute."""
        notes = (note.strings(2) for note in self.declared.messages(7))
        return self.kind == LONG and [b"timestamp_ntz"] in notes

    def walk(self) -> Iterator[Column]:
        yield self
        for child in self.children:
            yield from child.walk()


class Stripe(NamedTuple):
    start: int
    footer_start: int
    end: int
    rows: int


class OrcFile:
    def __init__(self, stored: RangedFile, size: int) -> None:
        self.stored = stored
        end = size - 1 - self._read(size - 1, size)[0]
        self._postscript = postscript = Message(self._read(end, size - 1))
        if postscript.strings(8000) != [b"ORC"] and self._read(0, 3) != b"ORC":
            raise OSError("it has no postscript")
        self._codec = postscript.number(2)
        if self._codec and self._codec not in _CODECS:
            name = {3: "LZO", 6: "Brotli"}.get(self._codec, self._codec)
            raise OSError(f"it has the codec {name}, and not zlib, Snappy, LZ4 or Zstandard")
        self._chunk_bytes = postscript.number(3) or 2**18
        if self._chunk_bytes > _MAX_CHUNK_BYTES:
            raise OSError("its postscript is damaged")
        self._footer = footer = self._message(end - postscript.number(1), end)
        if footer.strings(10):
            raise OSError("it has encrypted columns")
        self.root = _column(enumerate(footer.messages(4)))
        self.names = [name.decode() for name in self.root.declared.strings(3)]
        if self.root.kind != STRUCT or len(self.names) != len(self.root.children):
            raise OSError("its rows are not structs")
        self._counts = [each.number(1) for each in footer.messages(7)]
        # Writer 0 is Java's library, whose dates before 1582 are Julian unless it says otherwise.
        self.is_julian = footer.number(11) == 1 or not (footer.number(9) or footer.number(11))
        self.stripes: list[Stripe] = []
        for each in footer.messages(3):
            start = each.number(1)
            middle = start + each.number(2) + each.number(3)
            if start < (self.stripes[-1].end if self.stripes else 0) or middle > end:
                raise OSError("its stripes are not where its footer says")
            self.stripes.append(Stripe(start, middle, middle + each.number(4), each.number(5)))
        if sum(stripe.rows for stripe in self.stripes) != footer.number(6):
            raise OSError("the rows of its stripes do not add up")

    def extract(self, stripe: Stripe | None, names: list[str]) -> tuple[bytes, str]:
        """Return a file with these columns of one stripe or none, and the writer's time zone."""
        chosen = [self.root.children[self.names.index(name)] for name in names]
        root = self.root._replace(children=chosen)
        numbers, count = {}, 0
        for column in root.walk():
            numbers[column.number], count = count, count + (3 if column.is_time else 1)
        fields = [(4, each) for column in root.walk() for each in _types(column, numbers, names)]
        parts, zone = [b"ORC"], ""
        if stripe:
            footer = self._message(stripe.footer_start, stripe.end)
            zone = b"".join(footer.strings(3)).decode()
            parts += self._stripe(stripe, footer, root, numbers)
            lengths = (2, 0), (3, sum(map(len, parts[1:-1]))), (4, len(parts[-1]))
            fields.append((3, _encode((1, 3), *lengths, (5, stripe.rows))))
        rows = stripe.rows if stripe else 0
        parts.append(self._stored(_encode(*fields, (6, rows))))
        settings = (2, self._codec), (3, self._chunk_bytes), (6, self._postscript.number(6))
        postscript = _encode((1, len(parts[-1])), *settings, (4, 0), (4, 12), (8000, b"ORC"))
        return b"".join([*parts, postscript, bytes([len(postscript)])]), zone

    def _stripe(
        self, stripe: Stripe, footer: Message, root: Column, numbers: dict[int, int]
    ) -> list[bytes]:
        """Return the streams that the columns need, and then a footer that lists them."""
        columns = {column.number: column for column in root.walk()}
        wanted, at = [], stripe.start
        for each in footer.messages(1):
            start, at = at, at + each.number(3)
            # The kinds of stream above SECONDARY are indexes.
            if each.number(2) in columns and each.number(1) <= _SECONDARY:
                wanted.append((each.number(1), columns[each.number(2)], start, at))
        stored_encodings = footer.strings(2)
        if at != stripe.footer_start or len(stored_encodings) <= max(columns):
            raise OSError(f"the stripe at byte {stripe.start} has a damaged footer")
        if is_unfetched := not self.stored.fetched:
            self.stored.fetched = self.stored.fetch(each[2:] for each in wanted)
        streams = []
        for kind, column, start, end in wanted:
            field = {_DATA: 1, _SECONDARY: 2}.get(kind, 0) if column.is_time else 0
            streams.append((kind, numbers[column.number] + field, self._read(start, end)))
        if is_unfetched:
            self.stored.fetched = []
        encodings = []
        for column in columns.values():
            encoding = stored_encodings[column.number]
            encodings += [_encode((1, 0)), encoding, encoding] if column.is_time else [encoding]
            if column.is_time:
                zeros = self._zeros(column, stripe, Message(encoding).number(1))
                streams.append((_DATA, numbers[column.number] + 2, zeros))
        listed = [(1, _encode((1, kind), (2, n), (3, len(data)))) for kind, n, data in streams]
        new_footer = _encode(*listed, *((2, each) for each in encodings), (3, b"GMT"))
        return [*(data for _, _, data in streams), self._stored(new_footer)]

    def _zeros(self, column: Column, stripe: Stripe, encoding: int) -> bytes:
        """Only a time can have nanoseconds, so they get seconds to go with: at least enough."""
        count = max([stripe.rows, *self._counts[column.number : column.number + 1]])
        length, run = _ZEROS.get(encoding, _ZEROS[2])
        return self._stored(run * (min(count, 2**30) // length + 1))

    def _stored(self, data: bytes) -> bytes:
        """A compressed file may hold chunks that say that they are not compressed."""
        if not self._codec:
            return data
        size = min(self._chunk_bytes, 2**16)
        chunks = (data[at : at + size] for at in range(0, len(data), size))
        return b"".join((2 * len(chunk) + 1).to_bytes(3, "little") + chunk for chunk in chunks)

    def _message(self, start: int, end: int) -> Message:
        if end - start > MAX_BLOCK_BYTES:
            raise OSError(f"a footer claims {end - start:,} bytes")
        data, content, at = self._read(start, end), bytearray(), 0
        while self._codec and at < len(data):
            length, is_plain = divmod(int.from_bytes(data[at : at + 3], "little"), 2)
            chunk = data[at + 3 : (at := at + 3 + length)]
            content += chunk if is_plain else _CODECS[self._codec](chunk)
            if at > len(data) or len(content) > MAX_BLOCK_BYTES:
                raise OSError("a footer is damaged")
        return Message(bytes(content) if self._codec else data)

    def _read(self, start: int, end: int) -> bytes:
        if start < 0:
            raise OSError("it is cut off or damaged")
        self.stored.seek(start)
        return self.stored.read(end - start)


def _column(types: Iterator[tuple[int, Message]]) -> Column:
    """The footer lists each type before its children."""
    if not (found := next(types, None)):
        raise OSError("its footer lacks a type")
    number, declared = found
    count = declared.count(2)
    return Column(number, declared.number(1), declared, [_column(types) for _ in range(count)])


def _types(column: Column, numbers: dict[int, int], top_names: list[str]) -> list[bytes]:
    if column.is_time:
        first = numbers[column.number] + 1
        struct = _encode((1, STRUCT), (2, first), (2, first + 1), (3, b"seconds"), (3, b"nanos"))
        return [struct, _encode((1, LONG)), _encode((1, INSTANT))]
    names = column.declared.strings(3) if column.number else [*map(str.encode, top_names)]
    children = ((2, numbers[child.number]) for child in column.children)
    # These are a string's greatest length, and a decimal's precision and scale.
    sizes = ((field, column.declared.number(field)) for field in (4, 5, 6))
    return [_encode((1, column.kind), *children, *((3, name) for name in names), *sizes)]
