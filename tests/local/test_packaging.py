"""What a user installs works away from the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.tools import ROOT, run

UV = Path(sys.executable).with_name("uv")

JOB = """
def mapper(offset, line):
    yield line, 1

def reducer(line, ones):
    yield line, sum(ones)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in ["init"], ["add", "."], [*author, "commit", "--message=test"]:
        run("git", *command, cwd=folder)
    return folder


def from_a_wheel(repository, python):
    run(UV, "build", "--out-dir", python.parents[1] / "dist", repository)
    (wheel,) = (python.parents[1] / "dist").glob("*.whl")
    run(UV, "pip", "install", "--python", python, "-c", ROOT / "requirements.txt", wheel)


def from_a_git_url(repository, python):
    # uv has the dependencies at hand, which spares pip the download.
    run(UV, "pip", "install", "--python", python, "-r", ROOT / "requirements.txt", "pip")
    run(python, "-m", "pip", "install", f"git+{repository.as_uri()}")


@pytest.mark.parametrize("install", [from_a_wheel, from_a_git_url])
def test_an_installed_kubereduce_runs_a_job_outside_the_checkout(install, repository, tmp_path):
    programs = tmp_path / "venv/bin"
    run(UV, "venv", "--python", sys.executable, programs.parent)
    install(repository, programs / "python")
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "in.txt").write_text("b\na\nb\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    for command in "kubereduce", "kubectl-mapreduce":
        done = run(programs / command, "run", "job.py", "--input=in.txt", cwd=tmp_path, env=env)
        assert done.stdout == "a\t1\nb\t2\n"
    (package,) = programs.parent.glob("lib/*/site-packages/kubereduce")
    shipped = {file.relative_to(package) for file in package.rglob("*")}
    source = repository / "runtime/kubereduce"
    assert {file.relative_to(source) for file in source.rglob("*")} <= shipped
    run(programs / "python", "-c", "import kubereduce.client.targets", cwd=tmp_path, env=env)
