"""Give a streaming job's commands a Python that sees the job's packages."""

import re
import site
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

# An installer writes the second form where the interpreter's path is too long for the first.
_PYTHON_SCRIPT = re.compile(rb"#!.*python|#!/bin/sh\n'{3}exec'")


def create_environment(packages: Path | None) -> Path:
    """Return a folder for PATH, with `python`, `python3` and the packages' console scripts.

    PYTHONPATH would skip `.pth` files, and offer the packages to Pythons of other versions.
    """
    root = Path(tempfile.mkdtemp())
    venv.create(root, symlinks=True)
    # The runtime's own packages, such as NumPy, are not installed a second time.
    runtime = [*site.getsitepackages(), site.getusersitepackages()]
    folders = [str(packages)] * bool(packages) + [each for each in runtime if each in sys.path]
    Path(sysconfig.get_path("purelib", "venv", {"base": str(root)}), "job.pth").write_text(
        "".join(f"import site; site.addsitedir({folder!a})\n" for folder in folders)
    )
    for script in packages.glob("bin/*") if packages else ():
        if (command := root / "bin" / script.name).exists() or not script.is_file():
            continue
        with script.open("rb") as file:
            is_python = _PYTHON_SCRIPT.match(file.read(256))
        if is_python:  # It names the Python that installed it, which does not see the packages.
            command.write_bytes(b"#!/usr/bin/env python3\n" + script.read_bytes())
            command.chmod(0o755)
        else:
            command.symlink_to(script)
    return root / "bin"
