"""The one scheduler. It does no I/O: the operator and the local runner carry out its decisions.

A runner calls `decide` whenever an attempt changes or `wake_at` comes, records the new progress,
and only then stops and starts attempts.
"""

from kubereduce.scheduler.assignment import assign
from kubereduce.scheduler.decision import Decision, Policy, Seen, Start, State
from kubereduce.scheduler.progress import JobFailure, Progress, Setback, Stall
from kubereduce.scheduler.rules import abandon, decide

__all__ = [
    "Decision",
    "JobFailure",
    "Policy",
    "Progress",
    "Seen",
    "Setback",
    "Stall",
    "Start",
    "State",
    "abandon",
    "assign",
    "decide",
]
