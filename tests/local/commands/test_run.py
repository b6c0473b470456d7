"""`kubereduce run`, with real processes."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.commands import KUBEREDUCE, parts_in
from tests.support.engine import WORD_COUNT
from tests.support.waiting import wait_for

MANIFEST = """
apiVersion: kubereduce.io/v1alpha1
kind: MapReduceJob
metadata: {name: count}
spec:
  input: {paths: [in.txt]}
  output: {path: out}
  code: {configMap: code}
---
kind: ConfigMap
metadata: {name: code}
data:
  job.py: "def mapper(offset, line): yield line, open('side.txt').read()"
  side.txt: beside
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def counters(folder):
    return json.loads(Path(folder, "_SUCCESS").read_text())["counters"]


def test_results_go_to_standard_output_and_prints_to_the_log(cli, write, tmp_path):
    write("job.py", WORD_COUNT + "print('from \\x1b[2Jthe job')")
    write("json.py", "raise SystemExit('the current folder must not shadow a module')")
    done = cli("run", "job.py", "--input", write("in.txt", "b a b"))
    assert done.stdout == "a\t1\nb\t2\n"
    assert "from \\x1b[2Jthe job" in done.stderr
    assert "job: Succeeded, maps 1/1, reduces 1/1" in done.stderr
    assert not list(tmp_path.glob("kubereduce-*"))


def test_a_manifests_paths_are_relative_to_it_and_its_config_map_is_used(cli, write, tmp_path):
    write("elsewhere/in.txt", "a")
    cli("run", write("elsewhere/job.yaml", MANIFEST))
    assert (tmp_path / "elsewhere/out/part-r-00000").read_text() == "a\tbeside\n"


def test_options_override_the_manifest(cli, write, tmp_path):
    write(
        "job.py",
        "from kubereduce import context\ndef mapper(k, row): yield row['b'], context.params['p']",
    )
    write("in.txt", "a|b\n1|2\n")
    options = ["--set", "input.format=csv", "--set", "input.csv.delimiter=|", "--param", "p=x=y"]
    cli("run", "job.py", "--input", "in.txt", "--output", "out", "--reducers", 0, *options)
    assert (tmp_path / "out/part-m-00000").read_text() == "2\tx=y\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gone.yaml"], "gone.yaml does not exist"),
        (["job.py"], "needs --input"),
        (
            ["job.yaml", "--set", "reducer=2"],
            "spec.reducer: no such field. Did you mean spec.reducers?",
        ),
        (["job.yaml", "--set", "splitSize=1Mi"], "Did you mean spec.input.splitSize?"),
        (["job.yaml", "--reducers", "many"], "spec.reducers: must be"),
        (["job.yaml", "--input", "hdfs://a/b"], "local, or start with s3://"),
        (["job.yaml", "--param", "p"], "NAME=VALUE"),
        (["job.py", "--input", ""], "spec.input.paths.0"),
        (["broken.yaml"], "line 2"),
    ],
)
def test_bad_usage_exits_2_and_says_why(cli, write, arguments, complaint):
    write("job.py", WORD_COUNT), write("job.yaml", MANIFEST), write("broken.yaml", "a: [\n")
    assert complaint in cli("run", *arguments, exits=2).stderr


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("  output:", "  input: {inline: a}\n  output:", "`input` is given twice"),
        ("side.txt: beside", "side.txt: [1]", "must map file names to text"),
        ("{configMap: code}", "{configMap: code, params: {n: 010}}", "params.n: must be a string"),
    ],
)
def test_a_manifest_that_kubectl_would_refuse_is_refused(cli, write, before, after, complaint):
    assert (
        complaint in cli("run", write("job.yaml", MANIFEST.replace(before, after)), exits=2).stderr
    )


def test_excludes_and_dots_are_relative_as_the_file_system_has_it(cli, write, tmp_path):
    write("data/a.txt", "a"), write("data/old.txt", "old"), write("data/sub/_", "")
    (tmp_path / "link").symlink_to("data/sub")
    options = ["--input", "link/..", "--set", "input.exclude=[./data/old.txt]"]
    assert cli("run", write("job.py", WORD_COUNT), *options).stdout == "a\t1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.parametrize("choice", ["", "multiprocessing.set_start_method('fork')"])
def test_a_pool_of_processes_has_the_jobs_functions_and_parameters(cli, write, choice):
    code = f"""
    import multiprocessing
    from kubereduce import context
    {choice}
    def scaled(line): return int(line) * int(context.params["scale"])
    def split_mapper(records):
        with multiprocessing.Pool(2) as pool:
            yield from enumerate(pool.map(scaled, [line for _, line in records]))
    """
    done = cli("run", write("job.py", code), "--input", write("in", "1\n2"), "--param=scale=10")
    assert done.stdout == "0\t10\n1\t20\n"


def test_a_process_that_a_job_has_just_forked_can_be_ended(cli, write):
    code = """
    import os, signal
    def mapper(_, line):
        for _ in range(100):
            if not (child := os.fork()):
                signal.pause()
            os.kill(child, signal.SIGTERM)
            yield os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), None
    """
    settings = "--set=taskTimeoutSeconds=10", "--set=maxAttempts=1"
    assert cli("run", write("job.py", code), "--input", write("in", "a"), *settings).stdout == (
        "-15\n" * 100
    )


def test_printed_csv_has_one_header(cli, write):
    options = ["--input", write("in.txt", "a b c d"), "--reducers", 3, "--set", "output.format=csv"]
    header, *rows = cli("run", write("job.py", WORD_COUNT), *options).stdout.splitlines()
    assert (header, sorted(rows)) == ("key,value", ["a,1", "b,1", "c,1", "d,1"])


def test_sets_come_out_the_same_whatever_the_callers_hash_seed(cli, write, monkeypatch):
    write("job.py", "def mapper(offset, line): yield line, list(set(line))")
    outputs = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        outputs.add(cli("run", "job.py", "--input", write("in.txt", "abcdefgh")).stdout)
    assert len(outputs) == 1


@pytest.mark.parametrize("death", ["raise OSError", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_task_that_dies_is_retried_and_only_the_winner_counts(cli, write, tmp_path, death):
    code = f"""
    import os
    from kubereduce import context
    def mapper(offset, line):
        context.count("lines")
        yield line, 1
        if not os.path.exists("{tmp_path}/died"):
            open("{tmp_path}/died", "w").close()
            {death}
    """
    cli("run", write("job.py", code), "--input", write("in.txt", "a"), "--output", "out")
    assert (
        counters("out").items()
        >= {"lines": 1, "TOTAL_LAUNCHED_MAPS": 2, "NUM_FAILED_MAPS": 1}.items()
    )
    assert (tmp_path / "out/part-r-00000").read_text() == "a\t1\n"


@pytest.mark.parametrize("hang", ["threading.Event().wait()", "re.match('(a*)*b', 'a' * 99)"])
def test_a_stuck_task_is_ended_with_its_stack(cli, write, hang):
    write("job.py", f"import re, threading\ndef mapper(offset, line):\n    {hang}")
    settings = ["--set", "taskTimeoutSeconds=1", "--set", "maxAttempts=1"]
    done = cli("run", "job.py", "--input", write("in.txt", "a"), *settings, exits=1)
    assert 'job.py", line 3 in mapper' in done.stderr


def test_a_slow_task_that_takes_record_after_record_is_not_stuck(cli, write):
    code = """
    import time
    def mapper(offset, line):
        time.sleep(0.1)
        yield from [("k", 1)] * 25 if line == "last" else ()
    def reducer(key, values): yield key, sum(time.sleep(0.1) or 1 for _ in values)
    """
    settings = ["--set", "taskTimeoutSeconds=2", "--set", "maxAttempts=1"]
    done = cli(
        "run", write("job.py", code), "--input", write("in.txt", "a\n" * 25 + "last"), *settings
    )
    assert done.stdout == "k\t25\n"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_no_output(cli, write, tmp_path, interruption):
    code = f"""
    import os, subprocess
    def reducer(key, values):
        child = subprocess.Popen(["sleep", "600"])
        os.symlink(f"{{os.getppid()}} {{os.getpid()}} {{child.pid}}", "{tmp_path}/pids")
        child.wait()
    """
    command = [KUBEREDUCE, "run", write("job.py", code), "--input", "job.py", "--output", "out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "pids").is_symlink, "the reducer")
        process.send_signal(interruption)
    pids = str((tmp_path / "pids").readlink()).split()
    wait_for(lambda: not any(map(is_alive, pids)), "every process to end")
    assert process.returncode != 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.py", "pids"]


def test_kept_logs_are_capped_and_hold_no_credentials(cli, write, state_directory, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2-hunter2")
    code = """
    import os
    def mapper(offset, line):
        print("first", os.environ["AWS_SECRET_ACCESS_KEY"], "https://me:hunter2@host/")
        print(("x" * 99 + "\\n") * 10_000, "last")
        raise ValueError(os.environ["AWS_SECRET_ACCESS_KEY"])
    """
    arguments = ["--input", write("in.txt", "a"), "--output", "out", "--set", "maxAttempts=1"]
    done = cli("run", write("job.py", code), *arguments, exits=1)
    (log,) = (path.read_text() for path in state_directory.glob("*/_history/*/logs/*"))
    assert log.startswith("first [hidden]") and "last" in log and len(log) < 300_000
    assert "hunter2" not in log + done.stderr
    assert not any("hunter2-" in path.read_text() for path in state_directory.glob("**/*.json"))


def test_a_variable_from_a_whole_secret_is_hidden_whatever_its_name(cli, write, monkeypatch):
    monkeypatch.setenv("DB_DSN", "hunter2-hunter2")
    write("job.py", "import os\ndef mapper(offset, line): print('is', os.environ['DB_DSN'])")
    secret = "pod.envFrom=[{secretRef: {name: db}, prefix: DB_}]"
    assert "is [hidden]" in cli("run", "job.py", "--input", "job.py", "--set", secret).stderr


def test_a_terminal_gets_progress_bars(cli, write):
    ours, theirs = pty.openpty()
    command = [
        KUBEREDUCE,
        "run",
        write("job.py", WORD_COUNT),
        "--input",
        "job.py",
        "--output",
        "out",
    ]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    assert "━" in screen.decode() and "job: Succeeded" in screen.decode()


def test_help_loads_nothing_heavy():
    script = "import sys, kubereduce.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyarrow", "numpy", "pydantic", "boto3", "kubernetes", "yaml"} & set(loaded)


@pytest.mark.parametrize(
    ("task", "unused"),
    [
        ("commit", {"pyarrow", "numpy"}),
        ("map", {"kubereduce.formats.output.registry", "pyarrow.csv", "pyarrow.parquet"}),
        ("reduce", {"kubereduce.formats.input.record_reader", "pyarrow.csv", "pyarrow.parquet"}),
    ],
)
def test_a_task_loads_only_what_it_uses(task, unused):
    script = f"import sys, kubereduce.tasks.attempt, kubereduce.tasks.{task}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {*unused, "boto3", "kubernetes", "rich", "typer", "yaml"} & set(loaded)


def test_a_task_keeps_arrow_and_numpy_to_one_thread(cli, write, monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    code = """
    import os
    import pyarrow
    def mapper(offset, line): yield pyarrow.cpu_count(), os.environ["OPENBLAS_NUM_THREADS"]
    """
    job = write("job.py", code)
    assert cli("run", job, "--input", write("in.txt", "a"), "--output", "-").stdout == "1\t1\n"


def test_the_command_in_a_failures_message_repeats_no_finished_mapper(cli, tmp_path):
    (tmp_path / "in.txt").write_text("1\n2\nx\n")
    (job := tmp_path / "job.py").write_text(
        "def mapper(_, line): yield line, None\ndef reducer(key, _): yield int(key), None"
    )
    arguments = ["job.py", "--input=in.txt", "--output=out", "--set=input.linesPerSplit=1"]
    failed = cli("run", *arguments, exits=1)
    job.write_text(job.read_text().replace("int(key)", "key"))
    _, *advised = shlex.split(failed.stderr.splitlines()[-1].partition(": ")[2])
    assert "3 reused" in cli(*advised).stderr
    assert parts_in(tmp_path / "out") == {"part-r-00000": b"1\n2\nx\n"}
