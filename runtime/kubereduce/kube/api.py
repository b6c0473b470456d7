"""Send plain JSON requests to the API server, and raise errors that say what to do."""

import hashlib
import json
import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from kubernetes import client, config
from kubernetes.stream.ws_client import create_websocket, get_websocket_url
from urllib3.exceptions import HTTPError
from websocket import WebSocket, WebSocketException

from kubereduce.errors import KubereduceError, UsageError
from kubereduce.k8s_names import API_VERSION, PLURAL

Object = dict[str, Any]

CONNECTIONS = 16
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 70


class NoClusterError(UsageError):
    """There is no kubeconfig, and this is not a pod."""


class UnreachableError(KubereduceError):
    """The API server did not answer, and may yet."""


class ApiError(KubereduceError):
    """The API server answered with an error."""

    def __init__(self, code: int, body: bytes) -> None:
        status = _status_in(body)
        self.code, self.reason = code, str(status.get("reason", ""))
        self.message = str(status.get("message") or f"HTTP {code}")
        super().__init__(f"the cluster answered: {self.message}")


class RefusalError(ApiError):
    """The same request would be refused again."""


class ServerBusyError(ApiError, UnreachableError):
    """The server is overloaded or failing, so the request may or may not have taken effect."""


def api_path(plural: str, namespace: str | None, *parts: str) -> str:
    """Return the path of jobs, or of a core resource. With no namespace it is that of all."""
    names = [*(("namespaces", namespace) if namespace else ()), plural, *parts]
    root = f"/apis/{API_VERSION}" if plural == PLURAL else "/api/v1"
    return root + "".join("/" + quote(name, safe="") for name in names)


class Api:
    """This finds the cluster as kubectl does: in KUBECONFIG, ~/.kube/config or the pod it runs in.

    The client's typed calls reject fields that they do not know, so we use its inner calls on
    plain dicts. That is why pyproject.toml bounds its version.
    """

    def __init__(self, context: str | None = None, answer_seconds: int = _ANSWER_SECONDS) -> None:
        self._answer_seconds = answer_seconds
        settings = client.Configuration()
        settings.connection_pool_maxsize = CONNECTIONS
        try:
            kubeconfig = _kubeconfig()
            self.in_pod = not kubeconfig and not context and _OWN_NAMESPACE.exists()
            if self.in_pod:
                config.load_incluster_config(settings)
                self.default_namespace = _OWN_NAMESPACE.read_text()
            elif kubeconfig and (context or kubeconfig.value.get("current-context")):
                loader = config.kube_config.KubeConfigLoader(
                    kubeconfig, active_context=context, config_base_path=None
                )
                loader.load_and_set(settings)
                current = loader.current_context["context"]
                self.default_namespace = current.get("namespace", "default")
            else:
                raise NoClusterError(
                    "no cluster is configured. Set KUBECONFIG, or make one with `make cluster`."
                )
            tls = _tls_context(settings)
        except (config.ConfigException, yaml.YAMLError, OSError) as error:
            raise UsageError(f"cannot use the kubeconfig: {error}") from None
        settings.retries = False
        self.address: str = settings.host
        # In a pod every cluster has the same address, but each has its own certificate authority.
        authority = Path(settings.ssl_ca_cert).read_bytes().strip() if settings.ssl_ca_cert else b""
        self.identity = hashlib.sha256(authority or self.address.encode()).hexdigest()
        self._client = client.ApiClient(settings)
        if tls:
            # The context has these files already. Threads must not load them into it again.
            self._client.rest_client.pool_manager.connection_pool_kw.update(
                ssl_context=tls, ca_certs=None, cert_file=None, key_file=None
            )

    def get(self, path: str, **query: object) -> Any:
        return self.send("GET", path, None, **query)

    def send(self, method: str, path: str, body: object, **query: object) -> Any:
        with self._answer(method, path, body, query, self._answer_seconds) as answer:
            return json.loads(answer.data)

    def find(self, path: str) -> Any:
        """Return the object, or None if there is none."""
        try:
            return self.get(path)
        except RefusalError as error:
            if error.code != 404:
                raise
            return None

    def watch(
        self, path: str, seconds: int = _ANSWER_SECONDS - 10, /, **query: object
    ) -> Iterator[Any]:
        """Yield events until the server ends the watch."""
        query |= {"watch": "true", "timeoutSeconds": seconds}
        with self._answer("GET", path, None, query, _ANSWER_SECONDS) as answer:
            yield from map(json.loads, answer)

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
        """Return the answer as it comes, however long that takes."""
        with self._answer("GET", path, None, query, None) as answer:
            yield from answer.stream()

    def websocket(self, path: str, **query: object) -> WebSocket:
        _, url, headers, _, _ = self._request("GET", path, None, query)
        headers["sec-websocket-protocol"] = "v4.channel.k8s.io"
        try:
            return create_websocket(self._client.configuration, get_websocket_url(url), headers)
        except (WebSocketException, OSError) as error:
            reason = getattr(error, "resp_body", None)
            message = _status_in(reason).get("message") if reason else error
            raise UnreachableError(str(message)) from None

    @contextmanager
    def _answer(
        self, method: str, path: str, body: object, query: dict[str, object], patience: int | None
    ) -> Iterator[Any]:
        request = self._request(method, path, body, query)
        try:
            sent = self._client.call_api(*request, _request_timeout=(_CONNECT_SECONDS, patience))
            with closing(sent.response) as answer:
                if answer.status >= 300:
                    is_busy = answer.status == 429 or answer.status >= 500
                    raise (ServerBusyError if is_busy else RefusalError)(answer.status, answer.data)
                yield answer
        except (HTTPError, client.ApiException) as error:
            raise UnreachableError(f"cannot reach the cluster at {self.address}: {error}") from None

    def _request(self, method: str, path: str, body: object, query: dict[str, object]) -> Any:
        patch = "json-patch+" if isinstance(body, list) else "merge-patch+"
        media_type = f"application/{patch if method == 'PATCH' else ''}json"
        return self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": media_type},
            body=body,
            auth_settings=["BearerToken"],
        )


def accept_older_authorities(context: ssl.SSLContext) -> ssl.SSLContext:
    """Python wants key identifiers in certificates, which older EKS clusters' lack.

    The chain, the dates and the name are still verified, as they are by kubectl.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _tls_context(settings: client.Configuration) -> ssl.SSLContext | None:
    """Return a context that trusts only the cluster's own authority, if it has one."""
    if not (settings.verify_ssl and settings.ssl_ca_cert):
        return None
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return accept_older_authorities(context)


def _kubeconfig() -> Any:
    """Merge all the files. The client's own loader reads KUBECONFIG only once, on import."""
    paths = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    files = [path for each in paths if (path := Path(each).expanduser()).is_file()]
    filled = os.pathsep.join(str(file) for file in files if file.stat().st_size)
    return config.kube_config.KubeConfigMerger(filled).config


def _status_in(body: bytes) -> Object:
    try:
        return dict(json.loads(body))
    except ValueError, TypeError:
        return {"message": body.decode(errors="replace").strip()}
