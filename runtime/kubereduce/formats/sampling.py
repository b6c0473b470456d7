"""A small, even sample of the input, from which the plan can balance a total order."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kubereduce.arrays import Indexes, Mask
from kubereduce.formats.blocks import Block
from kubereduce.formats.content import format_of, is_seekable
from kubereduce.formats.pieces import Piece, Split
from kubereduce.formats.readers.framed import FramedReader
from kubereduce.formats.readers.reader import Reader
from kubereduce.formats.reading import reader_for
from kubereduce.spec.data import Input
from kubereduce.storage import is_remote
from kubereduce.storage.ahead import map_ahead

_WINDOW_BYTES = 2**12
# Compressed and Parquet pieces can only be read through. Past both bounds, some stand for the rest.
_SCANNED_BYTES = 2**29
_POINTS_A_SCANNED_PIECE = 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Sample = tuple[Block, float]


def sample_blocks(
    splits: list[Split], source: Input, raw: bool = False, points: int = 256
) -> Iterator[Sample]:
    """Blocks from about so many points of the input, with how many records each record stands for.

    Bad records are left out.
    """
    source = source.model_copy(update={"max_bad_records": 1})
    windowed: list[Piece] = []
    scanned: list[Piece] = []
    pieces = [piece for split in splits for piece in split if piece.length]
    total = sum(piece.length for piece in pieces)
    step = max(_WINDOW_BYTES, total / points)
    for piece in pieces:
        has_lines = format_of(piece.path, source) not in ("parquet", "files")
        can_skip = has_lines and is_seekable(piece.path, source) and piece.length > 2**16
        (windowed if can_skip and step > _WINDOW_BYTES else scanned).append(piece)

    open_reader = partial(reader_for, source=source, raw=raw)
    readers = {piece.path: open_reader(piece) for piece in windowed}
    spots = [
        (readers[piece.path], piece, piece.start + int(at), stands_for)
        for piece, offsets, stands_for in _spread(windowed, step)
        for at in offsets
    ]
    in_turn = map_ahead if any(is_remote(path) for path in readers) else map
    for samples in in_turn(lambda spot: _window(*spot), spots):
        yield from samples
    for piece, offsets, stands_for in _spread(scanned, _scan_step(scanned, step, points)):
        weight = len(offsets) * stands_for / piece.length
        yield from _scan(open_reader(piece), weight, min(1, weight * _WINDOW_BYTES / step))


def _spread(pieces: list[Piece], step: float) -> Iterator[tuple[Piece, Indexes, float]]:
    """Evenly spaced points in the pieces laid end to end, and the bytes that each stands for."""
    if step <= _WINDOW_BYTES:
        yield from ((piece, np.array([0]), piece.length) for piece in pieces)
    elif pieces:
        ends = np.cumsum([piece.length for piece in pieces])
        count = max(1, round(ends[-1] / step))
        step = ends[-1] / count
        # Each point has its own place in its stretch, or files of one size would all be hit alike.
        numbers = np.arange(count)
        points = ((numbers + (numbers * _GOLDEN_RATIO + 0.5) % 1) * step).astype(np.int64)
        owners = np.searchsorted(ends, points, side="right")
        for at in np.unique(owners):
            yield pieces[at], points[owners == at] - (ends[at] - pieces[at].length), float(step)


def _scan_step(pieces: list[Piece], step: float, points: int) -> float:
    total = sum(piece.length for piece in pieces)
    largest = max((piece.length for piece in pieces), default=0)
    if total <= _SCANNED_BYTES:
        return step
    return max(step, total / max(points / _POINTS_A_SCANNED_PIECE, _SCANNED_BYTES / largest))


def _window(reader: Reader, piece: Piece, at: int, stands_for: float) -> list[Sample]:
    assert isinstance(reader, FramedReader)
    # Records too long for one window get a larger one.
    for size in (_WINDOW_BYTES, 2**16, 2**20, 2**24):
        start = max(reader.first_record, at)
        frame, length = reader.frame_within(start, min(start + size, piece.start + piece.length))
        if frame is not None:
            block = reader.parse(frame)
            return [(block, stands_for / length)] if len(block) else []
    return []


def _scan(reader: Reader, weight: float, share: float) -> Iterator[Sample]:
    if format_of(reader.piece.path, reader.source) == "files":
        share = 1
    seen = 0

    def thin(count: int) -> Mask:
        nonlocal seen
        seen += count
        return np.arange(seen - count, seen) * _GOLDEN_RATIO % 1 < share

    for block in filter(len, reader.blocks(reader.fetch(), thin)):
        yield block, weight / share
