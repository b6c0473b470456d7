"""Choose which files of a folder are the job's code."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pathspec import GitIgnoreSpec

from kubereduce.formats.input.globs import input_filter
from kubereduce.spec import Input, JobSpec
from kubereduce.storage import Entry, is_remote, join, store_for
from kubereduce.success import HISTORY, SUCCESS, TEMPORARY
from kubereduce.workspace.code import LOCK, PYPROJECT, is_code

# A folder that holds one of these is an output, a work folder or a virtual environment.
_MARKERS = {SUCCESS, TEMPORARY, HISTORY, "pyvenv.cfg", "conda-meta"}

# A folder, and the patterns of git's that apply below it.
_Ignores = list[tuple[str, GitIgnoreSpec]]


def code_files(folder: str, spec: JobSpec) -> dict[str, Entry]:
    """Return the files by name, less outputs, inputs, environments and what git ignores."""
    store, top = store_for(folder), folder.rstrip("/")
    paths = [path for each in spec.all_inputs.values() for path in each.paths]
    is_input = input_filter(Input.model_construct(paths=paths))

    def walk(folder: str, ignores: _Ignores, ancestors: set[str]) -> Iterator[Entry]:
        names, real = store.children(folder), store.canonical(folder)
        if real in ancestors or (ancestors and _MARKERS.intersection(names)):
            return
        ignores = ignores + _read_ignores(folder, join(folder, ".gitignore"))
        for path in (join(folder, name) for name in names if is_code(name)):
            if not (file := store.stat(path)):
                if not _is_ignored(f"{path}/", ignores):
                    yield from walk(path, ignores, ancestors | {real})
            elif not _is_ignored(path, ignores) and (path.endswith(".py") or not is_input(path)):
                yield file

    files = walk(top, [] if is_remote(top) else _ignores_around(top), set())
    # Many projects have git ignore their lock, and it still says which versions they run with.
    files = chain(files, filter(None, (store.stat(join(top, name)) for name in (PYPROJECT, LOCK))))
    return {file.path.removeprefix(f"{top}/"): file for file in files}


def _ignores_around(folder: str) -> _Ignores:
    """Return the patterns of the repository that the folder is in, the weakest first."""
    folders = [Path(folder), *Path(folder).parents]
    if not (root := next((each for each in folders if (each / ".git").exists()), None)):
        return []
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))  # noqa: PTH111
    files = [(root, settings / "git/ignore"), (root, root / ".git/info/exclude")]
    files += [(each, each / ".gitignore") for each in folders[folders.index(root) : 0 : -1]]
    ignores = [each for base, file in files for each in _read_ignores(str(base), str(file))]
    # A folder that git ignores as a whole, such as a build's, was asked for by name.
    return [] if _is_ignored(f"{folder}/", ignores) else ignores


def _read_ignores(folder: str, path: str) -> _Ignores:
    if not store_for(path).stat(path):
        return []
    lines = store_for(path).read(path).decode("utf-8-sig", "replace").splitlines()
    return [(folder, GitIgnoreSpec.from_lines(lines))]


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    verdicts = (
        patterns.check_file(path.removeprefix(join(folder, ""))).include
        for folder, patterns in reversed(ignores)
    )
    return next((verdict for verdict in verdicts if verdict is not None), False)
