"""Forward a local port to a Service in the cluster, as `kubectl port-forward` does."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, NamedTuple

from websocket import WebSocket, WebSocketException

from kubereduce.errors import KubereduceError
from kubereduce.kube.api import Api, UnreachableError, api_path

# A message's first byte is its channel: 0 for data and 1 for errors.
_DATA = b"\0"
_MESSAGE_BYTES = 2**18


class Service(NamedTuple):
    name: str
    namespace: str
    port: int


@contextmanager
def forwarded(api: Api, service: Service) -> Iterator[str]:
    """Yield `host:port`. Each connection finds a pod afresh, so the pod may be replaced."""
    try:
        # A missing right is better told now than as a broken connection later.
        _tunnel(api, service).close(timeout=0)
    except KubereduceError as error:
        where = f"{service.namespace}/{service.name}"
        raise KubereduceError(f"cannot forward a port to the store {where}: {error}") from None

    class Connection(BaseRequestHandler):
        def handle(self) -> None:
            # The client sees its connection close, and tries again.
            with (
                suppress(KubereduceError, WebSocketException, OSError),
                closing(_tunnel(api, service)) as tunnel,
            ):
                _relay(self.request, tunnel)

    with _Listener(("127.0.0.1", 0), Connection) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def _tunnel(api: Api, service: Service) -> WebSocket:
    pod, port = _ready_pod(api, service)
    tunnel = api.websocket(api_path("pods", service.namespace, pod, "portforward"), ports=port)
    for _channel in range(2):
        tunnel.recv()  # Each channel opens by naming its port.
    return tunnel


def _ready_pod(api: Api, service: Service) -> tuple[str, int]:
    spec = api.get(api_path("services", service.namespace, service.name))["spec"]
    targets = [each["targetPort"] for each in spec["ports"] if each["port"] == service.port]
    if not targets or not spec.get("selector"):
        raise KubereduceError(f"its Service has no pods behind port {service.port}")
    selector = ",".join(f"{label}={value}" for label, value in spec["selector"].items())
    for pod in api.get(api_path("pods", service.namespace), labelSelector=selector)["items"]:
        if _is_ready(pod):
            ports = [port for each in pod["spec"]["containers"] for port in each.get("ports", ())]
            numbers = {port.get("name"): port["containerPort"] for port in ports}
            return pod["metadata"]["name"], numbers.get(targets[0], targets[0])
    raise UnreachableError("none of its pods is ready")


def _is_ready(pod: Any) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def _relay(local: socket.socket, tunnel: WebSocket) -> None:
    """Relay one message at a time. The client library's own relay buffers without bound."""
    local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    remote: Any = tunnel.sock
    while True:
        decrypted = getattr(remote, "pending", int)()
        readable = [remote] if decrypted else select.select([local, remote], [], [])[0]
        if remote in readable:
            _, frame = tunnel.recv_data_frame(control_frame=True)
            if frame.opcode in (frame.OPCODE_PING, frame.OPCODE_PONG):
                continue
            if frame.opcode != frame.OPCODE_BINARY or frame.data[:1] != _DATA:
                return
            local.sendall(frame.data[1:])
        elif data := local.recv(_MESSAGE_BYTES):
            tunnel.send_binary(_DATA + data)
        else:
            return
