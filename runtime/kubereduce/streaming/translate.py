"""Translate Hadoop's flags and properties into the fields of a MapReduceJob."""

import math
import re
from collections.abc import Callable
from typing import Any

from kubereduce.errors import UsageError
from kubereduce.streaming.flags import Flags, paths_in
from kubereduce.streaming.hadoop_properties import (
    as_variables,
    current_name,
    is_hadoops_own,
    only_tunes,
)

_FIELDS = {
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": "streaming.keyValueSeparator",
    "mapreduce.job.reduces": "reducers",
    "mapreduce.map.maxattempts": "maxAttempts",
    "mapreduce.map.output.key.field.separator": "streaming.keyFieldSeparator",
    "mapreduce.output.textoutputformat.separator": "streaming.outputSeparator",
    "mapreduce.reduce.maxattempts": "maxAttempts",
    "stream.map.input.field.separator": "streaming.mapInputSeparator",
    "stream.map.output.field.separator": "streaming.mapOutputSeparator",
    "stream.non.zero.exit.is.failure": "streaming.nonZeroExitIsFailure",
    "stream.num.map.output.key.fields": "streaming.mapOutputKeyFields",
    "stream.num.reduce.output.key.fields": "streaming.reduceOutputKeyFields",
    "stream.reduce.input.field.separator": "streaming.reduceInputSeparator",
    "stream.reduce.output.field.separator": "streaming.reduceOutputSeparator",
    "textinputformat.record.delimiter": "input.recordDelimiter",
}
_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bzip2", "ZStandardCodec": "zstd"}
_JAVA_CLASS = re.compile(r"([a-z][a-z0-9_]*\.){2,}[A-Z][\w$]*[a-z][\w$]*")
_DEFAULT_BLOCK = 128 * 2**20


class Translation:
    """`settings` are by dotted field name. `tell` hears of each option that has no effect here."""

    def __init__(
        self, flags: Flags, properties: dict[str, str], tell: Callable[[str], None]
    ) -> None:
        self._flags = flags
        self._tell = tell
        self._typed_as = {current_name(name): name for name in properties}
        self._unread = {current_name(name): value for name, value in properties.items()}
        variables = as_variables(self._unread)
        self.name = self._take("mapreduce.job.name") or "streaming"
        self.settings: dict[str, Any] = {"streaming.env": variables}
        for name, field in _FIELDS.items():
            if (value := self._take(name)) is not None:
                # Hadoop takes a backslash literally, where this field reads `\n` as a line end.
                is_escaped = field == "input.recordDelimiter"
                self.settings[field] = value.replace("\\", "\\\\") if is_escaped else value
        for part in (self._commands, self._input, self._keys, self._output, self._tasks):
            part()
        self._account_for_the_rest()

    def _commands(self) -> None:
        flags = self._flags
        for role in ("mapper", "combiner", "reducer"):
            command = flags.one(f"-{role}")
            if command and _JAVA_CLASS.fullmatch(command):
                # On text input Hadoop's identity mapper keeps the offsets, as no command would.
                known = ["IdentityReducer"] + ["IdentityMapper"] * self._reads("KeyValueText")
                _class_among(known, command, f"-{role}")
                command = None
            self.settings[f"streaming.{role}"] = command
        if (count := flags.one("-numReduceTasks")) is not None:
            self.settings["reducers"] = count
        if flags.one("-reducer") == "NONE":
            self.settings |= {"reducers": 0, "streaming.reducer": None}
        for kind, single in (("files", "-cacheFile"), ("archives", "-cacheArchive")):
            lists = [*flags.all(f"-{kind}"), self._take(f"mapreduce.job.cache.{kind}") or ""]
            paths = [path for each in lists for path in each.split(",") if path]
            self.settings[f"streaming.{kind}"] = paths + flags.all(single)
        self.settings["streaming.files"] += flags.all("-file")

    def _reads(self, kind: str) -> bool:
        return (self._flags.one("-inputformat") or "").endswith(f"{kind}InputFormat")

    def _input(self) -> None:
        self.settings["input.paths"] = [
            p for each in self._flags.all("-input") for p in paths_in(each)
        ]
        known = ["TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat"]
        _class_among(known, self._flags.one("-inputformat"), "-inputformat")
        lines = self._take("mapreduce.input.lineinputformat.linespermap")
        if self._reads("KeyValueText"):
            self.settings["input.format"] = "keyvalue"
        elif self._reads("NLine"):
            self.settings |= {"input.linesPerSplit": lines or 1, "streaming.passKeys": True}
        if (ignore := self._take("stream.map.input.ignoreKey")) is not None:
            self.settings["streaming.passKeys"] = ignore.lower() != "true"
        block = self._number("dfs.blocksize") or self._number("fs.s3a.block.size") or _DEFAULT_BLOCK
        most = self._number("mapreduce.input.fileinputformat.split.maxsize") or block
        least = self._number("mapreduce.input.fileinputformat.split.minsize") or 1
        if (size := max(least, min(most, block))) != _DEFAULT_BLOCK:
            self.settings["input.splitSize"] = size
        streams = [
            f"stream.{side}.{way}" for side in ("map", "reduce") for way in ("input", "output")
        ]
        for name, value in [("-io", self._flags.one("-io"))] + [
            (s, self._take(s)) for s in streams
        ]:
            if value and value.lower() != "text":
                raise UsageError(f"{name} {value} is not supported: commands read and print text")

    def _keys(self) -> None:
        comparator = "mapreduce.job.output.key.comparator.class"
        sort = self._take("mapreduce.partition.keycomparator.options")
        if _class_among(["KeyFieldBasedComparator"], self._take(comparator), comparator):
            self.settings["streaming.sortOptions"] = sort
        elif sort:
            self._tell(f"ignoring the comparator's options, as Hadoop does without {comparator}")
        options = self._take("mapreduce.partition.keypartitioner.options")
        if fields := self._number("num.key.fields.for.partition"):
            options = f"-k1,{fields}"
        chosen = self._take("mapreduce.job.partitioner.class")
        known = ["KeyFieldBasedPartitioner", "HashPartitioner"]
        if (
            _class_among(known, self._flags.one("-partitioner") or chosen, "-partitioner")
            == known[0]
        ):
            self.settings["streaming.partitionOptions"] = options
        elif options:
            self._tell("ignoring the partitioner's options, as Hadoop does without -partitioner")

    def _output(self) -> None:
        self.settings["output.path"] = self._flags.one("-output")
        self.settings["streaming.lazyOutput"] = "-lazyOutput" in self._flags
        _class_among(["TextOutputFormat"], self._flags.one("-outputformat"), "-outputformat")
        compress = "mapreduce.output.fileoutputformat.compress"
        codec = self._take(f"{compress}.codec")
        if (self._take(compress) or "").lower() == "true":
            if not codec:
                self._tell("compressing with gzip, where Hadoop would write .deflate")
            chosen = _class_among(list(_CODECS), codec, f"{compress}.codec") or "GzipCodec"
            self.settings["output.compression"] = _CODECS[chosen]

    def _tasks(self) -> None:
        if (milliseconds := self._number("mapreduce.task.timeout")) is not None:
            self.settings["taskTimeoutSeconds"] = math.ceil(milliseconds / 1000)
        backups = [self._take(f"mapreduce.{side}.speculative") or "" for side in ("map", "reduce")]
        if "false" in map(str.lower, backups):
            self.settings["speculation"] = False

    def _account_for_the_rest(self) -> None:
        for flag in ("-jt", "-mapdebug", "-reducedebug"):
            if flag in self._flags:
                self._tell(f"ignoring {flag}, which means nothing without Hadoop")
        for name in self._unread:
            if only_tunes(name):
                self._tell(f"ignoring {self._typed_as[name]}, which only tunes Hadoop")
            elif is_hadoops_own(name):
                hint = "; S3 is set up by the AWS_* variables" if name.startswith("fs.") else ""
                raise UsageError(
                    f"-D {self._typed_as[name]} is not supported, and could change the result{hint}"
                )

    def _take(self, name: str) -> str | None:
        return self._unread.pop(name, None)

    def _number(self, name: str) -> int | None:
        if (text := self._take(name)) is None:
            return None
        if not (match := re.fullmatch(r"\s*(\d+)([kmgt]?)\s*", text.lower())):
            raise UsageError(f"-D {self._typed_as[name]} takes a number, not {text!r}")
        return int(match[1]) * 1024 ** ("_kmgt".index(match[2] or "_"))


def _class_among(known: list[str], given: str | None, option: str) -> str | None:
    """Return the short name of one of Hadoop's own classes."""
    if given is None:
        return None
    package, _, name = given.rpartition(".")
    if name not in known or (package and not package.startswith("org.apache.hadoop.")):
        raise UsageError(
            f"{option} {given} is not supported: of Java classes there are only {', '.join(known)}"
        )
    return name
