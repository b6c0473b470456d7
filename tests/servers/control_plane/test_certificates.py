"""Older EKS clusters' certificates have no key identifiers, which Python refuses by default.

A relay with such a certificate stands before the real API server. It also demands a client's.
"""

import json
import select
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from kubereduce.kube.api import Api, UnreachableError
from tests.support.processes import LOOPBACK
from tests.support.tools import run

AUTHORITY = "basicConstraints=critical,CA:TRUE"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")

    def openssl(command):
        run("openssl", *command.split(), cwd=folder)

    def issue(name, extension, issuer=None):
        no_identifiers = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none"
        (folder / "extensions").write_text(f"{extension}\n{no_identifiers}\n")
        openssl(f"ecparam -genkey -name prime256v1 -out {name}.key")
        openssl(f"req -new -key {name}.key -subj /CN={name if issuer else 'kubernetes'} -out csr")
        signer = f"-CA {issuer}.crt -CAkey {issuer}.key" if issuer else f"-key {name}.key"
        openssl(f"x509 -req -in csr {signer} -extfile extensions -out {name}.crt")

    issue("ca", AUTHORITY)
    issue("other-ca", AUTHORITY)
    issue("client", "extendedKeyUsage=clientAuth", "ca")
    issue("server", f"subjectAltName=IP:{LOOPBACK}", "ca")
    issue("misnamed", "subjectAltName=DNS:other.invalid", "ca")
    issue("stranger", f"subjectAltName=IP:{LOOPBACK}", "other-ca")
    return folder


@pytest.fixture
def old_cluster(kube, certificates, tmp_path, monkeypatch):
    """Starts a relay that shows the named certificate, and returns its kubeconfig."""
    config = json.loads(kube.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    port = urlsplit(cluster["server"]).port
    inner = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    inner.load_verify_locations(cluster["certificate-authority"])
    outer = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    outer.load_verify_locations(certificates / "ca.crt")
    outer.verify_mode = ssl.CERT_REQUIRED

    class Relay(BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                outer.wrap_socket(self.request, server_side=True) as near,
                inner.wrap_socket(socket.socket(), server_hostname=LOOPBACK) as far,
            ):
                far.connect((LOOPBACK, port))
                relay(near, far)

    def start(name="server"):
        outer.load_cert_chain(certificates / f"{name}.crt", certificates / f"{name}.key")
        server = held.enter_context(ThreadingTCPServer((LOOPBACK, 0), Relay))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        held.callback(server.shutdown)
        cluster["server"] = f"https://{LOOPBACK}:{server.server_address[1]}"
        cluster["certificate-authority"] = str(certificates / "ca.crt")
        config["users"][0]["user"] |= {
            "client-certificate": str(certificates / "client.crt"),
            "client-key": str(certificates / "client.key"),
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    with ExitStack() as held:
        yield start


def relay(near, far):
    # A record may hold no data, so a read must not wait for more.
    while True:
        for source in select.select([near, far], [], [])[0]:
            source.setblocking(False)
            try:
                data = source.recv(2**16)
            except ssl.SSLWantReadError:
                continue
            finally:
                source.setblocking(True)
            if not data:
                return
            (far if source is near else near).sendall(data)


def open_tunnel():
    Api().websocket("/api/v1/namespaces/default/pods/absent/portforward", ports=1)


def test_the_command_reaches_an_older_cluster(old_cluster):
    old_cluster()
    assert Api().get("/version")["major"] == "1"
    with pytest.raises(UnreachableError, match='pods "absent" not found'):
        open_tunnel()


@pytest.mark.parametrize("certificate", ["misnamed", "stranger"])
def test_the_command_refuses_another_name_or_authority(old_cluster, certificate):
    old_cluster(certificate)
    for request in (lambda: Api().get("/version"), open_tunnel):
        with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
            request()


def test_the_operator_watches_an_older_cluster(old_cluster, bench, new_operator):
    # With no resync to come, only kopf's watches can tell it of the job and of the plan's end.
    with new_operator(old_cluster(), resync_seconds=3600):
        bench.start_mapping(maps=1)
        assert bench.pod("s1-map-0-0")
