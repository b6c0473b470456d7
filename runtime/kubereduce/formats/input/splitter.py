"""The splitter divides the input into splits, one for each mapper."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.formats.compression import codec_of
from kubereduce.formats.input.file_split import FileSplit, InputSplit
from kubereduce.formats.input.registry import (
    INPUT_FORMATS,
    CustomInput,
    format_by_suffix,
    input_format,
    open_file,
)
from kubereduce.prefixes import shared_length
from kubereduce.spec import Input
from kubereduce.storage.prefetch import prefetch_map

# Opening a file costs time however small it is.
_MAX_FILES_A_SPLIT = 10_000
# A compressed byte is roughly this many times as much work as a plain one.
_COMPRESSED_WEIGHT = 4
_FILES_TO_LOOK_AT = 16


def get_splits(files: Iterable[FileSplit], settings: Input) -> list[InputSplit]:
    """Return at least one split. Together they hold each record once, in the order of `files`."""
    used = [file for file in files if input_format(file, settings).has_records()]
    if not isinstance(settings, CustomInput):
        _refuse_strays(used, settings)
    splits = _by_count(used, settings) if settings.lines_per_split else _by_size(used, settings)
    return splits or [[]]


def _by_size(files: list[FileSplit], settings: Input) -> list[InputSplit]:
    size = settings.split_bytes
    # As in Hadoop, a file is split as long as the rest is over 1.1 splits long.
    large = {f.path: (f, found) for f in files if (found := range(size, f.size - size // 10, size))}
    if sum(len(found) + 1 for _, found in large.values()) > limits.MAX_MAPS:
        named = ((input_format(file, settings), found) for file, found in large.values())
        _check_count(sum(len(at) + 1 for file, at in named if file.is_seekable), "input.splitSize")
    divided = prefetch_map(
        lambda each: open_file(each[0], settings).get_splits(each[1]), large.values(), depth=4
    )
    splits: list[InputSplit] = []
    for is_small, run in groupby(files, lambda file: file.path not in large):
        if is_small:
            splits += _packed([*run], settings)
        else:
            splits += ([part] for _ in run for part in next(divided))
        _check_count(len(splits), "input.splitSize")
    return splits


def _packed(files: list[FileSplit], settings: Input) -> Iterator[InputSplit]:
    """Join neighbouring files into splits, so that a change to one file moves few of the others.

    Filling each split in turn would move all the files after it, and `reuse` would keep none. So
    each gap between two files is closed if its two sides fit, in an order that their names decide.
    """
    size = settings.split_bytes
    weights = (
        file.size * (1 if codec_of(file.path) == "none" else _COMPRESSED_WEIGHT)
        if input_format(file, settings).combines_files
        else size + 1
        for file in files
    )
    before = [0, *accumulate(weights)]
    # The split that starts at a file stops before `stops` of it, and `starts` is the reverse.
    stops, starts = [*range(1, len(files) + 1)], [*range(-1, len(files))]
    for gap in sorted(range(1, len(files)), key=lambda at: _rank(*files[at - 1 : at + 1])):
        start, stop = starts[gap], stops[gap]
        if before[stop] - before[start] <= size and stop - start <= _MAX_FILES_A_SPLIT:
            stops[start], starts[stop] = stop, start
    start = 0
    while start < len(files):
        yield files[start : (start := stops[start])]


def _rank(first: FileSplit, second: FileSplit) -> bytes:
    """Leave out the folder that both are in, so that the files pack alike wherever they are."""
    folder = first.path.rfind("/", 0, shared_length(first.path, second.path))
    return hashlib.blake2b(second.path[folder + 1 :].encode(), digest_size=8).digest()


def _by_count(files: list[FileSplit], settings: Input) -> list[InputSplit]:
    splits: list[InputSplit] = []
    for file in files:
        parts = open_file(file, settings).get_splits_by_count(settings.lines_per_split or 1)
        splits += ([part] for part in parts)
        _check_count(len(splits), "input.linesPerSplit")
    return splits


def _refuse_strays(files: list[FileSplit], settings: Input) -> None:
    """Exports leave files such as `manifest` beside their data, which would be read as records."""
    formats = {file.path: settings.format or format_by_suffix(file.path) for file in files}
    unnamed = [file for file in files if not formats[file.path]] if len(files) > 1 else []

    def look_at(chosen: list[FileSplit]) -> None:
        for split in prefetch_map(lambda file: open_file(file, settings).split, chosen):
            formats[split.path] = None if split.format == "text" else split.format

    # Each look costs a request, so a few files tell whether the others need one.
    look_at(unnamed[:: len(unnamed) // _FILES_TO_LOOK_AT + 1])
    binary = {name for name, each in INPUT_FORMATS.items() if each.signature}
    if not binary.isdisjoint(formats.values()):
        look_at([file for file in unnamed if not formats[file.path]])
    found = set(formats.values())
    for path, name in formats.items():
        if path.endswith("manifest"):
            others = binary | {"csv", "json", "jsonl"}
        else:
            others = binary if not name or re.search(r"manifest[^/]*\.(csv|json)$", path) else set()
        if not others or others.isdisjoint(found) or path in settings.paths:
            continue
        folder = path[: path.rfind("/") + 1]
        for other, kind in formats.items():
            if kind in others and other != path and other.startswith(folder):
                raise JobError(
                    f"{path} lies among {kind} files such as {other}, and does not seem to be one "
                    "of them. Leave it out with input.exclude. If it does hold records, list it "
                    "in input.paths as well."
                )


def _check_count(splits: int, setting: str) -> None:
    if splits > limits.MAX_MAPS:
        raise JobError(
            f"the input would need more than {limits.MAX_MAPS:,} mappers. Raise {setting}."
        )
