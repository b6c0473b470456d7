"""A job may choose these pod settings, and no others."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from pydantic.alias_generators import to_camel

from kubereduce.spec.base import ByteSize, Model, Quantity, parse_bytes, parse_quantity

# Our own keys identify a pod; the others would lift its sandbox.
RESERVED_PREFIXES = (
    "kubereduce.io/",
    "container.apparmor.security.beta.kubernetes.io/",
    "container.seccomp.security.alpha.kubernetes.io/",
    "seccomp.security.alpha.kubernetes.io/",
)
# The same answer on every run, and the scratch volume, depend on these.
RESERVED_VARIABLES = ("PYTHONHASHSEED", "TMPDIR", "KUBEREDUCE_NODE")
VOLUME_SOURCES = ("persistentVolumeClaim", "configMap", "secret", "emptyDir")
_LEAVES_VOLUME = {r"^/|(^|/)\.\.(/|$)": "must be a relative path without .."}
# The models and the CRD both refuse a path that matches one of these, and give its message.
REFUSED_PATHS = {
    "mountPath": {
        r"^[^/]|/$|//|:|/\.\.?(/|$)": "must be a plain absolute path, such as /models",
        r"^/(tmp|dev|etc|opt|usr|usr/local|usr/local/bin|usr/local/lib)$"
        r"|^/(etc/kubereduce|opt/kubereduce|dev/termination-log|proc)(/|$)": (
            "would hide files that kubereduce needs; choose another, such as /models"
        ),
    },
    "subPath": _LEAVES_VOLUME,
    "path": _LEAVES_VOLUME,
}

Amounts = dict[str, Quantity]
Name = Annotated[str, Field(min_length=1, max_length=253)]


class Resources(Model):
    requests: Amounts = Field(
        default={}, description="As on a container: `cpu`, `memory` and so on."
    )
    limits: Amounts = Field(default={}, description="As on a container; GPUs go here.")

    def memory_limit(self, default: int) -> int:
        if "memory" in self.limits:
            return parse_bytes(self.limits["memory"])
        return max(default, parse_bytes(self.requests.get("memory", default)))

    def with_changes(self, changes: Resources) -> Resources:
        # A request and its limit are replaced together, so that they cannot end up crossed.
        named = changes.requests | changes.limits

        def others(amounts: Amounts) -> Amounts:
            return {name: amount for name, amount in amounts.items() if name not in named}

        return Resources.model_construct(
            requests=others(self.requests) | changes.requests,
            limits=others(self.limits) | changes.limits,
        )

    @field_validator("requests", "limits")
    @classmethod
    def _are_quantities(cls, amounts: Amounts) -> Amounts:
        for name, amount in amounts.items():
            (parse_bytes if name == "memory" else parse_quantity)(amount)
        return amounts


class StepResources(Model):
    resources: Resources = Field(default=Resources(), description="For its mappers and reducers.")
    map_resources: Resources = Field(default=Resources(), description="For its mappers.")
    reduce_resources: Resources = Field(default=Resources(), description="For its reducers.")


class Reference(Model):
    name: Name = Field(description="Its name, in the job's namespace.")


class Source(Reference):
    optional: bool = Field(default=False, description="Start even if it is missing.")


class KeySource(Source):
    key: Name = Field(description="The key that holds the value.")


class ValueSource(Model):
    secret_key_ref: KeySource | None = Field(default=None, description="A key of a Secret.")
    config_map_key_ref: KeySource | None = Field(default=None, description="A key of a ConfigMap.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.secret_key_ref is None) == (self.config_map_key_ref is None):
            raise ValueError("set exactly one of secretKeyRef and configMapKeyRef")
        return self


class Variable(Model):
    name: Name = Field(description="The variable's name.")
    value: str | None = Field(default=None, description="Its value; `$(NAME)` is not expanded.")
    value_from: ValueSource | None = Field(default=None, description="Where its value is kept.")

    @model_validator(mode="after")
    def _is_allowed(self) -> Self:
        if self.name in RESERVED_VARIABLES:
            raise ValueError(f"kubereduce sets {self.name} itself")
        if self.value is not None and self.value_from:
            raise ValueError("set only one of value and valueFrom")
        return self


class VariableSet(Model):
    secret_ref: Source | None = Field(default=None, description="A Secret.")
    config_map_ref: Source | None = Field(default=None, description="A ConfigMap.")
    prefix: str | None = Field(default=None, description="Put before each variable's name.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.secret_ref is None) == (self.config_map_ref is None):
            raise ValueError("set exactly one of secretRef and configMapRef")
        return self


class Toleration(Model):
    key: str | None = Field(default=None, description="The taint's key. Unset: every taint.")
    operator: Literal["Equal", "Exists"] = Field(default="Equal", description="How it matches.")
    value: str | None = Field(default=None, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        default=None, description="The taint's effect. Unset: any."
    )
    toleration_seconds: int | None = Field(default=None, description="How long to bear it.")


class NodeRequirement(Model):
    key: Name = Field(description="A node label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = Field(
        description="How it is compared."
    )
    values: list[str] = Field(default=[], description="What it is compared with.")


def _checked_path(path: str, info: ValidationInfo) -> str:
    for pattern, message in REFUSED_PATHS[to_camel(info.field_name or "")].items():
        if re.search(pattern, path):
            raise ValueError(message)
    return path


VolumePath = Annotated[str, Field(min_length=1, max_length=253), AfterValidator(_checked_path)]
FileMode = Annotated[int, Field(ge=0, le=0o777)]


class Claim(Model):
    claim_name: Name = Field(description="Its name, in the job's namespace.")
    read_only: bool = Field(default=False, description="Attach it for reading only.")


class KeyFile(Model):
    key: Name = Field(description="The key that holds the file's content.")
    path: VolumePath = Field(description="The file's path in the volume.")
    mode: FileMode | None = Field(default=None, description="The file's permissions.")


class KeyFiles(Model):
    items: list[KeyFile] = Field(default=[], max_length=100, description="Unset: every key.")
    default_mode: FileMode | None = Field(default=None, description="The files' permissions.")
    optional: bool = Field(default=False, description="Start even if it is missing.")


class ConfigMapFiles(KeyFiles, Reference):
    pass


class SecretFiles(KeyFiles):
    secret_name: Name = Field(description="Its name, in the job's namespace.")


class EmptyDir(Model):
    medium: Literal["", "Memory"] | None = Field(
        default=None, description="`Memory` counts towards the task's memory. Unset: disk."
    )
    size_limit: ByteSize | None = Field(default=None, description="The most that it may hold.")


class Volume(Model):
    mount_path: VolumePath = Field(description="Where tasks find it.")
    sub_path: VolumePath | None = Field(default=None, description="The part of it to mount.")
    read_only: bool = Field(default=False, description="Mount it for reading only.")
    name: str | None = Field(
        default=None,
        pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        description="Its name in the pod, unless another volume has that.",
    )
    persistent_volume_claim: Claim | None = Field(default=None, description="A claim.")
    config_map: ConfigMapFiles | None = Field(default=None, description="A ConfigMap's keys.")
    secret: SecretFiles | None = Field(default=None, description="A Secret's keys.")
    empty_dir: EmptyDir | None = Field(default=None, description="An empty folder for each task.")

    @property
    def source(self) -> dict[str, Any]:
        return {name: each for name, each in self.to_json().items() if name in VOLUME_SOURCES}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(self.source) != 1:
            raise ValueError(f"set exactly one of {', '.join(VOLUME_SOURCES)}")
        return self


class Pod(Model):
    image: Name | None = Field(default=None, description="The task image. Unset: the operator's.")
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = Field(
        default=None, description="As on a container."
    )
    image_pull_secrets: list[Reference] = Field(default=[], description="Secrets for the registry.")
    resources: Resources = Field(
        default=Resources(), description="For every task. Unset: 1Gi of memory and 250m of CPU."
    )
    map_resources: Resources = Field(
        default=Resources(), description="For mappers; each resource named replaces the above."
    )
    reduce_resources: Resources = Field(default=Resources(), description="The same for reducers.")
    steps: dict[str, StepResources] = Field(
        default={},
        max_length=100,
        description="By the name of a step or a loop, its own `resources`, `mapResources` and "
        "`reduceResources`.",
    )
    scratch_size: ByteSize | None = Field(
        default=None, description="Disk reserved for each task. Unset: up to 20Gi, not reserved."
    )
    env: list[Variable] = Field(default=[], max_length=200, description="Environment variables.")
    env_from: list[VariableSet] = Field(
        default=[], max_length=50, description="Secrets and ConfigMaps of variables."
    )
    labels: dict[str, str] = Field(
        default={}, max_length=100, description="Labels, such as Kueue's."
    )
    annotations: dict[str, str] = Field(default={}, max_length=100, description="Annotations.")
    node_selector: dict[str, str] = Field(default={}, description="Labels that a node must have.")
    required_nodes: list[NodeRequirement] = Field(
        default=[], description="Node affinity: expressions that a node must all match."
    )
    preferred_nodes: list[NodeRequirement] = Field(
        default=[], description="Node affinity: each expression that a node matches favours it."
    )
    tolerations: list[Toleration] = Field(default=[], description="Taints that tasks bear.")
    service_account_name: Name | None = Field(
        default=None, description="For workload identity. Its API token is not mounted."
    )
    priority_class_name: Name | None = Field(default=None, description="The pods' priority.")
    runtime_class_name: Name | None = Field(
        default=None, description="The runtime class of plan, map and reduce pods."
    )
    volumes: list[Volume] = Field(
        default=[], max_length=32, description="Volumes that plan, map and reduce pods mount."
    )

    def resources_for(self, phase: str, names: Iterable[str | None] = ()) -> Resources:
        """`names` are those of the task's loop and of its step."""
        if phase not in ("map", "reduce"):
            return self.resources
        scopes = [self, *(self.steps[name] for name in names if name in self.steps)]
        layers = (
            getattr(each, at) for each in scopes for at in ("resources", f"{phase}_resources")
        )
        return reduce(Resources.with_changes, layers)

    @field_validator("volumes")
    @classmethod
    def _have_their_own_paths(cls, volumes: list[Volume]) -> list[Volume]:
        if len({each.mount_path for each in volumes}) < len(volumes):
            raise ValueError("give each volume its own mountPath")
        return volumes

    @field_validator("labels", "annotations")
    @classmethod
    def _are_not_reserved(cls, entries: dict[str, str]) -> dict[str, str]:
        for key in entries:
            if key.startswith(RESERVED_PREFIXES):
                raise ValueError(f"{key} is reserved, and a job may not set it")
        return entries
