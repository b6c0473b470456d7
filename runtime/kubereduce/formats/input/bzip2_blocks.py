"""Read a bzip2 file from any of its blocks. They start at any bit, and do not depend on others."""

import bz2
from collections.abc import Iterator
from itertools import chain, pairwise

from kubereduce.storage.prefetch import prefetch_map

# Each marker has 48 bits, and is followed by a checksum of 32.
_BLOCK, _END = 0x314159265359, 0x177245385090
# Between two streams lie the end's marker and checksum, up to 7 spare bits, and a header.
_MAX_GAP_BITS = 80 + 7 + 32
_MAX_BLOCK_BYTES = 2**21


def read_blocks(
    chunks: Iterator[bytes], first_bit: int, threads: int = 1
) -> Iterator[tuple[int, bytes]]:
    """Yield each block's first bit and its content. `chunks` start with the byte of `first_bit`."""
    return prefetch_map(_decompress, _blocks(chunks, first_bit), depth=threads)


def _decompress(block: tuple[int, int, int]) -> tuple[int, bytes]:
    """Make the block a stream of its own, whose checksum is then the block's."""
    start, bits, length = block
    checksum = bits >> (length - 80) & 0xFFFFFFFF
    stream = (bits << 80 | _END << 32 | checksum) << -length % 8
    decompressor = bz2.BZ2Decompressor()
    content = decompressor.decompress(b"BZh9" + stream.to_bytes((length + 87) // 8))
    if not decompressor.eof or decompressor.unused_data:
        raise OSError("a block has the wrong length")
    return start, content


def _blocks(chunks: Iterator[bytes], first_bit: int) -> Iterator[tuple[int, int, int]]:
    """Yield the first bit of each block, all its bits as a number, and how many they are."""
    held, offset, markers = b"", first_bit // 8, []
    for chunk in chain(chunks, [bytes(6)]):
        searched, held = max(0, len(held) - 6), held + chunk
        markers += [(8 * offset + bit, marker) for bit, marker in _markers(held, searched)]
        for (start, marker), (end, _) in pairwise(markers):
            if marker == _BLOCK and end - start > 80:
                bits = int.from_bytes(held[start // 8 - offset : (end + 7) // 8 - offset])
                yield start, bits >> -end % 8 & (1 << end - start) - 1, end - start
            elif marker == _BLOCK or end - start > _MAX_GAP_BITS:
                raise OSError("a block is damaged")
        if markers := markers[-1:]:
            held, offset = held[markers[0][0] // 8 - offset :], markers[0][0] // 8
        if len(held) > _MAX_BLOCK_BYTES:
            raise OSError("a block has no end")
    if not markers or markers[0][1] != _END or not 16 <= len(held) <= 17:
        raise EOFError("it ends before its end marker")


def _markers(data: bytes, start: int) -> list[tuple[int, int]]:
    """Find the markers whose seven bytes lie in `data[start:]`, by the five that they fill."""
    found = []
    for marker in (_BLOCK, _END):
        for shift in range(8):
            middle = (marker << 8 - shift).to_bytes(7)[1:6]
            at = start
            while (at := data.find(middle, at + 1, len(data) - 1)) > 0:
                if int.from_bytes(data[at - 1 : at + 6]) >> 8 - shift & 2**48 - 1 == marker:
                    found.append((8 * (at - 1) + shift, marker))
    return sorted(found)
