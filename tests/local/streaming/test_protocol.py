import gzip
import io
import subprocess
import tarfile
import zipfile

import pytest
import yaml

from kubereduce.errors import UsageError
from tests.support.commands import KUBEREDUCE
from tests.support.waiting import wait_for

MANY = b"some line of text\n" * 300_000


def test_bytes_pass_undecoded_and_sort_as_bytes_with_no_reducer_given(stream):
    job = stream(b'\xff\t1\nb,"x\na\tz\na\ty\n', "-mapper cat")
    assert job.parts == {"part-00000": b'a\tz\na\ty\nb,"x\t\n\xff\t1\n'}


@pytest.mark.parametrize("flag", ["-reducer NONE", "-numReduceTasks 0", "-D mapred.reduce.tasks=0"])
def test_with_no_reducers_nothing_is_sorted(stream, flag):
    assert stream(b"b\na\n", f"-mapper cat {flag}").parts == {"part-00000": b"b\t\na\t\n"}


def test_a_combiner_gets_sorted_pairs(stream):
    job = stream(b"b\na\nb\n", "-combiner uniq")
    assert (job.lines, job.counters["REDUCE_INPUT_RECORDS"]) == (["a\t", "b\t"], 2)


def test_the_environment_names_each_packed_file_and_the_task(stream, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("x\n")
    words = (
        "${mapreduce_map_input_file##*/} ${map_input_file##*/} $mapreduce_task_partition $my_own $V"
    )
    mapper = f"echo {words} ${{mapreduce_task_attempt_id#*_0001_}} $mapred_job_name"
    job = stream(
        None,
        "-input '{a,b}' -D my.own=1 -cmdenv 'V=$(x)' -D mapreduce.job.name=N",
        "-mapper",
        mapper,
    )
    assert job.lines == [f"{name} {name} 0 1 $(x) m_000000_0 N\t" for name in "ab"]
    assert job.counters["TOTAL_LAUNCHED_MAPS"] == 1


def test_reporter_lines_count_and_reach_the_log(stream, capsys):
    mapper = "while read x; do echo reporter:counter:mine,lines,2; done >&2"
    mapper += "; echo reporter:status:done >&2"
    assert stream(b"a\nb\n", "", "-mapper", mapper).counters["mine.lines"] == 4
    assert capsys.readouterr().err == "status:done\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-inputformat KeyValueTextInputFormat", ["a,1>\t", "b>2\t"]),
        (
            "-inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line=,",
            ["a>1\t", "b>2>\t"],
        ),
        ("-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat", ["0>a,1\t", "4>b>2\t"]),
        (
            "-D stream.map.input.ignoreKey=false -D stream.map.input.field.separator=:",
            ["0:a,1\t", "4:b>2\t"],
        ),
        ("-D textinputformat.record.delimiter=,", ["\t", "1\t", "a\t", "b>2\t"]),
    ],
)
def test_input_formats(stream, flags, expected):
    job = stream(b"a,1\nb\t2\n", flags, "-mapper", "tr '\t' '>'")
    assert job.lines == expected
    assert job.counters["TOTAL_LAUNCHED_MAPS"] == 1 + ("NLine" in flags)


def test_lazy_and_compressed_output(stream):
    flags = "-D mapred.output.compress=true"
    flags += " -D mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec"
    ((name, part),) = stream(b"a\n", f"{flags} -numReduceTasks 4 -lazyOutput").parts.items()
    assert (name[-3:], gzip.decompress(part)) == (".gz", b"a\t\n")


def test_aggregate_has_hadoops_eight_types(stream):
    given = {
        "DoubleValueSum:d": ["1.5", "1e7"],
        "DoubleValueSum:e": ["1", "2"],
        "LongValueMax:l": ["-3", "-20"],
        "LongValueMin:l": ["3", "20"],
        "LongValueSum:a:b": ["+2", "5"],
        "StringValueMax:s": ["3", "20"],
        "StringValueMin:s": ["3", "20"],
        "UniqValueCount:u": ["x", "y", "x"],
        "ValueHistogram:h": ["x", "y\t4", "x"],
    }
    text = "".join(f"{key}\t{value}\n" for key, values in given.items() for value in values)
    assert stream(text.encode(), "-reducer aggregate -D mapred.max.split.size=50").lines == [
        *("d\t1.00000015E7", "e\t3.0", "l\t-3", "l\t3", "a:b\t7", "s\t3", "s\t20", "u\t2"),
        "h\t2\t2\t4\t4\t3.0\t1.0",
    ]
    assert "TYPE:key" in stream(b"word\t1\n", "-reducer aggregate").error
    assert "is no number" in stream(b"LongValueSum:a\tx\n", "-reducer aggregate").error


@pytest.mark.parametrize(
    "mapper",
    [
        "echo oops >&2; exit 3",
        "(echo oops >&2; exit 3) | cat",
        "(echo oops >&2; exit 3) | yes | head -1",
    ],
)
def test_a_failure_anywhere_in_a_pipeline_fails_the_task_with_its_stderr(stream, mapper):
    error = stream(MANY, "", "-mapper", mapper).error
    assert "in.csv: the mapper" in error and "exited with code" in error and "\n  oops" in error


def test_an_exit_code_can_be_declared_harmless(stream):
    assert stream(b"a\n", "-mapper 'grep b' -D stream.non.zero.exit.is.failure=false").lines == []


@pytest.mark.parametrize(
    "flags", ["-mapper 'head -1'", "-mapper 'cat | head -1'", "-reducer 'head -1'"]
)
def test_a_command_may_stop_reading_early(stream, flags):
    assert stream(MANY, flags).lines == ["some line of text\t"]


def test_no_amount_of_output_or_stderr_deadlocks(stream):
    mapper = "seq 500000; head -c 3000000 /dev/zero >&2; cat"
    assert stream(MANY, "-reducer 'wc -l'", "-mapper", mapper).lines[0].strip() == "800000"


def test_what_a_command_prints_on_empty_input_is_kept(stream):
    assert stream(b"", "-mapper 'echo m' -reducer 'cat; echo r'").lines == ["m\t", "r\t"]


def test_a_commands_children_end_with_it(stream):
    (pid,) = stream(b"a\n", "-mapper 'sleep 600 & echo $!'").lines
    state = ["ps", "-o", "stat=", "-p", pid.strip()]
    wait_for(
        lambda: subprocess.run(state, capture_output=True).stdout[:1] in b"Z", "the child to end"
    )


def test_files_are_commands_and_archives_are_folders(stream, tmp_path):
    (tmp_path / "map.sh").write_text("#!/bin/sh\ncat other z/a t.tgz/a\n")
    (tmp_path / "side").write_text("1\n")
    with zipfile.ZipFile("a.zip", "w") as zipped:
        zipped.writestr("a", "2\n")
    with tarfile.open("t.tgz", "w:gz") as tar:
        tar.add("side", "a")
    job = stream(b"x\n", "-file map.sh -files side#other -archives a.zip#z,t.tgz -mapper map.sh")
    assert job.lines == ["1\t", "1\t", "2\t"]


@pytest.mark.parametrize("archive", ["up.zip", "up.tar", "link.tar"])
def test_an_archive_cannot_unpack_outside_its_folder(stream, archive):
    with zipfile.ZipFile("up.zip", "w") as zipped:
        zipped.writestr("../a", "")
    link = tarfile.TarInfo("a")
    link.type, link.linkname = tarfile.SYMTYPE, "../.."
    for name, member in (("up.tar", tarfile.TarInfo("../a")), ("link.tar", link)):
        with tarfile.open(name, "w") as tar:
            tar.addfile(member, io.BytesIO())
    error = stream(b"x\n", f"-archives {archive}").error
    assert archive in error and "outside" in error


@pytest.mark.parametrize(
    "flags",
    [
        "-io typedbytes",
        "-D stream.map.output=rawbytes",
        "-mapper com.example.jobs.MyMapper",
        "-inputformat org.apache.hadoop.mapred.SequenceFileAsTextInputFormat",
        "-partitioner com.example.KeyFieldBasedPartitioner",
        "-outputformat com.example.Custom",
        "-libjars a.jar",
        "-D mapreduce.job.output.group.comparator.class=x",
        "-D mapreduce.map.failures.maxpercent=5",
        "-D fs.s3a.endpoint=elsewhere",
        "-frobnicate x",
    ],
)
def test_what_we_lack_and_could_change_the_result_is_refused_by_name(stream, flags):
    with pytest.raises(UsageError, match=flags.removeprefix("-D ").replace("=", " ").split()[0]):
        stream(b"", flags)


def test_the_command_prints_a_manifest_and_a_line_for_each_tuning_option():
    flags = "-D mapreduce.map.memory.mb=9 -Dmapred.job.name=Old_Job -D mapred.task.timeout=1500"
    flags += " -archives s3n://b/h.zip -input s3a://b/in -output s3a://b/out -mapper cat --manifest"
    done = subprocess.run([KUBEREDUCE, "streaming", *flags.split()], capture_output=True, text=True)
    job = yaml.safe_load(done.stdout)
    assert done.stderr == "ignoring mapreduce.map.memory.mb, which only tunes Hadoop\n"
    assert (job["metadata"]["name"], job["spec"]["taskTimeoutSeconds"]) == ("old-job", 2)
    assert (job["spec"]["input"]["paths"], job["spec"]["streaming"]["archives"]) == (
        ["s3://b/in"],
        ["s3://b/h.zip"],
    )


def test_the_command_runs_a_job(tmp_path):
    (tmp_path / "in").write_text("b a b\n")
    flags = [
        "-input",
        "in",
        "-output",
        "out",
        "-mapper",
        "tr ' ' '\\n'",
        "-reducer",
        "uniq -c | wc -l",
    ]
    subprocess.run([KUBEREDUCE, "streaming", *flags, "--workers", "1"], cwd=tmp_path, check=True)
    assert (tmp_path / "out/part-00000").read_text().strip() == "2"


def test_a_secret_variable_stays_out_of_the_history(stream, tmp_path):
    assert stream(b"x\n", "-cmdenv API_TOKEN=hunter2 -mapper 'echo ${#API_TOKEN}'").lines == ["7\t"]
    assert not any("hunter2" in file.read_text() for file in tmp_path.glob("out0/**/*.json"))
