"""A job's output on standard output."""

import sys

from kubereduce.errors import KubereduceError
from kubereduce.output.success import read_success
from kubereduce.storage import join


def print_output(folder: str) -> None:
    """The parts in order, decompressed."""
    from kubereduce.formats.concatenation import concatenated

    success = read_success(folder)
    if success is None:
        raise KubereduceError(f"{folder} is not a complete output: it has no _SUCCESS")
    sys.stdout.buffer.writelines(concatenated([join(folder, name) for name in success.files]))
    sys.stdout.buffer.flush()
