"""What a command's argument stands for: a local path, a path in a store, or a job's output."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from kubereduce.cluster.api import NoClusterError, RefusalError, UnreachableError
from kubereduce.cluster.jobs import Cluster, Job
from kubereduce.errors import KubereduceError, UsageError
from kubereduce.storage import is_remote


class Place(NamedTuple):
    path: str
    job: Job | None = None


@contextmanager
def located(
    target: str, namespace: str | None = None, context: str | None = None, direct: bool = False
) -> Iterator[Place]:
    """Inside the block, `store_for(place.path)` reaches the place."""
    names_a_cluster = bool(namespace or context)
    could_be_a_job = target.replace("-", "").replace(".", "").isalnum() and not direct
    if is_remote(target):
        with remote_storage(namespace, context, direct):
            yield Place(target)
    elif not could_be_a_job or (Path(target).exists() and not names_a_cluster):
        yield Place(str(Path(target).absolute()))
    else:
        try:
            cluster = Cluster(namespace, context)
        except NoClusterError as error:
            raise UsageError(f"{target} is no path here, and as for a job, {error}") from None
        job = cluster.job(target)
        if not is_remote(job.spec.output.path):
            raise UsageError(f"the output of {job.name} is not in S3")
        with cluster.storage(job.spec.storage_secret):
            yield Place(job.spec.output.path, job)


@contextmanager
def remote_storage(namespace: str | None, context: str | None, direct: bool) -> Iterator[None]:
    """The cluster's store, unless there is no cluster or the user has named another."""
    names_a_cluster = bool(namespace or context)
    if direct or (os.environ.get("AWS_ENDPOINT_URL") and not names_a_cluster):
        yield
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(Cluster(namespace, context).storage())
        except NoClusterError:
            if names_a_cluster:
                raise
        except (RefusalError, UnreachableError) as error:
            raise KubereduceError(
                f"{error}\nTo use your own AWS settings rather than the cluster's, add --direct."
            ) from None
        yield
