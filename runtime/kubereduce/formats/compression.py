"""Compress and decompress files. A codec is known by its signature, or else by its suffix."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from kubereduce import heartbeat
from kubereduce.errors import JobError
from kubereduce.formats import block_codecs
from kubereduce.spec.io import Compression
from kubereduce.storage import Sink, store_for
from kubereduce.storage.store import CHUNK_BYTES, ChunkReader

SUFFIXES: dict[Compression, str] = {
    "none": "",
    "gzip": ".gz",
    "bzip2": ".bz2",
    "zstd": ".zst",
    "xz": ".xz",
}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)
# An empty file has this size in zlib, and half of it in Hadoop's blocks.
_EMPTY_FILE_BYTES = 8


class Codec(NamedTuple):
    suffixes: tuple[str, ...]
    # This regular expression matches the start of a file.
    signature: bytes
    decompress: Callable[[Iterator[bytes]], Iterator[bytes]]
    # Other files may start like this too, so the codec must prove that it can read one.
    is_ambiguous: bool = False


def _gzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=ChunkReader(chunks)).read, CHUNK_BYTES), b"")


def _by_arrow(chunks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    return iter(
        partial(pa.CompressedInputStream(ChunkReader(chunks), codec).read, CHUNK_BYTES), b""
    )


def _streams(chunks: Iterable[bytes], decompressor: Callable[[], Any]) -> Iterator[bytes]:
    # BZ2File and LZMAFile take a damaged later stream for padding, and drop it in silence.
    stream, padding = None, b""
    for data in chunks:
        while stream or (data := data.lstrip(padding)):
            stream = stream or decompressor()
            yield (content := stream.decompress(data, CHUNK_BYTES))
            # zlib hands back the input that it has not got to, where the others keep it.
            data = stream.unused_data if stream.eof else getattr(stream, "unconsumed_tail", b"")
            if stream.eof:
                stream, padding = None, b"\0"
            elif len(content) < CHUNK_BYTES:
                break
    if stream:
        raise EOFError("it ends before its end marker")


_HADOOP_BLOCK = rb"\x00...\x00"
CODECS = {
    "gzip": Codec(("gz", "gzip"), rb"\x1f\x8b\x08", _gzip),
    "bzip2": Codec(
        ("bz2",), rb"BZh[1-9](1AY&SY|\x17rE8P)", partial(_streams, decompressor=bz2.BZ2Decompressor)
    ),
    # pzstd puts a skippable frame first.
    "zstd": Codec(
        ("zst", "zstd"),
        rb"(P\*M\x18\x04\0\0\0....)?\x28\xb5\x2f\xfd",
        partial(_by_arrow, codec="zstd"),
    ),
    "xz": Codec(
        ("xz",),
        rb"\xfd7zXZ\x00",
        partial(_streams, decompressor=partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    ),
    "framed lz4": Codec((), rb"\x04\x22\x4d\x18", partial(_by_arrow, codec="lz4")),
    "framed snappy": Codec(("sz",), block_codecs.SNAPPY_FRAME, block_codecs.framed_snappy),
    "snappy-java": Codec((), block_codecs.SNAPPY_JAVA, block_codecs.snappy_java),
    "deflate": Codec(
        ("deflate", "zlib", "zz"),
        rb"x[\x01\x5e\x9c\xda]",
        partial(_streams, decompressor=zlib.decompressobj),
        is_ambiguous=True,
    ),
    "snappy": Codec(("snappy",), _HADOOP_BLOCK, block_codecs.hadoop_snappy, is_ambiguous=True),
    "lz4": Codec(("lz4",), _HADOOP_BLOCK, block_codecs.hadoop_lz4, is_ambiguous=True),
}
_BY_SUFFIX = {suffix: name for name, codec in CODECS.items() for suffix in codec.suffixes}


def codec_of(path: str) -> str:
    """Return the codec that the file's suffix names, or `none`."""
    return _BY_SUFFIX.get(path.rpartition(".")[2].lower(), "none")


def codec_by_signature(head: bytes) -> str | None:
    for name, codec in CODECS.items():
        matches = re.match(codec.signature, head, re.DOTALL)
        if matches and (not codec.is_ambiguous or _can_start(codec, head)):
            return name
    return None


def _can_start(codec: Codec, head: bytes) -> bool:
    """Tell whether the codec reads the file to its end, or gets further than chance would."""
    size = 0
    try:
        for content in codec.decompress(iter([head])):
            if (size := size + len(content)) >= CHUNK_BYTES:
                break
    except DAMAGE as error:
        return isinstance(error, EOFError) and size > 2**10
    # A file of nothing but zeros would pass for a row of Hadoop's empty blocks.
    return size > 0 or len(head) <= _EMPTY_FILE_BYTES


def read_decompressed(path: str) -> Iterator[bytes]:
    """Return the content of a file, in chunks."""
    chunks = store_for(path).stream(path)
    first = next(chunks, b"")
    # The suffixes .snappy and .lz4 each stand for several formats.
    codec = None if codec_of(path) == "none" else codec_by_signature(first)
    yield from decompress(chain([first] if first else [], chunks), path, codec)


def decompress(chunks: Iterator[bytes], path: str, codec: str | None = None) -> Iterator[bytes]:
    if (codec := codec or codec_of(path)) == "none":
        yield from chunks
        return
    with naming_damage(path, codec):
        yield from filter(None, CODECS[codec].decompress(chunks))


def decompress_block(data: bytes, codec: str) -> bytes:
    """Return the content of one block of a container file, unless it would fill the memory."""
    parts, size = [], 0
    for part in CODECS[codec].decompress(iter([data])):
        if (size := size + len(part)) > block_codecs.MAX_BLOCK_BYTES:
            raise OSError(f"a block holds more than {block_codecs.MAX_BLOCK_BYTES:,} bytes")
        parts.append(part)
    return b"".join(parts)


@contextmanager
def naming_damage(path: str, codec: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise JobError(
            f"{path} is cut off, damaged or not {codec} ({error}). "
            "Replace it, or leave it out with input.exclude."
        ) from None


@contextmanager
def compressed(sink: Sink, codec: Compression) -> Iterator[Sink]:
    """Compress into `sink`, so that its bytes depend on the content alone."""
    if codec == "none":
        yield sink
        return
    with _compressor(SinkFile(sink), codec) as file:
        even = _EvenWrites(file)
        yield even
        file.write(even.held)


def _compressor(file: Any, codec: Compression) -> Any:
    if codec == "gzip":
        return gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0)
    if codec == "xz":
        return lzma.LZMAFile(file, "wb", preset=1)
    return bz2.BZ2File(file, "wb") if codec == "bzip2" else pa.CompressedOutputStream(file, "zstd")


class _EvenWrites:
    """A codec may choose its blocks by how it is fed, so it is always fed the same way."""

    def __init__(self, file: Sink) -> None:
        self._file = file
        self.held = bytearray()

    def write(self, data: bytes | memoryview, /) -> int:
        self.held += data
        while len(self.held) >= CHUNK_BYTES:
            self._file.write(bytes(self.held[:CHUNK_BYTES]))
            del self.held[:CHUNK_BYTES]
        return len(data)


class SinkFile(io.RawIOBase):
    """This wraps a sink as a file that counts its bytes. Closing it leaves the sink open."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._sink.write(data)
        self.size += len(data)
        heartbeat.beat()
        return len(data)


def suffix_of(path: str) -> str:
    """Return `csv` for both `a.csv` and `a.CSV.gz`."""
    name = path if codec_of(path) == "none" else path.rpartition(".")[0]
    return name.rpartition(".")[2].lower()
