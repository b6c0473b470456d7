"""A job's output on standard output."""

import sys

from kubereduce.errors import KubereduceError
from kubereduce.output.success import read_success
from kubereduce.storage import join


def print_output(folder: str) -> None:
    """The parts in order, decompressed."""
    from kubereduce.formats.compression import read_decompressed

    success = read_success(folder)
    if success is None:
        raise KubereduceError(f"{folder} is not a complete output: it has no _SUCCESS")
    for name in success.files:
        sys.stdout.buffer.writelines(read_decompressed(join(folder, name)))
    sys.stdout.buffer.flush()
