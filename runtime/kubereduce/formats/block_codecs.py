"""Snappy and LZ4 compress single blocks, and each tool has its own way to join them in a file."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import cramjam

from kubereduce.storage.store import CHUNK_BYTES, ChunkReader

SNAPPY_FRAME = b"\xff\x06\x00\x00sNaPpY"
SNAPPY_JAVA = b"\x82SNAPPY\x00"
# Hadoop's blocks are 256 KiB by default. A damaged length must not be allowed to fill the memory.
MAX_BLOCK_BYTES = 2**28
# Empty files that were joined leave a few empty blocks. This many are a page that a disk has lost.
_MAX_EMPTY_BLOCKS = 2**10


def hadoop_snappy(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return _hadoop_blocks(ChunkReader(chunks), lambda data, _: raw_snappy(data))


def hadoop_lz4(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return _hadoop_blocks(ChunkReader(chunks), raw_lz4)


def _hadoop_blocks(file: ChunkReader, decompress: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """A block gives the length of its content, and then compressed pieces that add up to it."""
    empty_blocks = 0
    while header := file.read(4):
        left = _length(header)
        if (empty_blocks := 0 if left else empty_blocks + 1) >= _MAX_EMPTY_BLOCKS:
            raise OSError("it has a long run of zeros")
        while left > 0:
            content = decompress(_exactly(file, _length(file.read(4))), left)
            if (left := left - len(content)) < 0 or not content:
                raise OSError("a block has the wrong length")
            yield content


def snappy_java(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Kafka and Firehose write this. Files that were joined repeat its header of 16 bytes."""
    file = ChunkReader(chunks)
    while header := file.read(4):
        if header == SNAPPY_JAVA[:4]:
            _exactly(file, 12)
        else:
            yield raw_snappy(_exactly(file, _length(header)))


def framed_snappy(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The library takes only whole frames, so it is given a few at a time."""
    file, frames = ChunkReader(chunks), []
    while header := file.read(4):
        frames.append(header + _exactly(file, _length(header[:0:-1].rjust(len(header), b"\0"))))
        if len(frames) == CHUNK_BYTES // 2**16:
            yield bytes(_call(cramjam.snappy.decompress, b"".join(frames)))
            frames = [SNAPPY_FRAME]
    yield bytes(_call(cramjam.snappy.decompress, b"".join(frames)))


def raw_deflate(data: bytes) -> bytes:
    stream = zlib.decompressobj(-zlib.MAX_WBITS)
    content = stream.decompress(data, MAX_BLOCK_BYTES)
    if not stream.eof:
        raise OSError("a block does not end where it should")
    return content


def raw_snappy(data: bytes) -> bytes:
    _check(_call(cramjam.snappy.decompress_raw_len, data))
    return bytes(_call(cramjam.snappy.decompress_raw, data))


def raw_lz4(data: bytes, most: int) -> bytes:
    content = bytearray(min(most, 255 * len(data)))
    size = _call(cramjam.lz4.decompress_block_into, data, content, len(content))
    return bytes(content[:size])


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except cramjam.DecompressionError as error:
        raise OSError(error) from None


def _length(header: bytes) -> int:
    if len(header) < 4:
        raise EOFError("it ends inside a block")
    return _check(int.from_bytes(header))


def _check(length: int) -> int:
    if length > MAX_BLOCK_BYTES:
        raise OSError(f"a block claims {length:,} bytes")
    return length


def _exactly(file: ChunkReader, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise EOFError("it ends inside a block")
    return data
