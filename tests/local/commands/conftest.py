import subprocess
import textwrap

import pytest

from tests.support.commands import KUBEREDUCE


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("AWS_ENDPOINT_URL")

    def run(*arguments, exits=0, **options):
        command = [KUBEREDUCE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == exits, done.stderr
        return done

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text(textwrap.dedent(text).removeprefix("\n"))
        return file

    return write
