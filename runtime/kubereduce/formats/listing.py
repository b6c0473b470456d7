"""Which files a job reads, and in which order."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from kubereduce import limits
from kubereduce.errors import JobError
from kubereduce.spec.data import Input
from kubereduce.storage import Entry, join, store_for

_WILDCARD = re.compile(r"[*?\[{]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_HIDDEN = ("_", ".")
_FOLDER_MARKERS = ("/", "_$folder$")


def list_inputs(source: Input) -> list[Entry]:
    """The files of each path in turn, sorted by name. A file named twice is listed once."""
    excluded = [choice.rstrip("/") for glob in source.exclude for choice in _choices(glob)]
    files: dict[str, Entry] = {}
    for path in source.paths:
        root, found = fixed_folder(path), set()
        for entry in _find(path):
            if not any(_excludes(glob, entry.path, root) for glob in excluded):
                _check_name(entry.path)
                found.add(entry)
                _check_count(len(found))
        if not found and not _is_finished_output(path):
            raise JobError(
                f"input {path} matches no file. Check input.paths"
                f"{' and input.exclude' if excluded else ''}; "
                "names that start with _ or . are skipped."
            )
        files |= {entry.path: entry for entry in sorted(found)}
        _check_count(len(files))
    return list(files.values())


def fixed_folder(path: str) -> str:
    """A path, or a glob up to the name with its first wildcard."""
    wildcard = _WILDCARD.search(path)
    return path[: wildcard.start()].rpartition("/")[0] if wildcard else path.rstrip("/")


def _find(path: str) -> Iterator[Entry]:
    """A name that exists is taken as it is, so a `[` in it is no wildcard."""
    if not path.endswith("/") and (file := store_for(path).stat(path)):
        yield file
        return
    is_folder = False
    for entry in _below(path.rstrip("/"), []):
        is_folder = True
        yield entry
    if not is_folder and _WILDCARD.search(path):
        for glob in _choices(path):
            folder = fixed_folder(glob)
            if names := [name for name in glob[len(folder) :].split("/") if name]:
                yield from _glob(folder, names)
            else:
                yield from _find(glob)


def _glob(folder: str, globs: Sequence[str]) -> Iterator[Entry]:
    if len(globs) == 1 or globs[0] == "**":
        yield from _below(folder, globs)
    else:
        children = store_for(folder).children(folder)
        for name in [globs[0]] if globs[0] in children else children:
            if _name_matches(name, globs[0]):
                yield from _glob(f"{folder}/{name}", globs[1:])


def _below(folder: str, globs: Sequence[str]) -> Iterator[Entry]:
    prefix = _WILDCARD.split(globs[0])[0] if globs else ""
    for entry in store_for(folder).walk(folder, prefix):
        names = entry.path[len(folder) + 1 :].split("/")
        if not entry.path.endswith(_FOLDER_MARKERS) and _matches(names, globs):
            yield entry


def _matches(names: Sequence[str], globs: Sequence[str]) -> bool:
    """Whether the globs name this file, or a folder in which it is not hidden."""
    if not globs:
        return not any(name.startswith(_HIDDEN) for name in names)
    if globs[0] == "**" and _matches(names, globs[1:]):
        return True
    rest = globs if globs[0] == "**" else globs[1:]
    return bool(names) and _name_matches(names[0], globs[0]) and _matches(names[1:], rest)


def _name_matches(name: str, glob: str) -> bool:
    visible = glob.startswith(_HIDDEN) or not name.startswith(_HIDDEN)
    return name == glob or (visible and fnmatchcase(name, glob))


def _excludes(glob: str, path: str, root: str) -> bool:
    """A bare name applies below the input's own folder, and a path must at least end there."""
    if "/" not in glob:
        below = path[len(root) + 1 :] or path.rpartition("/")[2]
        return any(_name_matches(name, glob) for name in below.split("/"))
    names, globs = path.split("/"), glob.removeprefix("./").split("/")
    depth = min(root.count("/") + 2, len(names))
    first = 0 if "**" in globs or globs[0] in ("", "s3:") else max(0, depth - len(globs))
    return any(_matches(names[start:], globs) for start in range(first, len(names)))


def _choices(glob: str) -> list[str]:
    """`a{1,2}` as `a1` and `a2`."""
    if not (choice := _CHOICE.search(glob)):
        return [glob]
    before, after = glob[: choice.start()], glob[choice.end() :]
    return [each for word in choice[1].split(",") for each in _choices(before + word + after)]


def _is_finished_output(path: str) -> bool:
    """A job that partitions no rows leaves only its summary, which is an empty input."""
    store = store_for(path)
    summary = store.stat(join(path, "_SUCCESS"))
    return bool(summary and summary.size) and not any(_below(path.rstrip("/"), []))


def _check_name(path: str) -> None:
    if not path.isascii() and re.search("[\udc80-\udcff]", path):
        raise JobError(f"the name of {path!a} is not UTF-8. Rename it, or use input.exclude.")


def _check_count(files: int) -> None:
    if files > limits.MAX_INPUT_FILES:
        raise JobError(
            f"the input has more than {limits.MAX_INPUT_FILES:,} files. "
            "Narrow input.paths, or share the files among several jobs."
        )
