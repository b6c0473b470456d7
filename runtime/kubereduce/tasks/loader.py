"""A loader makes a job's programs ready in a task's working folder.

This is the only place where the tasks tell a Python job from a streaming one.
"""

import os
import site
import sys
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from types import ModuleType

from kubereduce.counters import Counters
from kubereduce.errors import JobError
from kubereduce.execution.named_outputs import NamedOutputs
from kubereduce.execution.pipeline import Pipeline
from kubereduce.execution.program import Program
from kubereduce.execution.python_program import PythonProgram
from kubereduce.execution.user_errors import WORKING_FOLDER, user_code_errors
from kubereduce.formats.input.registry import with_format_of
from kubereduce.formats.to_text import JOB_PACKAGES
from kubereduce.job.aggregates import Aggregate
from kubereduce.job.context import context as job_context
from kubereduce.job.joins import Join
from kubereduce.job.step import PARAMETERS, REDUCERS, Loop, Step
from kubereduce.job.step_graph import Source, StepGraph
from kubereduce.job.validation import checked_steps_of, steps_of
from kubereduce.protocol import Phase, Task
from kubereduce.reuse.reachable_code import Reach, reach_of, strings_of
from kubereduce.spec import Input
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.startup import fork_by_default
from kubereduce.tasks.step_plan import JobPlan
from kubereduce.workspace.code import copy_code, fetch_code, import_code
from kubereduce.workspace.side_files import fetch_side_files, pin_side_files


class JobLoader(ABC):
    graph: StepGraph

    def __init__(self, context: TaskContext) -> None:
        self.context = context
        self._folder: Path | None = None

    def input_settings(self, source: Source, step: Step | None = None) -> Input:
        """Return the settings with which a source's files are read, by this step if it is given."""
        spec = self.context.spec
        if source.step is None:
            settings = spec.all_inputs[source.input]
        else:
            sizes = filter(None, (each.batch_size for each in spec.all_inputs.values()))
            settings = Input(
                inline="",
                format="intermediate",
                max_bad_records=spec.max_bad_records,
                batch_size=min(sizes, default=None),
            )
        takes_batches = step and step.reading(source.name).batch_mapper
        return settings if takes_batches else settings.model_copy(update={"batch_size": None})

    @abstractmethod
    def pin(self, replaces: str | None) -> JobPlan:
        """Pin the job's code, files and packages, so that later edits change nothing."""

    def load(self, job: JobPlan, counters: Counters) -> None:
        """Enter the working folder, and find the job's steps."""
        spec = self.context.spec
        os.chdir(self._working_folder(job))
        job_context.reset(spec.variables, counters)
        inputs = [*spec.all_inputs]
        self.graph = StepGraph(self._steps(job), inputs, strings_of, spec.output.total_order)

    @abstractmethod
    def program(self, step: Step, source: str | None) -> Program:
        """Return a step's program, with the mapper for the source of this name."""

    @abstractmethod
    def reach(self, step: Step, source: str | None, phase: Phase) -> Reach:
        """Return what of the job's code decides the results of these tasks."""

    @property
    def step(self) -> Step:
        return self.graph.steps[self.context.plan.position.index]

    def pipeline(self, source: Source | None) -> Pipeline:
        """Return the pipeline of the task's own step, for a mapper of this source or a reducer."""
        context, plan = self.context, self.context.plan
        self.load(plan.job, plan.counters)
        job_context.input_name = name = source.name if source else None
        job_context.outputs = NamedOutputs(context.spec.outputs)
        return Pipeline(
            self.program(self.step, name),
            plan.reduces,
            is_last_step=context.task.step == plan.steps - 1,
            memory_bytes=context.assignment.memory_bytes,
            boundaries=None if plan.boundaries is None else [*map(bytes.fromhex, plan.boundaries)],
            counters=context.counters,
            stopwatch=context.stopwatch,
        )

    @abstractmethod
    def _steps(self, job: JobPlan) -> list[Step | Loop]: ...

    def _working_folder(self, job: JobPlan) -> Path:
        if self._folder is None:
            (folder := Path(tempfile.mkdtemp(), WORKING_FOLDER)).mkdir()
            fetch_side_files(job.side_files, folder)
            if job.code:
                fetch_code(job.code, folder)
            self._folder = folder
        return self._folder

    def _with_requirements(self, job: JobPlan) -> JobPlan:
        is_project = job.code and job.code.project is not None
        if not (self.context.spec.program.requirements or is_project):
            return job
        from kubereduce.workspace.requirements import resolve

        pins = resolve(
            self.context.spec, job.code, self._working_folder(job), self._package_cache()
        )
        return job.model_copy(update={"pinned_requirements": pins})

    def _package_cache(self) -> Path:
        if self.context.assignment.local:
            return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kubereduce")
        return Path(tempfile.gettempdir(), "packages")

    def _packages(self, job: JobPlan) -> Path | None:
        """Install the pinned requirements, and return their folder."""
        if not (pins := job.pinned_requirements):
            return None
        from kubereduce.workspace.requirements import install, share

        context = self.context
        shared = None if context.assignment.local else context.paths.scratch
        packages = install(context.spec, job.code, Path.cwd(), pins, self._package_cache(), shared)
        if shared and context.task == Task(0, Phase.PLAN):
            share(packages, shared)
        return packages


class PythonLoader(JobLoader):
    _module: ModuleType

    def input_settings(self, source: Source, step: Step | None = None) -> Input:
        settings = super().input_settings(source, step)
        # Among several inputs, the job's own format is for those that name none.
        if source.step is not None or (settings.format and len(self.context.spec.inputs) > 1):
            return settings
        return with_format_of(self._module, settings)

    def pin(self, replaces: str | None) -> JobPlan:
        context, code = self.context, self.context.spec.code
        assert code
        folder = context.history.path(context.attempt.slug)
        job = JobPlan(
            code=copy_code(context.spec, context.assignment.config_map_folder, folder),
            side_files=pin_side_files(code.files, []),
            replaces=replaces,
        )
        return self._with_requirements(job)

    def program(self, step: Step, source: str | None) -> Program:
        code = self.context.spec.code
        return PythonProgram(
            step, source, bool(code and code.compile) and not self.context.is_replay
        )

    def reach(self, step: Step, source: str | None, phase: Phase) -> Reach:
        step = step.reading(source)
        if phase == Phase.REDUCE:
            roots: list[object] = [step.group_key, step.reducer, step.partition_reducer]
        else:
            roots = [getattr(step, role) for role in PARAMETERS if role not in REDUCERS]
            roots += [getattr(self._module, "input_format", None), isinstance(step.reducer, Join)]
            # An aggregate brings its own combiner.
            roots += [step.reducer] if isinstance(step.reducer, Aggregate) else []
        return reach_of(roots, self._module, Path.cwd())

    def _steps(self, job: JobPlan) -> list[Step | Loop]:
        assert job.code
        if packages := self._packages(job):
            sys.path.insert(0, str(packages))
            site.addsitedir(str(packages))
        fork_by_default()
        with user_code_errors():
            module = self._module = import_code(job.code, self._working_folder(job))
        JOB_PACKAGES.add(module.__name__.partition(".")[0])
        is_plan = self.context.task.phase == Phase.PLAN
        return checked_steps_of(module) if is_plan else steps_of(module)


class StreamingLoader(JobLoader):
    def input_settings(self, source: Source, step: Step | None = None) -> Input:
        """A command gets lines, whatever a file's suffix."""
        settings = super().input_settings(source, step)
        if settings.format not in (None, "text", "keyvalue"):
            raise JobError(
                f"a streaming job reads lines, so input.format cannot be {settings.format}"
            )
        return settings.model_copy(update={"format": "raw"})

    def pin(self, replaces: str | None) -> JobPlan:
        job = self.context.spec.streaming
        assert job
        side_files = pin_side_files(job.files, job.archives)
        return self._with_requirements(JobPlan(side_files=side_files, replaces=replaces))

    def program(self, step: Step, source: str | None) -> Program:
        from kubereduce.streaming.aggregate import AggregateProgram, is_aggregate
        from kubereduce.streaming.hadoop_properties import variables_of
        from kubereduce.streaming.program import StreamingProgram

        context, spec = self.context, self.context.spec

        def variables(path: str | None) -> dict[str, str]:
            split = [] if context.task.phase == Phase.REDUCE else context.split
            # In a dry run the plan itself runs the commands.
            task = context.task if context.task.phase == Phase.PLAN else context.share
            sizes = context.plan.maps, context.plan.reduces
            return variables_of(context.assignment, task, *sizes, split, path) | self._variables

        settings = spec.all_inputs[source or min(spec.all_inputs)]
        return (AggregateProgram if is_aggregate(spec) else StreamingProgram)(
            spec, settings, variables
        )

    def reach(self, step: Step, source: str | None, phase: Phase) -> Reach:
        from kubereduce.reuse.reachable_commands import reach_of_commands

        return reach_of_commands(self.context.spec, source, phase, Path.cwd())

    def _steps(self, job: JobPlan) -> list[Step | Loop]:
        self._variables: dict[str, str] = {}
        if (spec := self.context.spec).program.requirements:
            from kubereduce.streaming.command import search_path
            from kubereduce.workspace.virtual_environment import create_environment

            commands = create_environment(self._packages(job))
            self._variables["PATH"] = f"{commands}{os.pathsep}{search_path(spec.variables)}"
        return [Step()]


def loader_for(context: TaskContext) -> JobLoader:
    return (StreamingLoader if context.spec.streaming else PythonLoader)(context)
