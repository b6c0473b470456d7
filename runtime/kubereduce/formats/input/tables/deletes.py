"""Deletion vectors and position delete files both list the deleted rows of a data file."""

import zlib
from base64 import b64decode
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from kubereduce.columns.buffers import Indexes
from kubereduce.errors import JobError
from kubereduce.formats.input.file_split import Deletes
from kubereduce.storage import Entry, store_for
from kubereduce.storage.ranged_file import RangedFile

_VECTOR_MAGIC = bytes.fromhex("d1d33964")


def deleted_rows(sources: list[Deletes], path: str) -> Indexes:
    """Return the numbers of the data file's deleted rows, in order."""
    found = [np.empty(0, np.int64)]
    for source in sources:
        try:
            found += _positions(source) if source.data_file else [_vector(source)]
        except (pa.ArrowException, OSError, ValueError, IndexError, KeyError) as error:
            if isinstance(error, MemoryError):
                raise
            where = source.file.path if source.file else "its table's log"
            raise JobError(
                f"the deleted rows of {path} cannot be read from {where} ({error}). Restore it."
            ) from None
    return np.sort(np.concatenate(found))


# The data files of a split often share their delete files.
@lru_cache(maxsize=2)
def position_deletes(file: Entry) -> pa.Table:
    import pyarrow.parquet as pq

    source = RangedFile(file)
    source.fetched = source.fetch([(0, file.size)])
    reader = pq.ParquetFile(source, read_dictionary=["file_path"], pre_buffer=False)
    return reader.read(["file_path", "pos"], use_threads=False)


def _positions(source: Deletes) -> Iterator[Indexes]:
    for batch in position_deletes(source.file).to_batches():
        paths = batch["file_path"]
        at = paths.dictionary.index(source.data_file).as_py()
        yield batch["pos"].to_numpy()[paths.indices.to_numpy() == at]


def _vector(source: Deletes) -> Indexes:
    """Both formats store a length, a magic number with a Roaring bitmap, and a checksum."""
    from pyroaring import BitMap64

    data = b64decode(source.inline)
    if file := source.file:
        framed = store_for(file.path).read(file.path, source.start, source.end, file.version)
        data = framed[4:-4]
        if framed[-4:] != zlib.crc32(data).to_bytes(4):
            raise ValueError("the deletion vector's checksum is wrong")
    if not data.startswith(_VECTOR_MAGIC):
        raise ValueError("the deletion vector is not a portable Roaring bitmap")
    return np.array(BitMap64.deserialize(data[4:]).to_array(), np.int64)
