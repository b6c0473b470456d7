"""The sampler looks at a little of the input: its keys for a total order, or its schema."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from kubereduce.columns.buffers import Indexes
from kubereduce.formats.casting import arrow_type
from kubereduce.formats.input.file_split import FileSplit, InputSplit
from kubereduce.formats.input.format import GOLDEN_RATIO, Block, InputFormat, SampleMask
from kubereduce.formats.input.registry import format_by_suffix, input_format, open_file
from kubereduce.formats.type_inference import NoCommonTypeError, promote_types
from kubereduce.spec import Input
from kubereduce.storage import is_remote
from kubereduce.storage.prefetch import prefetch_map

_PROBE_BYTES = 2**12
# Some files can only be read through. Past both of these bounds, some stand for the rest.
_SCANNED_BYTES = 2**29
_POINTS_A_SCANNED_FILE = 16
_FILES_FOR_A_SCHEMA = 16

# This is a block, and how many records of the input each of its own stands for.
WeightedBlock = tuple[Block, float]


def sample_blocks(
    splits: list[InputSplit], settings: Input, points: int = 256
) -> Iterator[WeightedBlock]:
    """Yield blocks from about so many points of the input. Bad records are left out."""
    settings = settings.model_copy(update={"max_bad_records": 1})
    files = [input_format(file, settings) for split in splits for file in split if file.length]
    step = max(_PROBE_BYTES, sum(file.split.length for file in files) / points)
    probed: list[InputFormat] = []
    scanned: list[InputFormat] = []
    for file in files:
        if not file.stores_a_sample:
            is_large = file.split.length > 2**16 and step > _PROBE_BYTES
            if is_large and not format_by_suffix(file.split.path):
                file = input_format(open_file(file.split, settings).split, settings)
            (probed if is_large and file.is_seekable else scanned).append(file)
    stored = (file for file in files if file.stores_a_sample)
    for blocks in prefetch_map(lambda file: list(file.sample(SampleMask(1))), stored, depth=4):
        yield from blocks

    # The splits of one file share an object, which reads the file's header once.
    shared = {file.split.path: file for file in probed}
    spots = [
        (shared[file.split.path], file.split, file.split.start + int(at), stands_for)
        for file, offsets, stands_for in _spread(probed, step)
        for at in offsets
    ]
    in_turn = prefetch_map if any(map(is_remote, shared)) else map
    yield from filter(None, in_turn(lambda spot: _probe(*spot), spots))

    for file, offsets, stands_for in _spread(scanned, _scan_step(scanned, step, points)):
        weight = len(offsets) * stands_for / file.split.length
        mask = SampleMask(min(1, weight * _PROBE_BYTES / step))
        for block, factor in open_file(file.split, settings).sample(mask):
            if len(block):
                yield block, weight * factor


def sample_schema(splits: list[InputSplit], settings: Input) -> pa.Schema | None:
    """Return the columns that the job reads, as far as a few files and its settings declare.

    If the files differ, the metadata `lacking` lists the columns that each kind of file lacks.
    """
    files = [*{file.path: file for split in splits for file in split}.values()]
    chosen = files[:: len(files) // _FILES_FOR_A_SCHEMA + 1] + files[-1:]
    found: dict[str, pa.Field] = {}
    schemas = [*filter(None, prefetch_map(lambda file: open_file(file, settings).schema(), chosen))]
    for schema in schemas:
        for field in schema:
            with suppress(NoCommonTypeError):
                known = pa.struct([found.get(field.name, field)])
                found[field.name] = promote_types(known, pa.struct([field]), False).field(0)
    selected = [
        pa.field(c.name, arrow_type(c.type)) if c.type else found.get(c.name, (c.name, pa.null()))
        for c in settings.columns
    ]
    if not (merged := pa.schema(selected or found.values())):
        return None
    shared = found.keys() & merged.names
    kinds = {tuple((f.name, f.type) for f in each if f.name in shared) for each in schemas}
    lacking = sorted(sorted(shared - dict(kind).keys()) for kind in kinds)
    return merged.with_metadata({"lacking": json.dumps(lacking)}) if len(kinds) > 1 else merged


def _probe(file: InputFormat, split: FileSplit, at: int, stands_for: float) -> WeightedBlock | None:
    found = file.sample_at(at, split.start + split.length)
    return (found[0], stands_for / found[1]) if found and len(found[0]) else None


def _spread(files: list[InputFormat], step: float) -> Iterator[tuple[InputFormat, Indexes, float]]:
    """Return evenly spaced points in the files, and the bytes that each stands for."""
    if step <= _PROBE_BYTES:
        yield from ((file, np.array([0]), file.split.length) for file in files)
    elif files:
        ends = np.cumsum([file.split.length for file in files])
        count = max(1, round(ends[-1] / step))
        step = ends[-1] / count
        # Each point has its own place in its range, or files of one size would all be hit alike.
        numbers = np.arange(count)
        points = ((numbers + (numbers * GOLDEN_RATIO + 0.5) % 1) * step).astype(np.int64)
        owners = np.searchsorted(ends, points, side="right")
        for at in np.unique(owners):
            yield files[at], points[owners == at] - (ends[at] - files[at].split.length), float(step)


def _scan_step(files: list[InputFormat], step: float, points: int) -> float:
    total = sum(file.split.length for file in files)
    largest = max((file.split.length for file in files), default=0)
    if total <= _SCANNED_BYTES:
        return step
    return max(step, total / max(points / _POINTS_A_SCANNED_FILE, _SCANNED_BYTES / largest))
