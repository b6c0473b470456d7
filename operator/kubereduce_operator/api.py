"""Every call that the operator makes to the API server, on plain dicts."""

import asyncio
import json
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from kubernetes import client, config

from kubereduce.resource import API_VERSION, PLURAL

Object = dict[str, Any]

CONNECTIONS = 16
TIMEOUTS = (10, 30)
PAGE_SIZE = 200


class ApiError(Exception):
    """The server answered, and said no."""

    def __init__(self, code: int, body: bytes) -> None:
        try:
            status = json.loads(body)
        except ValueError:
            status = {"message": body.decode(errors="replace")}
        self.code = code
        self.reason: str = status.get("reason", "")
        super().__init__(status.get("message", f"HTTP {code}"))


class NotFoundError(ApiError):
    pass


def version_of(resource: Object) -> int:
    return int(resource["metadata"]["resourceVersion"])


def find_cluster() -> client.Configuration:
    """In kopf's order, so that both talk to the same server."""
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
    except config.ConfigException:
        config.load_kube_config(client_configuration=configuration)
    return configuration


class Api:
    """The client's typed calls reject fields that they do not know, so none is used."""

    def __init__(self, configuration: client.Configuration) -> None:
        configuration.connection_pool_maxsize = CONNECTIONS
        self._client = client.ApiClient(configuration)
        self._threads = ThreadPoolExecutor(CONNECTIONS)

    async def get(self, kind: str, namespace: str, name: str) -> Object | None:
        try:
            return await self._call("GET", f"{_path(kind, namespace)}/{name}")
        except NotFoundError:
            return None

    async def pages(self, kind: str, namespace: str | None, **query: str) -> AsyncIterator[Object]:
        query["limit"] = str(PAGE_SIZE)
        while True:
            page = await self._call("GET", f"{_path(kind, namespace)}?{urlencode(query)}")
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, kind: str, resource: Object) -> Object:
        return await self._call("POST", _path(kind, resource["metadata"]["namespace"]), resource)

    async def delete(self, kind: str, namespace: str, name: str, **options: Any) -> Object | None:
        """Returns the object as the deletion left it, or None if there was none."""
        with suppress(NotFoundError):
            return await self._call("DELETE", f"{_path(kind, namespace)}/{name}", options or None)
        return None

    async def write_status(self, job: Object, status: Object) -> Object:
        """Fails with a 409 unless `job` is the newest version."""
        metadata = job["metadata"]
        patch = [
            {
                "op": "add",
                "path": "/metadata/resourceVersion",
                "value": metadata["resourceVersion"],
            },
            {"op": "add", "path": "/status", "value": status},
        ]
        path = f"{_path(PLURAL, metadata['namespace'])}/{metadata['name']}/status"
        return await self._call("PATCH", path, patch)

    async def _call(self, method: str, path: str, body: Any = None) -> Object:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._send, method, path, body)

    def _send(self, method: str, path: str, body: Any) -> Object:
        media_type = "application/json-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, *_ = self._client.param_serialize(
            method,
            path,
            header_params={"Accept": "application/json", "Content-Type": media_type},
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(method, url, headers, body, _request_timeout=TIMEOUTS)
        answer = response.read()
        if response.status >= 300:
            raise (NotFoundError if response.status == 404 else ApiError)(response.status, answer)
        return json.loads(answer)


def _path(kind: str, namespace: str | None) -> str:
    root = f"/apis/{API_VERSION}" if kind == PLURAL else "/api/v1"
    return f"{root}/namespaces/{namespace}/{kind}" if namespace else f"{root}/{kind}"
