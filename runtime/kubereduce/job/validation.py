"""Find a module's steps, and refuse those that would quietly do something unintended."""

import ast
import inspect
import os
import re
from annotationlib import Format
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from kubereduce.errors import JobError
from kubereduce.job.aggregates import Aggregate
from kubereduce.job.joins import Join
from kubereduce.job.step import MAPPERS, PARAMETERS, REDUCERS, Loop, Step, is_class
from kubereduce.limits import MAX_REDUCERS, MAX_ROUNDS, MAX_STEPS
from kubereduce.spec.base import NAME_PATTERN

_AS_A_CLASS = ", or a class that takes no arguments and has such a `__call__`"
# What Hadoop, mrjob and habit call these, where the spelling is not close.
_OTHER_NAMES = {
    "mapper": ("map", "map_fn", "mapfn"),
    "reducer": ("reduce_fn", "reducefn"),
    "partition_key": ("partition", "partitioner"),
    "split_mapper": ("mapper_init", "mapper_final", "mapper_raw"),
    "partition_reducer": ("reducer_init", "reducer_final"),
    "combiner": ("combiner_init", "combiner_final"),
}


def steps_of(module: ModuleType) -> list[Step | Loop]:
    if hasattr(module, "steps"):
        return module.steps
    return [Step(**{name: getattr(module, name, None) for name in PARAMETERS})]


def checked_steps_of(module: ModuleType) -> list[Step | Loop]:
    _refuse_near_misses(module)
    steps = steps_of(module)
    if not hasattr(module, "steps") and steps == [Step()]:
        raise JobError(f"the job defines none of {', '.join(PARAMETERS)} and steps")
    check_steps(steps)
    return steps


def check_steps(items: Any) -> None:
    if not _is_list_of(items, Step | Loop):
        raise JobError("`steps` must be a list of one or more kubereduce.Step")
    steps: list[Step] = []
    for item in items:
        if isinstance(item, Loop) and (problem := _problem_with_loop(item)):
            raise JobError(problem)
        steps += item.steps if isinstance(item, Loop) else [item]
    if len(steps) > MAX_STEPS:
        raise JobError(f"the job has {len(steps)} steps, and may have {MAX_STEPS}")
    for number, step in enumerate(steps, 1):
        if problem := _problem_with_name(step.name) or _problem_with(step):
            raise JobError(f"step {number}: {problem}" if len(steps) > 1 else problem)


def _is_list_of(items: object, kind: Any) -> bool:
    return isinstance(items, list | tuple) and {isinstance(item, kind) for item in items} == {True}


def _problem_with_name(name: object) -> str | None:
    if name is None or (isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)):
        return None
    return f"the name {name!r} must be a letter, then letters, digits, - or _"


def _problem_with_loop(loop: Loop) -> str | None:
    if not _is_list_of(loop.steps, Step):
        return "a Loop takes a list of one or more kubereduce.Step, and no other Loop"
    if not _accepts(loop.until, ("counters",)):
        return "a Loop's `until` must be a function of (counters)"
    if not (type(loop.max_rounds) is int and 1 <= loop.max_rounds <= MAX_ROUNDS):
        return f"a Loop's max_rounds must be a number from 1 to {MAX_ROUNDS:,}"
    return _problem_with_name(loop.name)


def _problem_with(step: Step) -> str | None:
    defined = {name: each for name in PARAMETERS if (each := getattr(step, name)) is not None}
    # Dicts may share a step's inputs among mappers of several sorts.
    by_input = [name for name in MAPPERS if isinstance(defined.get(name), Mapping)]
    for rivals in (MAPPERS, REDUCERS):
        if len(both := [name for name in rivals if name in defined]) > 1 and both != by_input:
            return f"the job defines {' and '.join(both)}; keep one of them"
    for name, given in defined.items():
        if name in by_input and not _is_list_of([*given], str):
            return f"the keys of {name} must be the names of inputs or of earlier steps"
        functions = [*filter(None, given.values())] if name in by_input else [given]
        if not all(_can_be(name, function) for function in functions):
            otherwise = _AS_A_CLASS if any(isinstance(f, type) for f in functions) else ""
            return f"{name} must be a function of ({', '.join(PARAMETERS[name])}){otherwise}"
    if (inputs := step.inputs) is not None and not (
        _is_list_of(inputs, str) and len(set(inputs)) == len(inputs)
    ):
        return "inputs must be a list of different names"
    if isinstance(join := step.reducer, Join):
        if not _is_list_of(join.sides, str) or len(set(join.sides)) < 2:
            return f"{join} must name two different inputs or steps"
        if step.combiner or step.group_key:
            return f"{join} matches whole keys and every row, so remove combiner and group_key"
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


def _can_be(role: str, function: Any) -> bool:
    if is_class(function) and role in (*MAPPERS, "combiner", *REDUCERS):
        is_bound = isinstance(
            inspect.getattr_static(function, "__call__"), staticmethod | classmethod
        )
        parameters = (*["self"] * (not is_bound), *PARAMETERS[role])
        return _accepts(function, ()) and _accepts(function.__call__, parameters)
    return (role == "reducer" and isinstance(function, Join)) or _accepts(
        function, PARAMETERS[role]
    )


def _accepts(function: Any, parameters: tuple[str, ...]) -> bool:
    try:
        # An annotation may name what only a type checker imports.
        inspect.signature(function, annotation_format=Format.STRING).bind(*parameters)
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
    if isinstance(value, list):
        return any(isinstance(item, Step | Loop) for item in value)
    functions = value.values() if isinstance(value, dict) else [value]
    return any(callable(each) or isinstance(each, Join) for each in functions)


JobLike = str | os.PathLike[str] | ModuleType | Step | Loop | Sequence[Step | Loop]


def resolve_steps(job: ModuleType | Step | Loop | Sequence[Step | Loop]) -> list[Step | Loop]:
    if isinstance(job, ModuleType):
        return checked_steps_of(job)
    check_steps(steps := [job] if isinstance(job, Step | Loop) else job)
    return list(steps)
