"""A job's parts as one file."""

import re
from collections.abc import Iterator
from itertools import chain

from kubereduce.errors import UsageError
from kubereduce.formats.compression import read_decompressed


def concatenated(paths: list[str]) -> Iterator[bytes]:
    """Decompressed, and with a CSV header only at the top."""
    if parquet := [path for path in paths if re.search(r"/part-[^/]*\.parquet$", path)]:
        raise UsageError(f"{parquet[0]} cannot be printed. Read Parquet with DuckDB or pyarrow.")
    header = b""
    for path in paths:
        chunks = read_decompressed(path)
        if re.search(r"/part-[^/]*\.csv(\.\w+)?$", path):
            top = b""
            while b"\n" not in top and (chunk := next(chunks, b"")):
                top += chunk
            chunks = chain([top.removeprefix(header)], chunks)
            header = header or top[: top.find(b"\n") + 1]
        yield from chunks
