"""What the readers of text, CSV and JSON Lines share: cutting, framing and decoding."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kubereduce.arrays import Mask
from kubereduce.formats.blocks import BadRecord, Block
from kubereduce.formats.content import content, fetch, is_seekable
from kubereduce.formats.encoding import decode, needs_transcoding, working_encoding
from kubereduce.formats.framing import Frame, Framing, Lines, cut_frames, line_framing
from kubereduce.formats.pieces import Piece
from kubereduce.formats.readers.reader import Reader, Thinning
from kubereduce.storage.ahead import map_ahead

# A line's number costs a read of all that is before it.
_MAX_NUMBERED_BYTES = 2**28


class FramedReader(Reader):
    @cached_property
    def framing(self) -> Framing:
        return line_framing(self.source)

    @property
    def first_record(self) -> int:
        return 0

    @abstractmethod
    def parse(self, frame: Frame) -> Block: ...

    def fetch(self) -> Iterator[bytes]:
        return fetch(self.piece, self.source)

    def blocks(self, stored: Iterator[bytes], thin: Thinning | None = None) -> Iterator[Block]:
        for frame in self.frames(content(self.piece, self.source, stored)):
            yield self.parse(frame.filter(thin(len(frame))) if thin else frame)

    def frames(self, chunks: Iterator[bytes]) -> Iterator[Frame]:
        return cut_frames(chunks, self.piece.start, self.framing, self.piece.path)

    def frames_from(self, start: int) -> Iterator[Frame]:
        """The records from this one to the file's end."""
        chunks = content(self.piece.between(start, None), self.source)
        return cut_frames(chunks, start, self.framing, self.piece.path)

    def cut(self, cuts: range) -> list[Piece]:
        if not is_seekable(self.piece.path, self.source):
            return [self.piece]
        return self.pieces_at(list(self._record_starts(cuts)))

    def pieces_at(self, starts: list[int]) -> list[Piece]:
        ends: list[int | None] = [*starts, None]
        return [self.piece.between(start or 0, end) for start, end in pairwise([0, *ends])]

    def starts_of_every(self, count: int) -> Iterator[int]:
        """Where to cut so that each piece has this many records."""
        seen = 0
        for frame in self.frames_from(self.first_record):
            yield from frame.offsets[-seen % count if seen else count :: count].tolist()
            seen += len(frame)

    def _record_starts(self, cuts: range) -> Iterator[int]:
        """For each cut a record's start soon after it, or else the file's end."""
        # Where the windows around the cuts would overlap, one scan of the file costs less.
        reaches = [reach for reach in self.framing.reaches if 2 * reach <= cuts.step]
        last, scan, scanned = self.first_record, None, np.array([-1])
        guesses = map_ahead(partial(self._start_near, reaches=reaches), cuts, depth=4)
        for cut, guess in zip(cuts, guesses if reaches else [None] * len(cuts), strict=True):
            if cut > last and guess is not None:
                last, scan = guess, None
            elif cut > last:
                scan = scan or (frame.offsets for frame in self.frames_from(last))
                while scanned[-1] < cut:
                    scanned = next(scan, np.array([self.piece.size]))
                last = int(scanned[np.searchsorted(scanned, cut)])
            yield last

    def _start_near(self, cut: int, reaches: list[int]) -> int | None:
        for reach in reaches:
            start = max(self.first_record, cut - reach)
            ends = self.framing.ends_in_window(
                self.window(start, cut + reach), is_widest=reach == self.framing.reaches[-1]
            )
            if len(later := ends[ends >= cut - start]):
                return start + int(later[0])
        return None

    def frame_within(self, start: int, end: int) -> tuple[Frame | None, int]:
        """For a sample: what seem to be whole records between two bytes, and their length."""
        window = self.window(start, end)
        ends = self.framing.ends_in_window(window, is_widest=True)
        if len(ends) < 2:
            return None, 0
        records = self.framing.records(bytearray(window), ends)
        return Frame(ends[:-1] + start, records), int(ends[-1] - ends[0])

    def window(self, start: int, end: int) -> bytes:
        return b"".join(fetch(self.piece.between(start, end), self.source))

    def decoded(self, frame: Frame) -> Frame:
        """The frame with its records as strings, less those that had to be set aside."""
        texts, errors = decode(frame.records, self.source.encoding)
        problems = {row: self._not_text(frame, row, error) for row, error in errors.items()}
        return Frame(frame.offsets, texts).filter(self.reject(frame, problems))

    def _not_text(self, frame: Frame, row: int, error: UnicodeDecodeError) -> str:
        byte = f"byte 0x{error.object[error.start]:02x} at offset "
        byte += str(frame.offsets[row] + error.start)
        what = "some of it" if needs_transcoding(self.source.encoding) else byte
        return f"{what} is not {self.source.encoding}. Set input.encoding to the file's encoding."

    def reject(self, frame: Frame, problems: Mapping[int, str]) -> Mask:
        """Set these rows aside, and tell which are left."""
        keep = np.ones(len(frame), np.bool_)
        encoding = working_encoding(self.source.encoding)
        for row, problem in sorted(problems.items()):
            keep[row] = False
            offset, text = int(frame.offsets[row]), frame.records[row].as_py()
            if frame.records.type == pa.binary():
                text = text.decode(encoding, "backslashreplace")
            # A job that allows no bad records ends here, so this happens once.
            if not self.source.max_bad_records and offset < _MAX_NUMBERED_BYTES:
                problem = f"line {self.line_number(offset)}: {problem}"
            self.set_aside(BadRecord(self.piece.path, offset, "byte", problem, text.rstrip("\r\n")))
        return keep

    def line_number(self, offset: int) -> int:
        before = content(self.piece.between(0, offset), self.source)
        return 1 + sum(map(len, cut_frames(before, 0, Lines(), self.piece.path)))
