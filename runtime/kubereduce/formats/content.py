"""What a file holds, going by its name, and the bytes of a piece of it."""

from collections.abc import Iterable, Iterator

from kubereduce.errors import JobError
from kubereduce.formats.compression import codec_of, decompress
from kubereduce.formats.encoding import needs_transcoding, transcode
from kubereduce.formats.pieces import Piece
from kubereduce.spec.data import Input, InputFormat
from kubereduce.storage import store_for

_FORMATS: dict[str, InputFormat] = {
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
}


def suffix_of(path: str) -> str:
    """`csv` for both `a.csv` and `a.CSV.gz`."""
    name = path if codec_of(path) == "none" else path.rpartition(".")[0]
    return name.rpartition(".")[2].lower()


def format_of(path: str, source: Input) -> InputFormat:
    return source.format or _FORMATS.get(suffix_of(path), "text")


def is_seekable(path: str, source: Input) -> bool:
    """Whether text can be read from the middle of this file."""
    return codec_of(path) == "none" and not needs_transcoding(source.encoding)


def fetch(piece: Piece, source: Input) -> Iterator[bytes]:
    """The stored bytes that hold a piece of text."""
    start, end = (piece.start, piece.end) if is_seekable(piece.path, source) else (0, None)
    end = piece.size if end is None else min(end, piece.size)
    if start < end:
        yield from store_for(piece.path).stream(piece.path, start, end, piece.version)


def content(piece: Piece, source: Input, stored: Iterator[bytes] | None = None) -> Iterator[bytes]:
    """A piece of text, in its working encoding. `stored` is its `fetch`, if that has begun."""
    chunks = stored or fetch(piece, source)
    if is_seekable(piece.path, source):
        return chunks
    chunks = decompress(chunks, piece.path)
    if needs_transcoding(source.encoding):
        chunks = _transcoded(chunks, piece.path, source.encoding)
    return clip(chunks, piece.start, piece.end)


def _transcoded(chunks: Iterator[bytes], path: str, encoding: str) -> Iterator[bytes]:
    try:
        yield from transcode(chunks, encoding)
    except UnicodeError as error:
        raise JobError(f"{path} is not {encoding} ({error}). Set input.encoding.") from None


def clip(chunks: Iterable[bytes], start: int, end: int | None = None) -> Iterator[bytes]:
    at = 0
    for chunk in chunks:
        if kept := chunk[max(0, start - at) : None if end is None else end - at]:
            yield kept
        at += len(chunk)
        if end is not None and at >= end:
            return
