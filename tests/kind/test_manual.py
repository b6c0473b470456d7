"""The commands that the README and the production page show for a cluster."""

import base64
import os
import re
import shutil

import pytest

from tests.kind.jobs import CLUSTER
from tests.support.commands import KUBEREDUCE, parts_in
from tests.support.tools import ROOT, TOOLS, run

CHECKOUT = ["Dockerfile", "LICENSE", "README.md", "pyproject.toml", "requirements.txt"]
CHECKOUT += [".dockerignore", ".python-version", "charts", "examples", "operator", "runtime"]
CHECKOUT += ["scripts"]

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


@pytest.fixture
def checkout(tmp_path):
    for name in CHECKOUT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    return tmp_path


def follow(page, checkout, **variables):
    """Write the page's files and run its commands, but for make's. Returns what they print."""
    script = PUSH_TO_KIND
    for language, block in re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M
    ):
        if language == "sh" and not block.startswith("make "):
            script += block
        elif named := re.match(r"# (\S+)\n", block):
            (checkout / named[1]).parent.mkdir(exist_ok=True)
            (checkout / named[1]).write_text(block)
    variables["PATH"] = f"{KUBEREDUCE.parent}:{TOOLS / 'bin'}:{os.environ['PATH']}"
    env = os.environ | variables
    return run("bash", "-euxo", "pipefail", "-c", script, cwd=checkout, env=env).stdout


def test_the_cluster_commands_of_the_readme_work(jobs, checkout):
    shown = follow("README.md", checkout)
    salaries = run(KUBEREDUCE, "run", ROOT / "examples/salaries/job.yaml", "--output=-").stdout
    assert salaries
    assert shown.endswith(salaries)
    assert b"reads\t2\n" in parts_in(checkout / "counts-2")["part-r-00000"]


@pytest.mark.long
def test_the_production_page_works_from_top_to_bottom(
    one_worker, outside_store, uninstalled, checkout
):
    with uninstalled():
        shown = follow(
            "docs/production.md",
            checkout,
            IMAGE="registry.example.com/kubereduce",
            S3_ENDPOINT=outside_store["AWS_ENDPOINT_URL"],
            S3_KEY=outside_store["AWS_ACCESS_KEY_ID"],
            S3_SECRET=outside_store["AWS_SECRET_ACCESS_KEY"],
            BUCKET="data",
        )

    longest = max(map(len, (ROOT / "LICENSE").read_text().splitlines()))
    assert f"longest line\t{longest}\n" in shown
    assert re.search(r"^longest-\S+ +Succeeded", shown, re.M)
    assert 'kubereduce_jobs{phase="Succeeded"} 1' in shown
