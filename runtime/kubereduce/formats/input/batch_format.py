"""Formats whose files declare their columns share this reader, which selects and types them."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from kubereduce.columns.arrow_values import rows_with_broken_text, without_views
from kubereduce.columns.buffers import Indexes
from kubereduce.columns.convert import as_field
from kubereduce.errors import JobError
from kubereduce.formats.input.format import (
    BadRecord,
    Block,
    InputFormat,
    RowBlock,
    SampleMask,
    Unit,
)
from kubereduce.formats.input.projection import check_present, select


@dataclass(frozen=True)
class NumberedRowBlock(RowBlock):
    unit: ClassVar[Unit] = "row"

    def beyond_python(self) -> dict[int, tuple[str, str]]:
        found = super().beyond_python()
        for name, column in zip(self.columns.column_names, self.columns, strict=True):
            for row in rows_with_broken_text(column):
                problem = f"{name!r} is not UTF-8 text. Give it the type bytes in input.columns."
                found[row] = problem, self.text_of(row)
        return found


class BatchInputFormat(InputFormat):
    """A subclass decodes Arrow batches. Each row is keyed by its number in the file."""

    # This names the format in messages.
    title: ClassVar[str]
    # The format's library raises these for a damaged file.
    damage: ClassVar[tuple[type[Exception], ...]] = (pa.ArrowException, OSError)

    @abstractmethod
    def batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        """Yield the split's rows with their numbers, in batches of about a megabyte."""

    def wanted_columns(self, names: list[str]) -> list[str] | None:
        """Return those of the file's columns that the job selects, or None for all."""
        check_present(names, self.split.path, self.settings)
        selected = [column.name for column in self.settings.columns if column.name in names]
        return selected or self.used_columns(names)

    def sample(self, mask: SampleMask) -> Iterator[tuple[Block, float]]:
        return ((block, 1 / mask.share) for block in self.read(mask))

    def read(self, mask: SampleMask | None = None) -> Iterator[Block]:
        for numbers, batch in self._explained_batches():
            if "_view" in str(batch.schema.types):
                batch = pa.record_batch([*map(without_views, batch.columns)], batch.column_names)
            if mask:
                keep = mask(len(batch))
                numbers, batch = numbers[keep], batch.filter(keep)
            yield self._select(numbers, batch)

    def _explained_batches(self) -> Iterator[tuple[Indexes, pa.RecordBatch]]:
        with self.naming_damage():
            yield from self.batches()

    def _select(self, numbers: Indexes, batch: pa.RecordBatch) -> Block:
        found = dict(zip(batch.column_names, batch.columns, strict=True))
        if len(found) < batch.num_columns:
            self._refuse_repeated(batch.column_names)
        found |= {
            c.name: as_field(found[c.name])
            for c in self.settings.columns
            if c.type and c.name in found
        }
        columns, problems = select(found, len(batch), self.split.path, self.settings)
        for row, problem in sorted(problems.items()):
            text = RowBlock(self.split.path, numbers, batch).text_of(row)
            self.set_aside(BadRecord(self.split.path, int(numbers[row]), "row", problem, text))
        if problems:
            kept = np.delete(np.arange(len(batch)), list(problems))
            numbers, columns = numbers[kept], columns.take(kept)
        return NumberedRowBlock(self.split.path, numbers, columns)

    def _refuse_repeated(self, names: list[str]) -> None:
        for name in [column.name for column in self.settings.columns] or names:
            if names.count(name) > 1:
                raise JobError(
                    f"{self.split.path} has two columns named {name!r}. "
                    "Rename one, or select only others with input.columns."
                )

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        path = self.split.path
        if self.split.codec != "none":
            raise JobError(
                f"{path} cannot be read as {self.title} inside {self.split.codec}. "
                "The format compresses its own data, so unpack the file first."
            )
        try:
            yield
        except MemoryError:
            raise
        except self.damage as error:
            raise JobError(
                f"{path} cannot be read as {self.title} ({error}). "
                "Replace it, or leave it out with input.exclude."
            ) from None
