import shlex
from itertools import count

import pytest

from kubereduce.cli.streaming_command import manifest_of
from kubereduce.streaming.flags import Flags
from tests.support.engine import Job


@pytest.fixture
def stream(tmp_path, monkeypatch):
    """Runs Hadoop's flags on some bytes."""
    monkeypatch.chdir(tmp_path)
    numbers = count()

    def run(data, flags="", *more):
        if data is not None:
            (tmp_path / "in.csv").write_bytes(data)
            flags += " -input in.csv"
        arguments = [
            *shlex.split(flags),
            *more,
            "-output",
            f"out{next(numbers)}",
            "--set",
            "maxAttempts=1",
        ]
        return Job(manifest_of(Flags(arguments)).spec).run()

    return run
