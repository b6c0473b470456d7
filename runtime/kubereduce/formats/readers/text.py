"""Lines: keyed by their offsets, or cut into a key and a value at the first tab."""

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.formats.blocks import Block, PairBlock
from kubereduce.formats.framing import Frame
from kubereduce.formats.readers.framed import FramedReader


class RawReader(FramedReader):
    def parse(self, frame: Frame) -> Block:
        columns = pa.record_batch([pa.array(frame.offsets), frame.records], ["offset", "line"])
        return PairBlock(self.piece.path, frame.offsets, columns)


class TextReader(RawReader):
    def parse(self, frame: Frame) -> Block:
        return super().parse(self.decoded(frame))


class KeyValueReader(FramedReader):
    def parse(self, frame: Frame) -> Block:
        frame = self.decoded(frame)
        halves = pc.split_pattern(frame.records, "\t", max_splits=1)
        keys = pc.list_element(halves, 0)
        values = pc.list_slice(halves, 1, 2, return_fixed_size_list=True).flatten().fill_null("")
        columns = pa.record_batch([keys, values], ["key", "value"])
        return PairBlock(self.piece.path, frame.offsets, columns)
