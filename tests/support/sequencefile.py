"""Write SequenceFiles of Text, for tests and benchmarks that need more than the fixtures hold."""

import struct
import zlib
from itertools import islice

MARK = bytes(range(200, 216))
SYNC = b"\xff" * 4 + MARK


def vint(number):
    size = (number.bit_length() + 7) // 8
    return bytes([number]) if number < 128 else bytes([144 - size]) + number.to_bytes(size)


def text(data):
    return vint(len(data)) + data


def sequence_file(pairs, compression="none", between_marks=2000, codec=b"DefaultCodec"):
    """The pairs are of bytes, and the compression is `none`, `record` or `block`."""
    parts = [b"SEQ\x06", text(b"org.apache.hadoop.io.Text") * 2]
    parts.append(bytes([compression != "none", compression == "block"]))
    if compression != "none":
        parts.append(text(b"org.apache.hadoop.io.compress." + codec))
    parts += [bytes(4), MARK]
    pairs = ((text(key), text(value)) for key, value in pairs)
    while run := list(islice(pairs, between_marks)):
        parts.append(SYNC)
        if compression == "block":
            parts.append(vint(len(run)))
            for items in zip(*run, strict=True):
                for buffer in ([vint(len(item)) for item in items], items):
                    parts.append(text(zlib.compress(b"".join(buffer), 1)))
            continue
        for key, value in run:
            value = zlib.compress(value, 1) if compression == "record" else value
            parts += [struct.pack(">ii", len(key) + len(value), len(key)), key, value]
    return b"".join(parts)
