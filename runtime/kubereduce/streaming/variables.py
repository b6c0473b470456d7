"""The job properties that Hadoop puts in a command's environment."""

from kubereduce.formats.pieces import Split
from kubereduce.protocol import Assignment, Phase
from kubereduce.streaming.properties import as_variables


def variables_of(
    assignment: Assignment, maps: int, reduces: int, split: Split, path: str | None
) -> dict[str, str]:
    (task, number), spec = assignment.attempt, assignment.spec
    # Scripts cut these at the underscores, so they keep Hadoop's shape.
    job = f"{assignment.job_uid.replace('-', '')[:13]}_0001"
    task_id = f"{job}_{task.phase[0]}_{task.position:06}"
    properties: dict[str, object] = {
        "mapreduce.job.id": f"job_{job}",
        "mapreduce.job.maps": maps,
        "mapreduce.job.reduces": reduces,
        "mapreduce.task.id": f"task_{task_id}",
        "mapreduce.task.attempt.id": f"attempt_{task_id}_{number}",
        "mapreduce.task.ismap": str(task.phase == Phase.MAP).lower(),
        "mapreduce.task.partition": task.position,
        "mapreduce.task.timeout": spec.task_timeout_seconds * 1000,
        "mapreduce.input.fileinputformat.inputdir": ",".join(spec.input.paths)[:20_000],
        "mapreduce.output.fileoutputformat.outputdir": spec.output.path,
    }
    if spec.streaming and "mapreduce_job_name" not in spec.streaming.env:
        properties["mapreduce.job.name"] = assignment.job_name
    if piece := next((piece for piece in split if path in (piece.path, None)), None):
        properties["mapreduce.map.input.file"] = piece.path
        properties["mapreduce.map.input.start"] = piece.start
        properties["mapreduce.map.input.length"] = piece.length
    return as_variables({name: str(value) for name, value in properties.items()})
