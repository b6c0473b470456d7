"""docs/production.md, run from top to bottom."""

import base64
import os
import re
import shutil

import pytest

from tests.kind.jobs import CLUSTER
from tests.support.commands import KUBEREDUCE
from tests.support.tools import ROOT, TOOLS, run

PAGE = (ROOT / "docs/production.md").read_text()
CHECKOUT = ["Dockerfile", "LICENSE", "README.md", "pyproject.toml", "requirements.txt"]
CHECKOUT += ["charts", "operator", "runtime"]

# With no registry to push to, hand the image to a node.
PUSH_TO_KIND = f"""
docker() {{
  case $1 in
    push) kind load docker-image --name {CLUSTER} --nodes {CLUSTER}-worker "$2" ;;
    *) command docker "$@" ;;
  esac
}}
"""


@pytest.fixture
def outside_store(kube):
    """The chart's MinIO once more, but apart from the release."""
    store = kube.new_namespace()
    chart = [ROOT / "charts/kubereduce", "--values", ROOT / "tests/kind/values.yaml"]
    only = ["--show-only=templates/minio.yaml", "--show-only=templates/secrets.yaml"]
    own_namespace = f"--set=jobNamespaces={{{store.namespace}}}"
    store.kubectl("apply", "-f-", input=store.helm("template", *chart, *only, own_namespace).stdout)
    store.kubectl("wait", "--for=condition=Available", "--timeout=120s", "deployments", "--all")
    secret = store.get("secret", "kubereduce-storage")["data"]
    yield {name: base64.b64decode(value).decode() for name, value in secret.items()}
    kube.kubectl("delete", "namespace", "--ignore-not-found", store.namespace, "analytics")


@pytest.fixture
def one_worker(kube):
    """Loading an image is slow, so spare the other worker."""
    kube.kubectl("cordon", f"{CLUSTER}-worker2")
    yield
    kube.kubectl("uncordon", f"{CLUSTER}-worker2")


def test_every_command_on_the_page_works(one_worker, outside_store, uninstalled, tmp_path):
    for name in CHECKOUT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / ".dockerignore", tmp_path)
    script = PUSH_TO_KIND
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.S | re.M):
        if language == "sh":
            script += block
        else:
            file = tmp_path / block.splitlines()[0].removeprefix("# ")
            file.parent.mkdir(exist_ok=True)
            file.write_text(block)
    variables = {
        "IMAGE": "registry.example.com/kubereduce",
        "S3_ENDPOINT": outside_store["AWS_ENDPOINT_URL"],
        "S3_KEY": outside_store["AWS_ACCESS_KEY_ID"],
        "S3_SECRET": outside_store["AWS_SECRET_ACCESS_KEY"],
        "BUCKET": "data",
        "PATH": f"{KUBEREDUCE.parent}:{TOOLS / 'bin'}:{os.environ['PATH']}",
    }

    with uninstalled():
        shown = run(
            "bash", "-euxo", "pipefail", "-c", script, cwd=tmp_path, env=os.environ | variables
        )

    longest = max(map(len, (ROOT / "LICENSE").read_text().splitlines()))
    assert f"longest line\t{longest}\n" in shown.stdout
    assert re.search(r"^longest-\S+ +Succeeded", shown.stdout, re.M)
    assert 'kubereduce_jobs{phase="Succeeded"} 1' in shown.stdout
