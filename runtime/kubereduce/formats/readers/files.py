"""Whole files, as they are stored: one record each, keyed by its path."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kubereduce import limits
from kubereduce.arrays import binary_array
from kubereduce.errors import JobError
from kubereduce.formats.blocks import Block, PairBlock
from kubereduce.formats.readers.reader import Reader, Thinning
from kubereduce.storage import store_for


class FileReader(Reader):
    def fetch(self) -> Iterator[bytes]:
        path, version, size = self.piece[:3]
        if size > limits.MAX_RECORD_BYTES:
            raise JobError(
                f"{path} is over {limits.MAX_RECORD_BYTES // 2**20} MiB, the limit for one record. "
                "Choose another input.format, or leave it out with input.exclude."
            )
        if size:
            yield from store_for(path).stream(path, 0, size, version)

    def blocks(self, stored: Iterator[bytes], thin: Thinning | None = None) -> Iterator[Block]:
        data = bytearray()
        for chunk in stored:
            data += chunk
        record = [pa.array([self.piece.path]), binary_array(data, np.array([0, len(data)]))]
        yield PairBlock(self.piece.path, np.array([0]), pa.record_batch(record, ["path", "bytes"]))
