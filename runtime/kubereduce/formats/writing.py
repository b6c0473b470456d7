"""A task's pairs as files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kubereduce.columns import Pairs
from kubereduce.formats.compression import SUFFIXES, create_compressed
from kubereduce.formats.writers.text import lines_of_pairs, terminated
from kubereduce.spec.data import Output
from kubereduce.storage import Sink, join, store_for


class WrittenFile(NamedTuple):
    name: str
    size: int
    schema: str | None = None


class Writer:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.files: list[WrittenFile] = []

    def write(self, pairs: Pairs) -> None:
        self._sink.write(terminated(lines_of_pairs(pairs)))


@contextmanager
def open_writer(output: Output, folder: str, part: str) -> Iterator[Writer]:
    name = part + SUFFIXES[output.compression]
    with create_compressed(join(folder, name), output.compression) as sink:
        writer = Writer(sink)
        yield writer
    entry = store_for(folder).stat(join(folder, name))
    assert entry
    writer.files.append(WrittenFile(name, entry.size))
