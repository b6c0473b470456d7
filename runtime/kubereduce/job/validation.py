"""Find a module's steps, and refuse those that would quietly do something unintended."""

import ast
import inspect
import os
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from types import ModuleType

from kubereduce.errors import JobError
from kubereduce.job.aggregates import Aggregate
from kubereduce.job.step import PARAMETERS, Step
from kubereduce.limits import MAX_REDUCERS, MAX_STEPS

_RIVALS = (("mapper", "split_mapper", "batch_mapper"), ("reducer", "partition_reducer"))
# What Hadoop, mrjob and habit call these, where the spelling is not close.
_OTHER_NAMES = {
    "mapper": ("map", "map_fn", "mapfn"),
    "reducer": ("reduce_fn", "reducefn"),
    "partition_key": ("partition", "partitioner"),
    "split_mapper": ("mapper_init", "mapper_final", "mapper_raw"),
    "partition_reducer": ("reducer_init", "reducer_final"),
    "combiner": ("combiner_init", "combiner_final"),
}


def steps_of(module: ModuleType) -> list[Step]:
    if hasattr(module, "steps"):
        return module.steps
    return [Step(**{name: getattr(module, name, None) for name in PARAMETERS})]


def checked_steps_of(module: ModuleType) -> list[Step]:
    _refuse_near_misses(module)
    steps = steps_of(module)
    if not hasattr(module, "steps") and steps == [Step()]:
        raise JobError(f"the job defines none of {', '.join(PARAMETERS)} and steps")
    check_steps(steps)
    return steps


def check_steps(steps: object) -> None:
    if not (steps and isinstance(steps, list | tuple) and all(isinstance(s, Step) for s in steps)):
        raise JobError("`steps` must be a list of one or more kubereduce.Step")
    if len(steps) > MAX_STEPS:
        raise JobError(f"the job has {len(steps)} steps, and may have {MAX_STEPS}")
    for number, step in enumerate(steps, 1):
        if problem := _problem_with(step):
            raise JobError(f"step {number}: {problem}" if len(steps) > 1 else problem)


def _problem_with(step: Step) -> str | None:
    defined = [name for name in PARAMETERS if getattr(step, name) is not None]
    for rivals in _RIVALS:
        if len(both := [name for name in rivals if name in defined]) > 1:
            return f"the job defines {' and '.join(both)}; keep one of them"
    for name in defined:
        if not _accepts(getattr(step, name), PARAMETERS[name]):
            return f"{name} must be a function of ({', '.join(PARAMETERS[name])})"
    combiner = step.combiner
    if isinstance(combiner, Aggregate) and not (combiner.combines or combiner is step.reducer):
        return f"{combiner} would change the answer as a combiner; as the reducer it brings its own"
    if isinstance(step.reducer, Aggregate) and combiner not in (None, step.reducer):
        return f"{step.reducer} brings its own combiner, so remove the job's"
    if step.reducers not in (None, "auto") and not (
        type(step.reducers) is int and 0 <= step.reducers <= MAX_REDUCERS
    ):
        return f"reducers must be 'auto' or a number from 0 to {MAX_REDUCERS}"
    return None


def _accepts(function: object, parameters: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*parameters)  # type: ignore[arg-type]
    except TypeError:
        return False
    except ValueError:  # Some built-in functions do not tell.
        pass
    return True


def _refuse_near_misses(module: ModuleType) -> None:
    for name in _never_used_names(module):
        if name in PARAMETERS:
            if hasattr(module, "steps"):
                raise JobError(f"the job defines `steps`, and none of them uses its {name}")
        elif name != "steps" and (meant := _meant_by(name.lower())):
            raise JobError(
                f"the job defines `{name}`, which nothing would call. Did you mean `{meant}`?"
            )


def _meant_by(name: str) -> str | None:
    known = [meant for meant, others in _OTHER_NAMES.items() if name in others]
    return next(iter(known or get_close_matches(name, [*PARAMETERS, "steps"], cutoff=0.85)), None)


def _never_used_names(module: ModuleType) -> list[str]:
    """Return what the module defines and never mentions again, and so cannot be a helper."""
    tree = ast.Module([], [])
    with suppress(OSError, TypeError):  # Its source is not at hand.
        tree = ast.parse(inspect.getsource(module))
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    for node in tree.body:
        if isinstance(node, ast.Assign):
            defined += [target.id for target in node.targets if isinstance(target, ast.Name)]
    used = {
        node.id
        for statement in filter(_shows_use, tree.body)
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    return [
        name
        for name in defined
        if name not in used and _could_be_a_job(getattr(module, name, None))
    ]


def _shows_use(statement: ast.stmt) -> bool:
    """Ignore a script's own test, which never runs here, and `combiner = reduce`."""
    match statement:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return False
        case ast.Assign(targets=[ast.Name(id="combiner")], value=ast.Name(id=name)):
            return name == "reducer" or _meant_by(name.lower()) != "reducer"
    return True


def _could_be_a_job(value: object) -> bool:
    return callable(value) or (isinstance(value, list) and any(isinstance(v, Step) for v in value))


JobLike = str | os.PathLike[str] | ModuleType | Step | Sequence[Step]


def resolve_steps(job: ModuleType | Step | Sequence[Step]) -> list[Step]:

    if isinstance(job, ModuleType):
        return checked_steps_of(job)
    check_steps(steps := [job] if isinstance(job, Step) else job)
    return list(steps)
