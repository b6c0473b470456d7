"""kopf as the source of events. Its handlers only pass news on, so it writes nothing itself."""

from typing import Any

import kopf

from kubereduce.resource import GROUP, PLURAL, UID_LABEL, VERSION
from kubereduce_operator.controller import Controller


async def watch(controller: Controller, namespaces: list[str]) -> None:
    """Runs until SIGTERM or SIGINT."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def job_changed(event: Any, **_: Any) -> None:
        controller.job_changed(event["object"], gone=event["type"] == "DELETED")

    @kopf.on.event("", "v1", "pods", registry=registry)
    async def pod_changed(event: Any, **_: Any) -> None:
        await controller.pod_changed(event["object"], gone=event["type"] == "DELETED")

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # Scanning would need rights on CRDs and namespaces.
    settings.scanning.disabled = True
    settings.watching.label_selectors["", "v1", "pods"] = UID_LABEL
    # With no timeouts, a watch whose connection dies in silence is never opened again.
    settings.watching.server_timeout = 60
    settings.watching.client_timeout = 70
    settings.watching.connect_timeout = 10
    # An idle worker holds its pod's last event, and pods come and go by the hundred.
    settings.queueing.idle_timeout = 1
    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
