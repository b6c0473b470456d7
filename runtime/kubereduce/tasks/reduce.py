"""A reduce task fetches one partition from every mapper, sorts it, and reduces each group."""

from kubereduce.history import TaskResult
from kubereduce.protocol import Phase
from kubereduce.shuffle.fetch import fetch_partition
from kubereduce.tasks.context import TaskContext
from kubereduce.tasks.loader import loader_for
from kubereduce.tasks.redaction import Redactor
from kubereduce.tasks.step_output import write_output


def run_reduce(context: TaskContext) -> TaskResult:
    pipeline, task = loader_for(context).pipeline(), context.task
    outputs = [*map(context.paths.pairs_of, context.assignment.winners_of(task.step, Phase.MAP))]
    reduced = pipeline.reduce(fetch_partition(outputs, task.task_index))
    result = write_output(context, pipeline, reduced)
    hide = Redactor(context.spec)
    heaviest = [(hide(key), size) for key, size in pipeline.heaviest_keys]
    return result.model_copy(update={"heaviest_keys": heaviest, "notes": pipeline.program.notes})
