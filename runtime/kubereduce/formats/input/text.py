"""Lines are keyed by their offsets, or split into a key and a value at the first tab."""

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.formats.input.format import Block, PairBlock
from kubereduce.formats.input.framing import RawRecords
from kubereduce.formats.input.line_reader import LineInputFormat


class RawInputFormat(LineInputFormat):
    """A streaming command gets its lines as bytes, which nothing decodes."""

    name = "raw"
    is_internal = True
    decodes = False

    def parse(self, raw: RawRecords) -> Block:
        columns = pa.record_batch([pa.array(raw.offsets), raw.records], ["offset", "line"])
        return PairBlock(self.split.path, raw.offsets, columns)


class TextInputFormat(RawInputFormat):
    name = "text"
    suffixes = ("txt", "text", "log")
    is_internal = False
    decodes = True

    def parse(self, raw: RawRecords) -> Block:
        return super().parse(self.decoded(raw))


class KeyValueInputFormat(LineInputFormat):
    name = "keyvalue"

    def parse(self, raw: RawRecords) -> Block:
        raw = self.decoded(raw)
        halves = pc.split_pattern(raw.records, "\t", max_splits=1)
        keys = pc.list_element(halves, 0)
        values = pc.list_slice(halves, 1, 2, return_fixed_size_list=True).flatten().fill_null("")
        columns = pa.record_batch([keys, values], ["key", "value"])
        return PairBlock(self.split.path, raw.offsets, columns)
