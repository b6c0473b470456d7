"""Print a job's output on standard output."""

import sys

from kubereduce.storage import join
from kubereduce.success import verified_parts


def print_output(folder: str) -> None:
    """Print the parts in order, decompressed."""
    from kubereduce.formats.output.registry import concatenate

    sys.stdout.buffer.writelines(
        concatenate([join(folder, name) for name in verified_parts(folder)], folder)
    )
    sys.stdout.buffer.flush()


def print_file(path: str) -> None:
    """Print a file as its output format would print a part, which for most is just decompressed."""
    from kubereduce.formats.output.registry import format_by_suffix, output_format
    from kubereduce.spec import Output

    chosen = output_format(Output(path=path, format=format_by_suffix(path)))
    sys.stdout.buffer.writelines(chosen.concatenate([(path, [])]))
