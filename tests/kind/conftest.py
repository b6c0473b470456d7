"""One kind cluster for the whole tier, made by `make cluster` as a newcomer would make it."""

import base64
import os
import shutil
from contextlib import contextmanager

import pytest

from kubereduce.client.port_forward import Service, forwarded
from kubereduce.kube.api import Api
from tests.kind.jobs import CLUSTER, Gate, Jobs, PodHistory, until
from tests.support.kubernetes import Kube
from tests.support.s3 import S3Server
from tests.support.tools import ROOT, run, tool


@pytest.fixture(scope="session")
def make_cluster(request, tmp_path_factory):
    """The kubeconfig, and what `make cluster` printed."""
    if not shutil.which("docker") or run("docker", "info", check=False).returncode:
        give_up = pytest.fail if request.config.option.require_kind else pytest.skip
        give_up("the kind tests need a running Docker")
    kubeconfig = tmp_path_factory.mktemp("kind") / "kubeconfig"
    env = {**os.environ, "KUBECONFIG": str(kubeconfig)}

    def delete():
        if not request.config.option.keep_cluster:
            run(tool("kind"), "delete", "cluster", "--name", CLUSTER, env=env)

    delete()
    request.addfinalizer(delete)
    return kubeconfig, run("make", "cluster", f"CLUSTER={CLUSTER}", cwd=ROOT, env=env).stdout


@pytest.fixture(scope="session")
def cluster(make_cluster):
    kube = Kube(make_cluster[0])
    restricted = "pod-security.kubernetes.io/enforce=restricted"
    kube.kubectl("label", "--overwrite", "namespace", "default", "kubereduce", restricted)
    return kube


@pytest.fixture
def kube(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return cluster


@pytest.fixture
def bucket(kube):
    """A fresh bucket in the chart's MinIO."""
    secret = kube.get("secret", "kubereduce-storage")["data"]
    keys = [secret["AWS_ACCESS_KEY_ID"], secret["AWS_SECRET_ACCESS_KEY"]]
    with forwarded(Api(), Service("kubereduce-minio", "kubereduce", 9000)) as address:
        # MinIO closes an idle connection, which a forwarded port shows only at the next request.
        decoded = (base64.b64decode(key).decode() for key in keys)
        yield S3Server(f"http://{address}", *decoded, tries=2).new_bucket()


@pytest.fixture
def jobs(kube, bucket, request):
    """A failure's report shows the state of the cluster."""
    yield Jobs(kube, bucket)
    state = kube.kubectl("get", "mrj,pods", "--output=wide").stdout
    events = kube.kubectl("events").stdout.splitlines(keepends=True)[-40:]
    request.node.add_report_section("teardown", "cluster", state + "".join(events))
    kube.kubectl("delete", "mrj", "--all")


@pytest.fixture
def gate(bucket):
    return Gate(bucket)


@pytest.fixture
def pod_history(kube, tmp_path):
    with PodHistory(kube, tmp_path / "pods.jsonl") as history:
        yield history


@pytest.fixture
def uninstalled(kube):
    """A context manager: the chart is gone inside it, and is then installed as it was."""
    release = kube.within("kubereduce")

    @contextmanager
    def uninstalled():
        values = release.helm("get", "values", "kubereduce", "--output=yaml").stdout
        release.helm("uninstall", "kubereduce", "--cascade=foreground")
        # Helm's own wait may end, or fail, while they are still being deleted.
        until(lambda: not release.get("deployments,services")["items"], "the release to go")
        try:
            yield
        finally:
            chart = ROOT / "charts/kubereduce"
            install = ["upgrade", "--install", "--reset-values", "--values=-", "--wait"]
            release.helm(*install, "kubereduce", chart, input=values)

    return uninstalled
