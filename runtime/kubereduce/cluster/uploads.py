"""Putting a job's local files in the store, under their own absolute paths.

With the whole tree mirrored, globs, names and the order of files mean there what they mean here.
"""

from collections import Counter

from kubereduce.cluster.transfer import Copy, files_at
from kubereduce.errors import JobError
from kubereduce.formats.listing import list_inputs
from kubereduce.manifest import with_paths
from kubereduce.output.layout import SUCCESS
from kubereduce.spec import Input, JobSpec
from kubereduce.storage import Entry, is_remote, join
from kubereduce.workspace.code import is_code


def local_paths(spec: JobSpec) -> list[str]:
    found: list[str] = []

    def note(path: str) -> str:
        found.append(path)
        return path

    with_paths(spec, note)
    return [path for path in found if not is_remote(path)]


def mirrored(spec: JobSpec, mirror: str) -> JobSpec:
    exclude = [mirror + glob if glob.startswith("/") else glob for glob in spec.input.exclude]
    spec = spec.model_copy(update={"input": spec.input.model_copy(update={"exclude": exclude})})
    return with_paths(spec, lambda path: path if is_remote(path) else mirror + path)


def uploads_for(spec: JobSpec, mirror: str) -> list[Copy]:
    """Only what the job would read. Its output must be in the store already."""
    code = spec.code.path if spec.code else None
    side_files = Counter(local_paths(spec)) - Counter([*spec.input.paths, code or ""])
    files = [file for path in spec.input.paths for file in _inputs(path, spec.input)]
    files += [file for path in side_files for file in _files(path)]
    if code and not is_remote(code):
        files += [file for file in _files(code) if is_code(file.path.removeprefix(code))]
    return [Copy(file, mirror + file.path) for file in dict.fromkeys(files)]


def _inputs(path: str, source: Input) -> list[Entry]:
    if is_remote(path):
        return []
    # No files and no error: an earlier job's empty output, which its summary alone stands for.
    return list_inputs(source.model_copy(update={"paths": [path]})) or _files(join(path, SUCCESS))


def _files(path: str) -> list[Entry]:
    if files := files_at(path):
        return files
    raise JobError(f"{path} does not exist")
