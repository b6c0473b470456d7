"""Hadoop's property names: their older spellings, and which of them only tune Hadoop."""

import re

_OLDER_NAMES = {
    "dfs.blocksize": "dfs.block.size",
    "mapreduce.input.fileinputformat.inputdir": "mapred.input.dir",
    "mapreduce.input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": (
        "key.value.separator.in.input.line"
    ),
    "mapreduce.input.lineinputformat.linespermap": "mapred.line.input.format.linespermap",
    "mapreduce.job.cache.archives": "mapred.cache.archives",
    "mapreduce.job.cache.files": "mapred.cache.files",
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.partitioner.class": "mapred.partitioner.class",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.maxattempts": "mapred.map.max.attempts",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.map.speculative": "mapred.map.tasks.speculative.execution",
    "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
    "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "mapreduce.output.fileoutputformat.outputdir": "mapred.output.dir",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.reduce.maxattempts": "mapred.reduce.max.attempts",
    "mapreduce.reduce.speculative": "mapred.reduce.tasks.speculative.execution",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.partition": "mapred.task.partition",
    "mapreduce.task.timeout": "mapred.task.timeout",
}
_CURRENT_NAMES = {older: current for current, older in _OLDER_NAMES.items()}

_HADOOPS_OWN = re.compile(r"(mapreduce|mapred|stream|fs|io|aggregate|textinputformat)\.")
_TUNING = re.compile(
    r"""
    (yarn|dfs|hadoop|ipc|java|tez)\. | io\.(sort|file\.buffer) | stream\.(jobconf|joindelay|tmpdir)
    | fs\.s3a\.(connection|threads|multipart|fast|buffer|committer|attempts|retry|readahead)
    | mapred(uce)?\..*(
        memory | java\.opts | vcores | ulimit | jvm | queue | priority | io\.sort | \.sort\.
        | shuffle | slowstart | speculative | ubertask | log\.level | profile | running | merge
        | map\.output\.compress | compress\.map\.output | compress(ion)?\.type | committer
        | framework | job\.tracker | jobtracker | tasktracker | jobhistory | counters | acl
        | input\.dir\.recursive | list-status | symlink | job\.maps | job\.tags | client
        | parallel\.copies | buffer\.percent | node-label | resource\.
    )
    """,
    re.VERBOSE,
)


def current_name(name: str) -> str:
    return _CURRENT_NAMES.get(name, name)


def only_tunes(name: str) -> bool:
    return bool(_TUNING.match(name))


def is_hadoops_own(name: str) -> bool:
    return bool(_HADOOPS_OWN.match(name))


def as_variables(properties: dict[str, str]) -> dict[str, str]:
    """Under both spellings, with an underscore for all but letters and digits."""
    return {
        re.sub("[^A-Za-z0-9]", "_", spelling): value
        for name, value in properties.items()
        for spelling in (name, _OLDER_NAMES.get(name, name))
    }
