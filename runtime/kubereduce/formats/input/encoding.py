"""Decode bytes in the one encoding that the job names."""

import codecs
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from kubereduce.columns.buffers import bytes_of

_MARK_UNDECODABLE = "kubereduce.mark"
codecs.register_error(_MARK_UNDECODABLE, lambda error: ("\udcff", error.end))


@cache
def working_encoding(encoding: str) -> str:
    """Return the encoding to find records in, where an ASCII byte is always that character."""
    return encoding if _is_single_byte(encoding) else "utf-8"


@cache
def needs_transcoding(encoding: str) -> bool:
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    return not is_utf8 and not _is_single_byte(encoding)


def _is_single_byte(encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)
    letters = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    return all(letters) and letters[:128] == [*map(chr, range(128))]


def transcode(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Recode to UTF-8. Undecodable bytes become invalid UTF-8, and so spoil only one record."""
    for text in codecs.iterdecode(chunks, encoding, _MARK_UNDECODABLE):
        yield text.encode("utf-8", "surrogatepass")


def decode(records: pa.Array, encoding: str) -> tuple[pa.Array, dict[int, UnicodeDecodeError]]:
    """Return a binary array as strings, with nulls and an error for the rows that are not text."""
    encoding = working_encoding(encoding)
    try:
        if encoding == "utf-8":
            is_ascii = np.frombuffer(bytes_of(records), np.uint8).max(initial=0) < 128
            return (records.view if is_ascii else records.cast)(pa.string()), {}
        return pa.array([raw.decode(encoding) for raw in records.to_pylist()], pa.string()), {}
    except pa.ArrowInvalid, UnicodeDecodeError:
        texts, errors = [], {}
        for row, raw in enumerate(records.to_pylist()):
            try:
                texts.append(raw.decode(encoding))
            except UnicodeDecodeError as error:
                texts.append(None)
                errors[row] = error
        return pa.array(texts, pa.string()), errors
