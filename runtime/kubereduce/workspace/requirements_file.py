"""Find the files that a job's requirements include with `-r` and `-c`."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kubereduce.errors import JobError
from kubereduce.spec import JobSpec

_INCLUDE = re.compile(
    r"\s*(?:(-r|--requirement)|-c|--constraint)[\s=]*+(?!\w+://)(.+?)(\s+#.*|\s*)"
)

# The names by which each file includes the next.
_Chain = tuple[str, ...]


class Requirements(NamedTuple):
    lines: list[str]
    constraints: list[str]


def with_requirement_files(spec: JobSpec, folder: Path) -> JobSpec:
    """Make side files of the included files that are in `folder` or in the current one.

    Any others must be among the job's code or side files already.
    """
    if not spec.program.requirements:
        return spec
    side_files = []

    def ship(base: Path, chain: _Chain) -> Path:
        file = _path_in(base, chain)
        side_files.append(f"{file.resolve()}#{_side_name(chain)}")
        return file

    for line in "\n".join(spec.program.requirements).splitlines():
        if match := _INCLUDE.fullmatch(line):
            for base in [each for each in (folder, Path.cwd()) if (each / match[2]).is_file()][:1]:
                _expand([line], partial(ship, base), (), spec.program_field)
    program = spec.program.model_copy(update={"files": [*spec.program.files, *side_files]})
    return spec.model_copy(update={spec.program_field: program})


def read_requirements(spec: JobSpec, working_folder: Path) -> Requirements:
    """Return the lines, with those of the included files in place of the lines that name them."""

    def find(chain: _Chain) -> Path:
        shipped = working_folder / _side_name(chain)
        return shipped if shipped.exists() else _path_in(working_folder, chain)

    return _expand(spec.program.requirements, find, (), spec.program_field)


def _expand(
    lines: list[str], find: Callable[[_Chain], Path], chain: _Chain, field: str
) -> Requirements:
    found = Requirements([], [])
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not (match := _INCLUDE.fullmatch(line)):
            found.lines.extend(filter(None, [line]))
        elif match[2] not in chain:
            longer = (*chain, match[2])
            inner = _expand([_read(find(longer), match[2], field)], find, longer, field)
            (found.lines if match[1] else found.constraints).extend(inner.lines)
            found.constraints.extend(inner.constraints)
    return found


def _read(file: Path, name: str, field: str) -> str:
    try:
        return file.read_text("utf-8-sig")
    except UnicodeError:
        raise JobError(f"{field}.requirements includes {name}, which is not UTF-8") from None
    except OSError:
        raise JobError(
            f"{field}.requirements includes {name}, which was not found. Put it beside the "
            f"manifest or, for `kubectl apply`, among the job's code or its {field}.files."
        ) from None


def _path_in(folder: Path, chain: _Chain) -> Path:
    for name in chain[:-1]:
        folder = (folder / name).parent
    return folder / chain[-1]


def _side_name(chain: _Chain) -> str:
    return f".requirements-{hashlib.sha256(repr(chain).encode()).hexdigest()[:12]}"
