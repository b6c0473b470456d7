"""The ways in which Python code may hand us a job."""

import os
from collections.abc import Sequence
from types import ModuleType

from kubereduce.job.step import Step

Job = str | os.PathLike[str] | ModuleType | Step | Sequence[Step]


def steps_given(job: ModuleType | Step | Sequence[Step]) -> list[Step]:
    from kubereduce.job.checks import check_steps, checked_steps_of

    if isinstance(job, ModuleType):
        return checked_steps_of(job)
    check_steps(steps := [job] if isinstance(job, Step) else job)
    return list(steps)
