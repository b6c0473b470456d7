"""Fetch the programs that the tests run from conda-forge, each on first use, into `.tools/`.

`python -m tests.support.tools helm kind` does so from a shell.
"""

import fcntl
import subprocess
import sys
from pathlib import Path

from scripts import conda_install

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"

PACKAGES = {
    "actionlint": "actionlint=1.7",
    "etcd": "etcd",
    "helm": "kubernetes-helm=4",
    "kind": "kubernetes-kind=0.31",
    "kube-apiserver": "kubernetes-server=1.34",
    "kubectl": "kubernetes-client=1.34",
    "minio": "minio-server",
    "weed": "seaweedfs=4",
}


class UnavailableError(Exception):
    """conda-forge has no build of a program for this platform."""


def tool(name):
    """The path of the program, which is also in `.tools/bin` afterwards."""
    link = TOOLS / "bin" / name
    link.parent.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not link.exists():
            print(f"Fetching {name} from conda-forge", file=sys.stderr)
            _install(PACKAGES[name], TOOLS / name)
            link.unlink(missing_ok=True)
            link.symlink_to(Path("..", name, "bin", name))
    return str(link)


def run(*command, check=True, **options):
    """Run a command to its end. A failure shows what it printed."""
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if check and done.returncode:
        raise AssertionError(f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def _install(package, prefix):
    """In a process of its own, since rattler's threads can crash the interpreter as it exits."""
    done = run(sys.executable, "-P", conda_install.__file__, package, prefix, check=False)
    if done.returncode == conda_install.NO_SUCH_BUILD:
        raise UnavailableError(f"conda-forge has no {package} for this machine")
    if done.returncode:  # A download that broke off resumes from rattler's cache.
        run(*done.args)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        tool(name)
