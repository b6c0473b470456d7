"""The plan copies a job's code once, so that later edits change nothing. Tasks import the copy."""

import importlib.util
import io
import sys
import zipfile
from importlib import import_module
from pathlib import Path
from types import ModuleType

from kubereduce.errors import JobError, MissingObjectError
from kubereduce.spec import JobSpec
from kubereduce.storage import copy, join, store_for
from kubereduce.storage.json_models import Document
from kubereduce.workspace.archives import unpack

_NOT_CODE = ("__pycache__", "__MACOSX", "node_modules", "site-packages", "venv")
_MAX_CODE_BYTES = 2**27


class CodeCopy(Document):
    # This is a script or a zip in the store, or None if the module is in the image.
    path: str | None = None
    module: str | None = None


def copy_code(spec: JobSpec, config_map_folder: str | None, folder: str) -> CodeCopy:
    code = spec.code
    assert code
    if code.inline is not None:
        return _saved(folder, "job.py", code.inline.encode(), None)
    if code.config_map:
        if config_map_folder is None:
            raise JobError(f"the manifest holds no ConfigMap named {code.config_map}")
        return _saved(folder, "code.zip", _zipped(config_map_folder, "", spec), code.module)
    if code.path is None:
        return CodeCopy(module=code.module)
    store, name = store_for(code.path), code.path.rstrip("/").rpartition("/")[2]
    if not name.endswith((".py", ".zip")):
        is_package = store.stat(join(code.path, "__init__.py"))
        content, name = _zipped(code.path, f"{name}/" if is_package else "", spec), "code.zip"
    else:
        try:
            content = store.read(code.path)
        except MissingObjectError as error:
            raise JobError(f"code.path: {error}") from None
    return _saved(folder, name, content, code.module)


def write_config_map(files: dict[str, bytes] | None, parent: Path) -> str | None:
    """Off the cluster, write the folder that a pod would have mounted."""
    if not files:
        return None
    folder = str(parent / "config-map")
    for name, content in files.items():
        store_for(folder).write(join(folder, name), content)
    return folder


def fetch_code(code: CodeCopy, folder: Path) -> None:
    if code.path:
        copy(code.path, str(file := folder / code.path.rpartition("/")[2]))
        if file.suffix != ".py":
            unpack(file, folder, file.name)


def import_code(code: CodeCopy, folder: Path) -> ModuleType:
    if code.path is None:
        sys.path.append(str(folder))
        return import_module(code.module or "")
    file = folder / code.path.rpartition("/")[2]
    if file.suffix == ".py":
        # The folder goes last on the path, so that a script called `csv.py` shadows nothing.
        sys.path.append(str(folder))
        return import_script(file)
    sys.path.insert(0, str(folder))
    with zipfile.ZipFile(file) as zipped:
        names = [name for name in zipped.namelist() if is_code(name)]
    if code.module:
        return import_module(code.module)
    entry = _entry_point(names)
    if "/" in entry:
        return import_module(entry.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    return import_script(folder / entry)


def import_script(file: Path) -> ModuleType:
    """Import the script as `job`, by which name pickles find its classes in other tasks."""
    spec = importlib.util.spec_from_file_location("job", file)
    assert spec and spec.loader
    module = sys.modules["job"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _entry_point(names: list[str]) -> str:
    scripts = [name for name in names if name.endswith(".py")]
    choices = (
        [name for name in scripts if name == "job.py"],
        [name for name in scripts if name.partition("/")[2] == "job.py"],
        [name for name in scripts if name.partition("/")[2] == "__init__.py" or "/" not in name],
    )
    for found in choices:
        if len(found) == 1:
            return found[0]
    raise JobError(
        "cannot tell which module of the code is the job. Call it job.py, or set code.module."
    )


def _saved(folder: str, name: str, content: bytes, module: str | None) -> CodeCopy:
    store_for(folder).write(join(folder, name), content)
    return CodeCopy(path=join(folder, name), module=module)


def _zipped(folder: str, prefix: str, spec: JobSpec) -> bytes:
    from kubereduce.workspace.code_folder import code_files

    store, packed = store_for(folder), io.BytesIO()
    if not (files := code_files(folder, spec)):
        raise JobError(f"code.path: {folder} is not a .py, a .zip or a folder of code")
    if sum(file.size for file in files.values()) > _MAX_CODE_BYTES:
        raise JobError(
            f"code.path: {folder} holds over {_MAX_CODE_BYTES // 2**20} MiB. "
            "Move the data out of it, to input.paths or code.files."
        )
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name in files:
            zipped.writestr(prefix + name, store.read(join(folder, name)))
    return packed.getvalue()


def is_code(name: str) -> bool:
    return not any(part.startswith(".") or part in _NOT_CODE for part in name.split("/"))
