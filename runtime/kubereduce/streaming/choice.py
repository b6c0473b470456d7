"""Which program runs a streaming job."""

from kubereduce.job.program import Program
from kubereduce.spec import JobSpec
from kubereduce.streaming.aggregate import AggregateProgram
from kubereduce.streaming.program import StreamingProgram, Variables


def program_for(spec: JobSpec, variables: Variables) -> Program:
    assert spec.streaming
    aggregates = (spec.streaming.reducer or "").lower() == "aggregate"
    kind = AggregateProgram if aggregates else StreamingProgram
    return kind(spec.streaming, spec.input.format == "keyvalue", variables)
