"""Tell from a file's first bytes that it is not the text that a job takes it for."""

import re

from kubereduce.errors import JobError

_UNPACK = "Unpack it first"
_EXPORT = "Export it as CSV or Parquet"
_AS_FILES = "Set input.format to files to get its bytes"
# These are formats that no input format reads: a signature, the suffixes, and what to do.
_OTHER_FORMATS = {
    "an Excel workbook": (rb"PK\x03\x04.{0,4096}?xl/", ("xlsx", "xlsm", "xlsb", "xls"), _EXPORT),
    "an old Excel or Office file": (rb"\xd0\xcf\x11\xe0", (), _EXPORT),
    "a zip archive": (rb"PK(\x03\x04|\x05\x06)", ("zip",), _UNPACK),
    "a tar archive": (rb".{257}ustar(\x00|  \x00)", ("tar", "tgz"), _UNPACK),
    "a 7z archive": (rb"7z\xbc\xaf\x27\x1c", ("7z",), _UNPACK),
    "a RAR archive": (rb"Rar!\x1a\x07", ("rar",), _UNPACK),
    "compressed with LZO": (rb"\x89LZO\x00", ("lzo", "lzo_deflate"), _UNPACK),
    "compressed with Brotli": (None, ("br",), _UNPACK),
    "compressed with LZMA": (rb"\x5d\x00\x00..\xff{8}", ("lzma",), _UNPACK),
    "compressed with Unix compress": (rb"\x1f\x9d", (), _UNPACK),
    "compressed with LZ4's legacy format": (rb"\x02\x21\x4c\x18", (), _UNPACK),
    "an Arrow IPC stream": (rb"\xff{4}..\0\0.\0\0\0", ("arrows",), _EXPORT),
    "a Hive RCFile": (rb"RCF\x01", (), _EXPORT),
    "an Arrow IPC file": (rb"ARROW1\x00|FEA1\x00", ("arrow", "feather"), _EXPORT),
    "an SQLite database": (rb"SQLite format 3\x00", (), _EXPORT),
    "an HDF5 file": (rb"\x89HDF\r\n", (), _EXPORT),
    "a NumPy array": (rb"\x93NUMPY", (), _EXPORT),
    "a Python pickle": (rb"\x80[\x04\x05]\x95", ("pkl", "pickle"), _AS_FILES),
    "a PDF document": (rb"%PDF-\d\.\d[\r\n]", (), _AS_FILES),
    "an image": (rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,9}\x00", (), _AS_FILES),
}
# Text has few control characters beyond these, even as delimiters.
_CONTROL = re.compile(rb"[^\t-\r\x1b\x20-\xff]")
_HEAD_BYTES = 2**12


def refuse_other_formats(head: bytes, path: str, suffix: str) -> None:
    is_binary = not _can_decode(head[:_HEAD_BYTES], "utf-8") or b"\0" in head[:_HEAD_BYTES]
    for name, (signature, suffixes, advice) in _OTHER_FORMATS.items():
        if (signature and re.match(signature, head, re.DOTALL)) or (
            suffix in suffixes and is_binary
        ):
            raise JobError(
                f"{path} is {name}, which no input format reads. "
                f"{advice}, or leave it out with input.exclude."
            )


def refuse_binary(head: bytes, path: str, encoding: str) -> None:
    head = head[:_HEAD_BYTES]
    if len({*_CONTROL.findall(head)}) > 5 and not _can_decode(head, encoding):
        raise JobError(
            f"{path} is not text, and has no format or codec that is known. "
            f"{_AS_FILES}, or leave it out with input.exclude."
        )


def refuse_wide_text(head: bytes, path: str) -> None:
    """UTF-16 is often valid UTF-8 too, with a zero after each letter."""
    if b"\0" not in (head := head[:_HEAD_BYTES]):
        return
    orders = ("be", "le") if head[::2].count(0) > head[1::2].count(0) else ("le", "be")
    for encoding in (f"utf-{bits}-{order}" for bits in (32, 16) for order in orders):
        if not _can_decode(head, encoding):
            continue
        text = head.decode(encoding, "ignore")
        has_mark, has_lines = text.startswith("\ufeff"), "\n" in text
        is_likely = 3 * head.count(0) > len(head) or (has_lines and not _can_decode(head, "utf-8"))
        if (has_mark or is_likely) and not re.search("[\0-\x08\ufffe\u0a00\u0d00\u2000]", text):
            raise JobError(
                f"{path} is {encoding[:6].upper()} {'with a' if has_mark else 'with no'} byte "
                f"order mark. Set input.encoding to {encoding[:6] if has_mark else encoding}."
            )


def _can_decode(head: bytes, encoding: str) -> bool:
    """The last character of a full head may be cut."""
    try:
        head.decode(encoding)
    except UnicodeDecodeError as error:
        return error.start > _HEAD_BYTES - 4
    return True
