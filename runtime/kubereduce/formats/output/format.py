"""An output format turns a task's pairs into files, and makes all tasks' files one output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from kubereduce.columns import Pairs
from kubereduce.errors import JobError
from kubereduce.formats.compression import SUFFIXES, read_decompressed
from kubereduce.formats.output.part_files import InputSchema, Part, WrittenFile
from kubereduce.spec import Output
from kubereduce.storage import Entry

# This gives a part's partition columns and their values.
Partition = list[tuple[str, str | None]]


@dataclass
class OutputFormat(ABC):
    """A format must define only `name`, `suffix` and `write`."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    # Whether the format declares types, so that the plan should look at those of the input.
    keeps_types: ClassVar[bool] = False

    output: Output
    input_schema: InputSchema | None = None

    @abstractmethod
    def write(self, batches: Iterable[Pairs], folder: str, part: str) -> list[WrittenFile]:
        """Write the pairs as the named part, with each file at its `staged_path` in `folder`.

        The bytes must depend on the pairs alone, and not on their batches or the time.
        """

    def check(self) -> None:  # noqa: B027
        """Refuse settings that the format cannot follow."""

    def file_name(self, part: str) -> str:
        return part + self.suffix + SUFFIXES[self.output.compression]

    def rename(self, name: str, change: Callable[[str], str]) -> str:
        """Return a part's name in its output, with this change to the name of its file."""
        folder, slash, file = name.rpartition("/")
        return folder + slash + change(file)

    def unify_schemas(self, schemas: dict[Part, str], scratch: str) -> tuple[dict[Part, Part], str]:
        """Rewrite the parts that differ from the others, under `scratch`, or fail.

        Return their replacements, and the common schema. This is called only if `write` gave
        schemas that differ. The originals must stay, since a commit may be run again.
        """
        raise JobError(f"the parts disagree on their columns: {sorted({*schemas.values()})!r:.400}")

    def fit_to_table(
        self, parts: list[Part], schema: str | None, table: Table, scratch: str
    ) -> list[Part]:
        """Return the parts as they must be to join a table that has other partitions, or fail."""
        return parts

    def concatenate(self, parts: list[tuple[str, Partition]]) -> Iterator[bytes]:
        """Yield the parts at these paths as one file, with their partition columns first."""
        for path, partition in parts:
            chunks = read_decompressed(path)
            blocks = (self.add_partition(partition, lines) for lines in whole_lines(chunks))
            yield from blocks if partition else chunks

    def add_partition(self, partition: Partition, lines: bytes) -> bytes:
        """Return the lines with the partition's columns in front."""
        return lines


class Table(NamedTuple):
    """This is what is known of a table that a job adds to."""

    # This is any one of the parts that stay.
    part: Entry
    schema: str | None


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the same bytes in blocks that each end with a line."""
    held: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join([*held, chunk[:end]])
            held = []
        held.append(chunk[end:])
    if rest := b"".join(held):
        yield rest
