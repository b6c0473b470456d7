"""A job ends in a `Result` or a `JobFailedError`, on this machine as on a cluster."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kubereduce.counters import Counters
from kubereduce.errors import KubereduceError
from kubereduce.spec import MAIN_OUTPUT, Column, JobSpec
from kubereduce.storage import join, store_for
from kubereduce.storage.store import CHUNK_BYTES

if TYPE_CHECKING:
    import pyarrow as pa

    from kubereduce.success import Success

# The output's paths can be read inside the block that this opens.
Access = Callable[[], AbstractContextManager[object]]


class JobFailedError(KubereduceError):
    """The job failed. The error's message is the one in the job's status."""


@dataclass(frozen=True)
class Result:
    output: str
    #: These are the paths of the part files, in order.
    files: list[str]
    counters: Counters
    #: With `spec.outputs`, this has the result of each. `files` are then those of `main`.
    outputs: dict[str, Result] = field(default_factory=dict)
    _columns: Sequence[Column] = field(default=(), repr=False, compare=False)
    _access: Access | None = field(default=None, repr=False, compare=False)
    _versions: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, spec: JobSpec, success: Success, access: Access | None = None) -> Result:
        by_name, by_folder = {}, success.by_folder()
        versions = _versions_in(spec.output.path)
        for name, output in spec.all_outputs.items():
            own = by_folder[spec.folder_of(name)]
            files = [join(output.path, file) for file in own.files]
            by_name[name] = cls(
                output.path, files, own.counters, {}, output.columns, access, versions
            )
        main = by_name[MAIN_OUTPUT]
        return replace(main, output=spec.output.path, outputs=by_name) if spec.outputs else main

    def lines(self) -> Iterator[str]:
        """Return the parts' lines, with a CSV header once, and Parquet as JSON Lines."""
        from kubereduce.formats.input.framing import Lines, frame_records

        for frame in frame_records(self._chunks(), 0, Lines(), self._folder):
            yield from map(bytes.decode, frame.records.to_pylist())

    def to_arrow(self) -> pa.Table:
        """Read the whole output into memory, with any partition columns first."""
        from kubereduce.formats.output.table import read_table

        with self._reading():
            return read_table(self.files, self._folder, self._columns)

    @property
    def _folder(self) -> str:
        return self.outputs.get(MAIN_OUTPUT, self).output

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A later job's parts may have the same names, and must not pass for this one's."""
        with (self._access or nullcontext)():
            now = _versions_in(self._folder)
            for file in self.files:
                if now.get(file) != self._versions.get(file):
                    raise KubereduceError(
                        f"{file} has been replaced or removed since this job wrote it. "
                        "Use the result of the later job, or run this one again."
                    )
            yield

    def _chunks(self) -> Iterator[bytes]:
        from kubereduce.formats.output.registry import concatenate

        if not self._access:
            with self._reading():
                yield from concatenate(self.files, self._folder)
            return
        # Access changes what paths mean in the whole process, so it must end before we yield.
        with tempfile.TemporaryFile() as spool:
            with self._reading():
                spool.writelines(concatenate(self.files, self._folder))
            spool.seek(0)
            yield from iter(lambda: spool.read(CHUNK_BYTES), b"")


def _versions_in(folder: str) -> dict[str, str]:
    return {entry.path: entry.version for entry in store_for(folder).walk(folder)}
