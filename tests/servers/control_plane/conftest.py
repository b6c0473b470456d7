import json

import pytest
import yaml

from tests.support.control_plane import Bench, Operator, install_crd
from tests.support.tools import ROOT


@pytest.fixture(scope="session")
def crd(api_server):
    install_crd(api_server)


@pytest.fixture(scope="session")
def chart_credentials(api_server, crd, tmp_path_factory):
    """Makes a kubeconfig with the rights that the chart gives the operator, and no more."""

    def chart_credentials(*values):
        kube = api_server.new_namespace()
        options = ["--show-only=templates/rbac.yaml", *(f"--set={value}" for value in values)]
        rendered = kube.helm("template", kube.namespace, ROOT / "charts/kubereduce", *options)
        objects = list(filter(None, yaml.safe_load_all(rendered.stdout)))
        for each in objects:
            kube.within(each["metadata"].get("namespace", kube.namespace)).apply(each)
        account = next(each for each in objects if each["kind"] == "ServiceAccount")
        token = kube.kubectl("create", "token", account["metadata"]["name"]).stdout.strip()
        config = json.loads(kube.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        path = tmp_path_factory.mktemp("credentials") / "kubeconfig"
        path.write_text(json.dumps(config))
        return path

    return chart_credentials


@pytest.fixture(scope="session")
def operator_kubeconfig(chart_credentials):
    return chart_credentials()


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

    def new_operator(kubeconfig=operator_kubeconfig, **settings):
        return Operator(kubeconfig, tmp_path, namespaces=bench.namespace, **settings)

    return new_operator
