"""Each whole file is one record, as it is stored, keyed by its path."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kubereduce import limits
from kubereduce.columns.buffers import binary_array
from kubereduce.errors import JobError
from kubereduce.formats.input.format import Block, InputFormat, PairBlock, SampleMask


class WholeFileInputFormat(InputFormat):
    name = "files"
    reads_any_file = True

    def has_records(self) -> bool:
        return True

    def sample(self, mask: SampleMask) -> Iterator[tuple[Block, float]]:
        return ((block, 1) for block in self.read())

    def read(self) -> Iterator[Block]:
        if self.split.size > limits.MAX_RECORD_BYTES:
            raise JobError(
                f"{self.split.path} is over {limits.MAX_RECORD_BYTES // 2**20} MiB, the limit for "
                "one record. Choose another input.format, or leave it out with input.exclude."
            )
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
        record = [pa.array([self.split.path]), binary_array(data, np.array([0, len(data)]))]
        yield PairBlock(self.split.path, np.array([0]), pa.record_batch(record, ["path", "bytes"]))
