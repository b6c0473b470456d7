import json

import pytest
import yaml

from tests.support.control_plane import IMAGE, Bench, Operator, install_crd
from tests.support.tools import ROOT


@pytest.fixture(scope="session")
def crd(api_server):
    install_crd(api_server)


@pytest.fixture(scope="session")
def operator_kubeconfig(api_server, crd, tmp_path_factory):
    """Credentials with the rights that the chart gives the operator, and no more."""
    kube = api_server.new_namespace()
    chart = ROOT / "charts/kubereduce"
    rendered = kube.helm("template", kube.namespace, chart, "--show-only=templates/rbac.yaml")
    objects = list(filter(None, yaml.safe_load_all(rendered.stdout)))
    kube.apply(*objects)
    account = next(each for each in objects if each["kind"] == "ServiceAccount")
    token = kube.kubectl("create", "token", account["metadata"]["name"]).stdout.strip()
    config = json.loads(kube.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    path = tmp_path_factory.mktemp("operator") / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


@pytest.fixture
def bench(kube, crd):
    return Bench(kube)


@pytest.fixture(scope="module")
def shared_operator(operator_kubeconfig, tmp_path_factory):
    """Serves all namespaces."""
    folder = tmp_path_factory.mktemp("operator")
    with Operator(operator_kubeconfig, folder, stall_grace_seconds=4) as operator:
        yield operator


@pytest.fixture
def new_operator(operator_kubeconfig, bench, tmp_path):
    """Makes operators that are confined to the test's namespace."""

    def new_operator(image=IMAGE, **settings):
        settings = {"image": image, "namespaces": bench.namespace} | settings
        return Operator(operator_kubeconfig, tmp_path, **settings)

    return new_operator
