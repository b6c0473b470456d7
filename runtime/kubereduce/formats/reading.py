"""A split as blocks of records."""

from collections.abc import Iterator
from importlib import import_module
from itertools import tee

from kubereduce.formats.blocks import BadRecord, Block, SetAside
from kubereduce.formats.content import format_of
from kubereduce.formats.pieces import Piece, Split
from kubereduce.formats.readers.reader import Reader
from kubereduce.spec.data import Input
from kubereduce.storage import is_remote
from kubereduce.storage.ahead import open_ahead

__all__ = ["BadRecord", "Block", "read_split", "reader_for"]

_READERS = {
    "raw": ("text", "RawReader"),
    "text": ("text", "TextReader"),
    "keyvalue": ("text", "KeyValueReader"),
    "csv": ("csv", "CsvReader"),
    "jsonl": ("jsonl", "JsonReader"),
    "parquet": ("parquet", "ParquetReader"),
    "files": ("files", "FileReader"),
}


def read_split(
    split: Split, source: Input, set_aside: SetAside, raw: bool = False
) -> Iterator[Block]:
    """No block is empty. With `raw`, records are undecoded lines whatever the file's suffix."""
    readers, ahead = tee(reader_for(piece, source, set_aside, raw) for piece in split)
    streams: Iterator[Iterator[bytes]] = (reader.fetch() for reader in ahead)
    if len(split) > 1 and any(is_remote(piece.path) for piece in split):
        streams = open_ahead(streams)
    for reader, stored in zip(readers, streams, strict=True):
        yield from filter(len, reader.blocks(stored))


def reader_for(
    piece: Piece, source: Input, set_aside: SetAside = lambda record: None, raw: bool = False
) -> Reader:
    module, name = _READERS["raw" if raw else format_of(piece.path, source)]
    reader = getattr(import_module(f"kubereduce.formats.readers.{module}"), name)
    return reader(piece, source, set_aside)
