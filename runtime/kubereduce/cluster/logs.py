"""An attempt's log: from its pod while there is one, and else from the job's history."""

from collections.abc import Iterator
from itertools import chain, islice

from kubereduce.cluster.api import RefusalError, UnreachableError, core_path
from kubereduce.cluster.jobs import Cluster, Job
from kubereduce.errors import UsageError
from kubereduce.history import History
from kubereduce.output.layout import Layout
from kubereduce.protocol import Attempt, Phase, Task
from kubereduce.resource import ATTEMPT_LABEL, CONTAINER, UID_LABEL
from kubereduce.scheduler.progress import NO_WINNER
from kubereduce.status import Status


def choose_attempt(job: Job, task: Task | None, number: int | None) -> Attempt:
    """The latest attempt that failed; or else one that runs; or else the one that won."""
    status = job.status
    if task is None:
        if attempt := status.failed_attempt or next(iter(status.progress.live), None):
            return attempt
        raise UsageError(f"no task of {job.name} has failed or is running. Name one, like `map 0`.")
    if task.phase == Phase.COMMIT:
        task = task._replace(step=status.steps - 1)
    if number is not None:
        return Attempt(task, number)
    failed = [setback.attempt for setback in reversed(status.progress.setbacks)]
    for attempt in chain(failed, status.progress.live, _last_known(status, task)):
        if attempt.task == task:
            return attempt
    raise UsageError(f"{job.name} has not started {task}")


def _last_known(status: Status, task: Task) -> Iterator[Attempt]:
    progress = status.progress
    for number in progress.winners_of(task.step, task.phase)[task.position :][:1]:
        if number != NO_WINNER:
            yield Attempt(task, number)
    if (task.step, task.phase) == (
        progress.step,
        progress.phase,
    ) and task.position in progress.open:
        yield Attempt(task, progress.open[task.position].next_number - 1)


def read_log(cluster: Cluster, job: Job, attempt: Attempt, follow: bool) -> Iterator[bytes]:
    selector = f"{UID_LABEL}={job.uid},{ATTEMPT_LABEL}={attempt.slug}"
    why = "its pod is gone, and it left none in the store, as when a task is killed"
    for pod in cluster.api.get(core_path(cluster.namespace, "pods"), labelSelector=selector)[
        "items"
    ]:
        path = core_path(cluster.namespace, "pods", pod["metadata"]["name"], "log")
        chunks = cluster.api.stream(path, container=CONTAINER, follow=str(follow).lower())
        try:
            first = list(islice(chunks, 1))
        except (RefusalError, UnreachableError) as error:
            why = str(error)
        else:
            yield from chain(first, chunks)
            return
    with cluster.storage(job.spec.storage_secret):
        kept = History(Layout(job.spec.output.path, job.uid)).log(attempt)
    if kept is None:
        raise UsageError(f"there is no log of {attempt.task}, attempt {attempt.number}: {why}")
    yield kept.encode()
