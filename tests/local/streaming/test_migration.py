"""A job runs as its Hadoop command line has it."""

import struct
import zlib

import pyarrow as pa
import pytest
import yaml

from kubereduce.cli.streaming_command import manifest_of
from kubereduce.errors import UsageError
from kubereduce.manifest import Overrides, load
from kubereduce.streaming.flags import Flags
from tests.support.wheels import write_wheel


def spec_of(*flags):
    return manifest_of(Flags(["-input", "in", "-output", "out", *flags])).spec


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dir").mkdir()
    (file := tmp_path / "dir/m.sh").write_text("#!/bin/sh\nsed s/a/aa/\n")
    return file


@pytest.mark.parametrize("path", ["dir/m.sh", "./dir/m.sh", "{}"])
def test_a_command_may_name_a_side_file_by_its_path(stream, script, path):
    path = path.format(script)
    flags = f"-file {path} -mapper {path} -combiner 'sh {path}' -reducer 'cat|{path}'"
    job = stream(b"a\n", flags)
    script.unlink()
    assert job.lines == ["aaaa\t"]


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        ("/x/m.py", "python3  /x/m.py -v", "python3  ./m.py -v"),
        ("/x/m.py#n.py", "'/x/m.py' --with=/x/m.py </x/m.py", "./n.py --with=./n.py <./n.py"),
        ("/x/my m.py", '"/x/my m.py"', "'./my m.py'"),
        ("dir", "{}/dir/m.sh", "./dir/m.sh"),
        ("/x/m.py", "/y/x/m.py /x/m.pyc 'a /x/m.py' s,/x/m.py,, http://x/m.py it's", None),
        (".", "sed s/a/b/", None),
        ("a#b,c#a", "./a", None),
    ],
)
def test_no_other_text_of_a_command_changes(script, tmp_path, files, command, expected):
    spec = spec_of("-files", files, "-mapper", command.replace("{}", str(tmp_path)))
    assert spec.streaming.mapper == (expected or command)


def test_a_manifests_command_is_relative_to_the_manifest(script):
    job = yaml.safe_load(manifest_of(Flags(["-input", "in", "-output", "out"])).to_yaml())
    job["spec"]["streaming"] = {"files": ["bin/m.py"], "mapper": "bin/m.py"}
    (file := script.with_name("job.yaml")).write_text(yaml.safe_dump(job))
    assert load(file, Overrides()).spec.streaming.mapper == "./m.py"


@pytest.mark.parametrize(
    ("shebang", "mapper", "message"),
    [
        ("#!/usr/bin/python1\n", "m.sh", "interpreter /usr/bin/python1, which is not installed"),
        ("#!/usr/bin/env ruby0\n", "dir/m.sh", "interpreter ruby0, which is not installed"),
        ("", "ruby0 m.sh", "interpreter ruby0 is not installed"),
        ("", "A=1 ruby0 m.sh | grep x", "interpreter ruby0 is not installed"),
        ("#!/bin/sh\r\n", "cat | m.sh", "CRLF"),
        ("#!/usr/bin/env python3\r\n", "m.sh", "CRLF"),
        ("", "other.py", "-file"),
    ],
)
def test_a_missing_interpreter_is_named(stream, script, shebang, mapper, message):
    script.write_bytes(shebang.encode())
    error = stream(b"a\n", "-file dir/m.sh", "-mapper", mapper).error
    assert message in error and ("-file" in error) == (message == "-file")


def test_commands_see_the_requirements_and_their_scripts(stream, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_wheel(tmp_path / "wheels", 1, "VERSION = 1\ndef main(): print('script')")
    (tmp_path / "pins.txt").write_text(f"--no-index\n--find-links={tmp_path}/wheels\nshout\n")
    (tmp_path / "m.py").write_text("#!/usr/bin/env python3\nimport shout; print(shout.VERSION)")
    mapper = "m.py; python -I -c 'import shout, pydantic; print(2)'; shout"
    flags = "-file m.py -cmdenv PATH=.:/usr/bin:/bin --set 'streaming.requirements=[-r pins.txt]'"
    assert stream(b"a\n", flags, "-mapper", mapper).lines == ["1\t", "2\t", "script\t"]
    missing = stream(b"a\n", "--set 'streaming.requirements=[-r absent.txt]'")
    assert "streaming.requirements includes absent.txt" in missing.error


@pytest.mark.parametrize(
    "name",
    [
        "mapred.local.dir",
        "mapreduce.task.files.preserve.failedtasks",
        "mapreduce.job.user.classpath.first",
        "mapreduce.am.max-attempts",
        "fs.trash.interval",
    ],
)
def test_a_property_that_cannot_change_the_result_is_ignored(name, capsys):
    spec_of("-D", f"{name}=1")
    assert f"ignoring {name}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    [
        "mapred.child.env",
        "mapred.working.dir",
        "mapreduce.map.skip.maxrecords",
        "mapreduce.input.linerecordreader.line.maxlength",
        "mapreduce.input.pathFilter.class",
        "io.skip.checksum.errors",
        "fs.defaultFS",
    ],
)
def test_a_property_that_can_change_the_result_is_refused(name):
    with pytest.raises(UsageError, match="could change the result"):
        spec_of("-D", f"{name}=1")


def test_hadoops_record_delimiter_is_literal():
    assert spec_of("-D", r"textinputformat.record.delimiter=\n").input.record_delimiter == r"\n"


@pytest.mark.parametrize("suffix", ["deflate", "snappy", "lz4"])
def test_hadoops_codecs_are_read(stream, tmp_path, suffix):
    text = b"oat\n" * 300
    data = zlib.compress(text)
    if suffix != "deflate":
        block = pa.compress(text, suffix.replace("lz4", "lz4_raw"), asbytes=True)
        data = struct.pack(">II", len(text), len(block)) + block
    (tmp_path / f"part-00000.{suffix}").write_bytes(data)
    job = stream(None, f"-input part-00000.{suffix} -mapper cat -reducer 'grep -c oat'")
    assert job.lines == ["300\t"]
