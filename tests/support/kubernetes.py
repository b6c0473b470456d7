"""A Kubernetes API server as a process, and kubectl and helm aimed at any cluster."""

import json
import secrets
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.processes import LOOPBACK, Server, free_ports
from tests.support.tools import run, tool


@dataclass(frozen=True)
class Kube:
    """One namespace of one cluster."""

    kubeconfig: Path
    namespace: str = "default"

    def kubectl(self, *arguments, **options):
        return run(tool("kubectl"), *self._target, *arguments, **options)

    def helm(self, *arguments, **options):
        return run(tool("helm"), *self._target, *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json").stdout)

    def apply(self, *objects, **options):
        listing = {"apiVersion": "v1", "kind": "List", "items": objects}
        return self.kubectl("apply", "-f", "-", input=json.dumps(listing), **options)

    def within(self, namespace):
        return replace(self, namespace=namespace)

    def new_namespace(self):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.kubectl("create", "namespace", name)
        return self.within(name)

    def api_client(self):
        from kubernetes import config

        return config.new_client_from_config(str(self.kubeconfig))

    @property
    def _target(self):
        return ["--kubeconfig", self.kubeconfig, "--namespace", self.namespace]


@contextmanager
def api_server(folder):
    """etcd and kube-apiserver alone: nothing schedules or runs pods, or collects garbage."""
    client_port, peer_port, port = free_ports(3)
    clients, peers = f"http://{LOOPBACK}:{client_port}", f"http://{LOOPBACK}:{peer_port}"
    etcd = [
        *(tool("etcd"), "--data-dir=etcd", "--unsafe-no-fsync"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        f"--initial-cluster=default={peers}",
    ]
    # The server makes this key for its certificate, and it will do for signing tokens too.
    key = "certs/apiserver.key"
    apiserver = [
        *(tool("kube-apiserver"), f"--etcd-servers={clients}", "--cert-dir=certs"),
        *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        "--service-account-issuer=https://kubernetes.default.svc",
        # No controller is there to give a namespace its default service account.
        "--disable-admission-plugins=ServiceAccount",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    ]
    kube = Kube(_write_credentials(folder, port))

    def is_ready():
        questions = (["--raw=/readyz"], ["namespace", "default"])
        return all(kube.kubectl("get", *each, check=False).returncode == 0 for each in questions)

    with (
        Server(etcd, ready=lambda: True, log=folder / "etcd.log"),
        Server(apiserver, ready=is_ready, log=folder / "apiserver.log"),
    ):
        yield kube


def _write_credentials(folder, port):
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {
        "server": f"https://{LOOPBACK}:{port}",
        "certificate-authority": str(folder / "certs/apiserver.crt"),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig = folder / "kubeconfig"
    kubeconfig.touch(0o600)
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig
