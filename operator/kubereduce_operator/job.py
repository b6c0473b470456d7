"""One version of a MapReduceJob, read from the API server."""

from dataclasses import dataclass
from functools import cached_property

from kubereduce.errors import UsageError
from kubereduce.resource import API_VERSION, KIND
from kubereduce.spec import JobSpec
from kubereduce.spec.cluster import cluster_problems
from kubereduce.spec.problems import parse_spec
from kubereduce.status import Status
from kubereduce_operator.api import Object, version_of


@dataclass
class Job:
    resource: Object

    def __post_init__(self) -> None:
        metadata = self.resource["metadata"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.generation: int = metadata["generation"]
        self.version = version_of(self.resource)
        self.deleting = "deletionTimestamp" in metadata

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @cached_property
    def spec(self) -> JobSpec:
        """Raises UsageError if it breaks a rule that the CRD's schema cannot express."""
        spec = parse_spec(self.resource["spec"], origin=self.name)
        if problems := cluster_problems(self.name, spec):
            raise UsageError("\n".join(problems))
        return spec

    @cached_property
    def status(self) -> Status:
        return Status.model_validate(self.resource.get("status", {}))

    @property
    def expires_at(self) -> float | None:
        # Not from `spec`: a job that failed for an invalid one expires too.
        seconds = self.resource["spec"].get("ttlSecondsAfterFinished")
        ended = self.status.completion_time
        return None if seconds is None or ended is None else ended.timestamp() + seconds

    @property
    def reference(self) -> Object:
        return {"apiVersion": API_VERSION, "kind": KIND, "name": self.name, "uid": self.uid}
