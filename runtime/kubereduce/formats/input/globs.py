"""Match paths against the globs of `input.paths` and `input.exclude`."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from kubereduce.spec import Input
from kubereduce.storage import Entry, store_for

WILDCARD = re.compile(r"[*?\[{]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
# As in `*.{csv,tsv}` and `*.csv{,.gz}`, which ask for files that have any of these suffixes.
_SUFFIX_CHOICE = re.compile(r"(\*[^/{]*)(\.\{[\w.,]*\}|\{(?:\.[\w.]+)?(?:,(?:\.[\w.]+)?)+\})$")
HIDDEN = ("_", ".")


class Pattern(NamedTuple):
    """This names a file or folder, and a glob for each level below it."""

    root: str
    globs: tuple[str, ...] = ()

    @classmethod
    def of(cls, glob: str) -> Self:
        root = fixed_folder(glob)
        return cls(root, tuple(filter(None, glob[len(root) :].split("/"))))

    def matches(self, path: str, or_below: bool = False) -> bool:
        if not f"{path}/".startswith(f"{self.root}/"):
            return False
        return _matches([*filter(None, path[len(self.root) :].split("/"))], self.globs, or_below)


def fixed_folder(path: str) -> str:
    """Return a path, or a glob up to the name with its first wildcard."""
    wildcard = WILDCARD.search(path)
    return path[: wildcard.start()].rpartition("/")[0] if wildcard else path.rstrip("/")


def input_filter(settings: Input) -> Callable[[str], bool]:
    """Return a test of whether the input would hold a file at some path, if there were one."""
    patterns = [
        pattern._replace(root=store_for(path).canonical(pattern.root or "/").rstrip("/"))
        for path in settings.paths
        for pattern in patterns_of(path)
    ]
    is_excluded = exclusion(settings)

    def holds(path: str) -> bool:
        real = store_for(path).canonical(path)
        roots = [pattern.root for pattern in patterns if pattern.matches(real)]
        return any(not (is_excluded(real, root) or is_excluded(path, root)) for root in roots)

    return holds


def paths_that_match(path: str, files: list[Entry]) -> list[str]:
    """Return the path, or only those of its alternatives that name some of these files."""

    def has_files(glob: str) -> bool:
        return any(pattern.matches(file.path) for pattern in patterns_of(glob) for file in files)

    alive = [*filter(has_files, required := required_choices(path))]
    return sorted(alive) if 0 < len(alive) < len(required) else [path] * has_files(path)


def enclosing(path: str, folders: Container[str]) -> str | None:
    """Return the innermost of these folders that holds the path."""
    while path:
        if (path := path.rpartition("/")[0]) in folders:
            return path
    return None


def walk(folder: str, globs: Sequence[str], visited: set[str]) -> Iterator[Entry]:
    """Yield at least the files that match. Note each folder whose `_SUCCESS` this may pass by."""
    store = store_for(folder)
    prefix = WILDCARD.split(globs[0])[0] if globs else ""
    if prefix or len(globs) > 1:
        visited.add(folder)
    if len(globs) <= 1 or globs[0] == "**":
        yield from store.walk(folder, prefix)
        return
    children = store.children(folder)
    for name in [globs[0]] if globs[0] in children else children:
        if _name_matches(name, globs[0]):
            yield from walk(f"{folder}/{name}", globs[1:], visited)


def patterns_of(path: str) -> list[Pattern]:
    return [Pattern(path.rstrip("/")), *map(Pattern.of, choices(path))]


def _matches(names: Sequence[str], globs: Sequence[str], or_below: bool = False) -> bool:
    """Say whether the globs name this file, or a folder in which it is not hidden."""
    if not globs:
        return not any(name.startswith(HIDDEN) for name in names)
    if globs[0] == "**" and _matches(names, globs[1:], or_below):
        return True
    if not names:
        return or_below
    rest = globs if globs[0] == "**" else globs[1:]
    return _name_matches(names[0], globs[0]) and _matches(names[1:], rest, or_below)


def _name_matches(name: str, glob: str) -> bool:
    visible = glob.startswith(HIDDEN) or not name.startswith(HIDDEN)
    return name == glob or (visible and fnmatchcase(name, glob))


def exclusion(settings: Input) -> Callable[[str, str], bool]:
    globs = [choice.rstrip("/") for glob in settings.exclude for choice in choices(glob)]
    return lambda path, root: any(_excludes(glob, path, root) for glob in globs)


def _excludes(glob: str, path: str, root: str) -> bool:
    """A bare name applies below the input's own folder, and a path must at least end there."""
    if "/" not in glob:
        below = path[len(root) + 1 :] or path.rpartition("/")[2]
        return any(_name_matches(name, glob) for name in below.split("/"))
    names, globs = path.split("/"), glob.removeprefix("./").split("/")
    depth = min(root.count("/") + 2, len(names))
    first = 0 if "**" in globs or globs[0][-1:] in ("", ":") else max(0, depth - len(globs))
    return any(_matches(names[start:], globs) for start in range(first, len(names)))


def choices(glob: str) -> list[str]:
    """Expand `a{1,2}` to `a1` and `a2`."""
    if not (choice := _CHOICE.search(glob)):
        return [glob]
    before, after = glob[: choice.start()], glob[choice.end() :]
    return [each for word in choice[1].split(",") for each in choices(before + word + after)]


def required_choices(glob: str) -> list[str]:
    """Return the alternatives that must each match, so that a mistyped one is not skipped."""
    end = suffixes.end(1) if (suffixes := _SUFFIX_CHOICE.search(glob)) else len(glob)
    return [choice + glob[end:] for choice in choices(glob[:end])]
