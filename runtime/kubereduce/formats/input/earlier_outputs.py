"""Check an input that is an earlier job's output against its `_SUCCESS`."""

from collections.abc import Callable, Iterator

from kubereduce.errors import JobError
from kubereduce.formats.input.globs import HIDDEN, enclosing
from kubereduce.spec import MAIN_OUTPUT
from kubereduce.storage import Entry, join
from kubereduce.success import (
    SUCCESS,
    BrokenOutputError,
    Success,
    check_file,
    committed_output,
    listed_sizes,
)


def output_at(folder: str) -> Success | None:
    try:
        return committed_output(folder)
    except BrokenOutputError:
        raise
    except JobError:  # A job may be allowed to read its input and nothing around it.
        return None


def table_folders(folder: str) -> Iterator[str]:
    """Yield the folder, and its parents as long as they may be the table that it is part of."""
    yield folder
    while "=" in folder.rpartition("/")[2]:
        yield (folder := folder.rpartition("/")[0])


def verify_outputs(
    outputs: dict[str, Success], files: list[Entry], is_wanted: Callable[[str], bool]
) -> None:
    """Hold the files that lie in earlier jobs' outputs to the lists in their `_SUCCESS`."""
    sizes: dict[str, dict[str, int]] = {folder: {} for folder in outputs}
    for file in files if outputs else ():
        if (folder := enclosing(file.path, outputs)) is not None and is_wanted(file.path):
            sizes[folder][file.path[len(folder) + 1 :]] = file.size
    for folder, found in sizes.items():
        listed = listed_sizes(outputs[folder])
        expected = [name for name in listed if is_wanted(join(folder, name))]
        if outputs[folder].outputs:
            if len(names := sorted({name.partition("/")[0] for name in expected})) > 1:
                raise JobError(
                    f"{folder} holds the outputs {' and '.join(names)}, whose rows would mix. "
                    f"Give the path of each that the job should read, as in {folder}/{MAIN_OUTPUT}."
                )
            expected = [n for n in expected if enclosing(join(folder, n), outputs) == folder]
        for name in expected:
            check_file(folder, name, listed[name], found.get(name))
        strays = [name for name in found.keys() - listed.keys() if not name.startswith(HIDDEN)]
        if expected and strays:
            raise JobError(
                f"the output {folder} holds {min(strays)}, which its {SUCCESS} does not list. "
                "Leave that file out with input.exclude, or move it elsewhere to read it too."
            )
