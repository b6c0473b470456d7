"""Find the programs and the side files that a command's words name."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from kubereduce.spec.base import source_and_name

_WORD = re.compile(r"""(?:[^\s|&;<>()'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""", re.DOTALL)
_OPTION_OR_VARIABLE = re.compile(r"([\w-]+=)?(.*)", re.DOTALL)


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))


def programs_in(command: str) -> Iterator[str]:
    """Yield the first word of each simple command."""
    end, is_first = 0, True
    for word in _WORD.finditer(command):
        is_first |= bool(re.search(r"[|&;(\n]", command[end : word.start()]))
        end = word.end()
        if is_first and not re.fullmatch(r"\w+=.*|env|exec|do|then|else|time", word[0]):
            is_first = False
            yield _unquoted(word[0])


def with_side_file_names(command: str, files: list[str], absolute: Callable[[str], str]) -> str:
    """Put `./NAME` for each word that is a side file's path, since a task has only its copy."""
    names = {
        os.path.normpath(source): name or PurePath(source).name
        for source, name in map(source_and_name, files)
    }

    def renamed(word: re.Match[str]) -> str:
        match = _OPTION_OR_VARIABLE.fullmatch(word[0])
        assert match
        path = _unquoted(match[2])
        is_in_working_folder = os.path.normpath(path).partition("/")[0] in names.values()
        if "/" not in path or ":/" in path or is_in_working_folder:
            return word[0]
        whole = Path(os.path.normpath(absolute(path)))
        for source in (whole, *whole.parents):
            # Below a folder, only what exists is a path: `s/a/b/` is not one.
            if str(source) in names and (source == whole or os.path.lexists(whole)):
                copy = PurePath(names[str(source)], whole.relative_to(source))
                return (match[1] or "") + shlex.quote(f"./{copy}")
        return word[0]

    return _WORD.sub(renamed, command)
