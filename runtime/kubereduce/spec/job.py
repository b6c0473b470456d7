"""This model is the job as a whole."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from kubereduce.limits import MAX_REDUCERS
from kubereduce.spec.base import NAME_PATTERN, Model
from kubereduce.spec.io import Input, Layout, Output
from kubereduce.spec.pod import Pod
from kubereduce.spec.streaming import Streaming

# These are the names of `spec.input`, and of the output that gets what the last step yields.
ONLY_INPUT = "input"
MAIN_OUTPUT = "main"


class Code(Model):
    inline: str | None = Field(default=None, description="The job's Python source.")
    config_map: str | None = Field(
        default=None, description="A ConfigMap of files: `job.py`, or a single `.py`, is the job."
    )
    path: str | None = Field(
        default=None, description="A `.py` file, or a `.zip` that holds `job.py` or one package."
    )
    module: str | None = Field(
        default=None, description="A module in the image, or inside `path` or `configMap`."
    )
    requirements: list[str] = Field(default=[], description="pip requirements.")
    files: list[str] = Field(
        default=[], description="Side files for the working folder; `PATH#NAME` renames one."
    )
    params: dict[str, str] = Field(default={}, description="Strings for `context.params`.")
    compile: bool = Field(default=True, description="False runs every function in the interpreter.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = sum(source is not None for source in (self.inline, self.config_map, self.path))
        if sources > 1 or (self.inline is not None and self.module) or not (sources or self.module):
            raise ValueError("set one of inline, configMap, path and module")
        return self


class JobSpec(Model):
    input: Input | None = Field(default=None, description="What the job reads.")
    inputs: dict[str, Input] = Field(
        default={},
        max_length=16,
        description="In place of `input`: several by name, each with all its fields.",
    )
    output: Output = Field(description="What the job writes.")
    outputs: dict[str, Layout] = Field(
        default={},
        max_length=16,
        description="More outputs for `context.write`, each with its `format`, `compression`, "
        "`columns` and `partitionBy`. They are folders in `output.path`, beside `main`.",
    )
    reuse: bool = Field(
        default=False, description="Skip each task whose result an earlier job has left."
    )
    work_path: str | None = Field(
        default=None,
        min_length=1,
        description="The folder for the job's code, plans and logs. It keeps them for every job. "
        "Unset: one below `KUBEREDUCE_WORK`.",
    )
    code: Code | None = Field(default=None, description="The job, in Python.")
    streaming: Streaming | None = Field(default=None, description="The job, as shell commands.")
    reducers: Annotated[int, Field(ge=0, le=MAX_REDUCERS)] | Literal["auto"] = Field(
        default=1, description="Reduce tasks. 0 means map only; `auto` sizes it from the input."
    )
    parallelism: int | None = Field(
        default=None, ge=1, description="Most tasks at once. Unset: what the cluster schedules."
    )
    max_attempts: int = Field(
        default=4, ge=1, le=100, description="Failed attempts at one task that fail the job."
    )
    speculation: bool = Field(default=True, description="Give a straggler a backup attempt.")
    task_timeout_seconds: int = Field(
        default=600, ge=0, description="End a task after so long without progress; 0 means never."
    )
    suspend: bool = Field(default=False, description="Free the pods and keep the finished work.")
    cancel: bool = Field(
        default=False, description="Stop the job as Failed. To continue, unset it and retry."
    )
    active_deadline_seconds: int | None = Field(
        default=None, ge=1, description="Fail the job after it has been active for so long."
    )
    ttl_seconds_after_finished: int | None = Field(
        default=None, ge=0, description="Delete the resource so long after the job ends."
    )
    retries: int = Field(
        default=0, ge=0, description="Raise by one to continue a Failed job where it stopped."
    )
    storage_secret: str | None = Field(
        default=None,
        description="A Secret of `AWS_*` variables. Unset: `kubereduce-storage`, if present.",
    )
    pod: Pod = Field(default=Pod(), description="Settings of the task pods.")

    @property
    def all_inputs(self) -> dict[str, Input]:
        """Return the inputs in the order of their names, since Kubernetes keeps no other."""
        return {ONLY_INPUT: self.input} if self.input else dict(sorted(self.inputs.items()))

    def input_field(self, name: str) -> str:
        return "input" if self.input else f"inputs.{name}"

    def with_inputs(self, change: Callable[[Input], Input]) -> Self:
        named = {name: change(each) for name, each in self.inputs.items()}
        return self.model_copy(update={"input": self.input and change(self.input), "inputs": named})

    @property
    def max_bad_records(self) -> int:
        return sum(each.max_bad_records for each in self.all_inputs.values())

    def folder_of(self, output: str) -> str:
        """Return the start of the names of this output's parts, below `output.path`."""
        return f"{output}/" if self.outputs else ""

    @property
    def all_outputs(self) -> dict[str, Output]:
        """Return the main output and then the others, each with its own path."""
        if not self.outputs:
            return {MAIN_OUTPUT: self.output}
        top = self.output.path.rstrip("/")
        others = {name: dict(each, total_order=False) for name, each in self.outputs.items()}
        return {
            name: self.output.model_copy(update=own | {"path": f"{top}/{name}"})
            for name, own in [(MAIN_OUTPUT, {}), *sorted(others.items())]
        }

    @property
    def program(self) -> Code | Streaming:
        program = self.code or self.streaming
        assert program
        return program

    @property
    def program_field(self) -> str:
        return "code" if self.code else "streaming"

    @property
    def variables(self) -> dict[str, str]:
        """Return the named values that the job's program is given."""
        return self.code.params if self.code else self.streaming.env if self.streaming else {}

    @field_validator("inputs", "outputs")
    @classmethod
    def _have_usable_names(cls, named: dict[str, Model]) -> dict[str, Model]:
        for name in named:
            if not re.fullmatch(NAME_PATTERN, name):
                raise ValueError(
                    f"the name {name!r} must be a letter, then letters, digits, - or _"
                )
        return named

    @model_validator(mode="after")
    def _has_inputs_and_outputs(self) -> Self:
        if (self.input is None) == (not self.inputs):
            raise ValueError("set exactly one of input and inputs")
        # Some disks ignore case.
        if len({MAIN_OUTPUT, *map(str.lower, self.outputs)}) <= len(self.outputs):
            raise ValueError(f"each of outputs needs a name of its own, other than {MAIN_OUTPUT}")
        whole = [name for name, each in self.all_outputs.items() if not each.partition_by]
        if self.output.other_partitions == "keep" and 0 < len(whole) < len(self.all_outputs):
            raise ValueError(
                f"the output {whole[0]} has no partitionBy, so otherPartitions: keep could not "
                "keep what earlier jobs wrote there. Give it one"
            )
        if self.streaming and self.outputs:
            raise ValueError("outputs needs a Python job, which can call context.write")
        return self

    @model_validator(mode="after")
    def _has_one_program(self) -> Self:
        if (self.code is None) == (self.streaming is None):
            raise ValueError("set exactly one of code and streaming")
        return self
