"""Ordinary jobs, as pods."""

import bz2
import random
from collections import Counter
from textwrap import dedent

import pyarrow as pa
import pytest

from benchmarks.formats import WRITERS
from tests.kind.jobs import kubereduce
from tests.support.commands import KUBEREDUCE, parts_in
from tests.support.engine import WORD_COUNT
from tests.support.tools import ROOT, run

EXAMPLES = ROOT / "examples"


def test_make_cluster_ends_by_printing_the_word_counts(make_cluster):
    here = run(KUBEREDUCE, "run", EXAMPLES / "wordcount/job.yaml", "--output", "-").stdout
    assert here
    assert here in make_cluster[1]


@pytest.mark.parametrize("example", ["wordcount", "salaries"])
def test_kubectl_alone_gives_the_bytes_of_a_local_run(kube, jobs, example, tmp_path):
    manifest = EXAMPLES / example / "job.yaml"
    kube.kubectl("delete", "--ignore-not-found", "-f", manifest)
    kube.kubectl("apply", "-f", manifest)
    kube.kubectl("wait", "--for=condition=Complete", "--timeout=120s", "-f", manifest)
    kubereduce("cp", kube.get("-f", manifest)["spec"]["output"]["path"], tmp_path / "there")
    run(KUBEREDUCE, "run", manifest, "--output", tmp_path / "here")
    assert parts_in(tmp_path / "there") == parts_in(tmp_path / "here") != {}


def write_words(file, mebibytes):
    """Long words keep the mappers' work small. Returns a plain count of them."""
    choose = random.Random(0)
    words = [choose.randbytes(choose.randint(20, 80)).hex() for _ in range(1000)]
    block = "".join(" ".join(choose.choices(words, k=5)) + "\n" for _ in range(9000)).encode()
    repeats, rest = divmod(mebibytes * 2**20, len(block))
    with file.open("wb") as text:
        text.writelines([block] * repeats + [block[:rest]])
    with file.open() as text:
        return Counter(word for line in text for word in line.split())


@pytest.mark.parametrize(
    ("mebibytes", "mappers"),
    [(300, 3), *(pytest.param(*each, marks=pytest.mark.long) for each in [(1024, 8), (129, 1)])],
)
def test_a_file_gets_a_pod_for_each_split_and_at_most_two_at_once(
    jobs, bucket, pod_history, tmp_path, mebibytes, mappers
):
    file = tmp_path / "words.txt"
    expected = write_words(file, mebibytes)
    kubereduce("cp", file, bucket.url("words.txt"))
    file.unlink()

    source = {"paths": [bucket.url("words.txt")]}
    job = jobs.start("big", WORD_COUNT + "combiner = reducer", input=source, parallelism=2)
    job.succeed(timeout=400)

    assert {word: int(n) for word, n in map(str.split, job.text().splitlines())} == expected
    assert len(pod_history.pods(job, "map")) == mappers
    assert pod_history.most_at_once(job, "map") == min(mappers, 2)
    assert job.pods() == []


@pytest.mark.long
def test_a_wide_shuffle_keeps_each_keys_values_in_the_order_of_the_input(jobs, pod_history):
    code = """
        def mapper(offset, line):
            for key in range(500):
                yield key, int(line)

        def reducer(key, numbers):
            yield key, list(numbers) == list(range(100))
    """
    job = jobs.start("wide", code, [*map(str, range(100))], reducers=100, parallelism=4)
    job.succeed(timeout=550)
    assert sorted(job.text().splitlines()) == sorted(f"{key}\tTrue" for key in range(500))
    assert pod_history.pods(job, "index") and pod_history.pods(job, "merge")


def test_pods_read_every_format_as_a_local_run_does(tmp_path, kube):
    table = pa.table({"user": [f"u{n**3}" for n in range(3000)], "page": ["/a", "/b"] * 1500})
    for name, write in WRITERS.items():
        (folder := tmp_path / "in" / name).mkdir(parents=True)
        write(table, folder)
    text = "".join(f"{n**9}\n" for n in range(5000)).encode()
    (tmp_path / "in/numbers.txt.bz2").write_bytes(bz2.compress(text, 1))
    (tmp_path / "job.py").write_text("def mapper(key, value): yield repr((key, value)), None")
    job = ["job.py", "--input", "in"]
    run(KUBEREDUCE, "run", *job, "--output", "here", cwd=tmp_path)
    kubereduce("submit", *job, "--output", "there", "--set", "input.splitSize=24Ki", cwd=tmp_path)
    kube.kubectl("delete", "mrj", "--all")
    assert parts_in(tmp_path / "there") == parts_in(tmp_path / "here")
    assert parts_in(tmp_path / "here")["part-r-00000"].count(b"\n") == 3000 * len(WRITERS) + 5000


def test_a_mapper_that_raises_is_explained_in_the_status_and_the_log(kube, jobs):
    code = """
        def mapper(offset, line):
            print("reading", line)
            yield "total", int(line)
    """
    job = jobs.start("raises", code, lines=["1", "n/a"], maxAttempts=2)
    message = job.fail().message
    assert f"{job.bucket.url('raises.txt')} at byte 2" in message
    assert "ValueError" in message
    assert 'yield "total", int(line)' in message

    kube.kubectl("delete", "pods", f"--selector=kubereduce.io/job={job.name}")
    assert "reading n/a" in kubereduce("logs", job.name).stdout


def test_a_syntax_error_fails_in_the_plan_with_no_retry(jobs, pod_history):
    job = jobs.start("typo", "def mapper(offset, line)\n    yield line, 1")
    assert "SyntaxError" in job.fail().message
    assert len(pod_history.pods(job, "plan")) == 1
    assert pod_history.pods(job, "map") == []


def test_dollars_quotes_and_other_scripts_arrive_unchanged(jobs, bucket):
    text = """$(HOME) $$ $$(HOME) "it's" `id` Ω 文"""
    code = f"""
        import os
        from kubereduce import context

        def mapper(offset, line):
            for text in line, {text!r}, context.params["p"], os.environ["V"], context.input_path:
                yield text, None
    """
    path = bucket.put(text, text)
    job = jobs.start(
        "dollars",
        {"inline": dedent(code), "params": {"p": text}},
        input={"paths": [path]},
        pod={"env": [{"name": "V", "value": text}]},
        reducers=0,
    )
    job.succeed()
    assert job.text().splitlines() == [text] * 4 + [path]


def test_a_submitted_pipeline_gives_the_bytes_of_a_local_run_and_reuses_a_failed_job(
    tmp_path, kube
):
    (tmp_path / "people.csv").write_text("id,name\n1,Ada\n2,Grace\n")
    (tmp_path / "orders.jsonl").write_text('{"id": "2", "n": 5}\n{"id": "3", "n": 1}\n')
    code = dedent("""
        from kubereduce import Step, context, joins

        def check(key, sides):
            if sides[1] is None:
                context.write("rejects", None, sides[0])
            else:
                yield key, sides[1]["name"] * int(open("/settings/times").read())

        by_id = lambda _, row: [(row["id"], row)]
        steps = [
            Step(mapper=by_id, reducer=joins.left("orders", "people")),
            Step(name="check", mapper=check, reducers=0),
        ]
    """)
    kube.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": {"times": "2"}}
    )
    settings = [
        "inputs={people: {paths: [people.csv]}, orders: {paths: [orders.jsonl]}}",
        "outputs={rejects: {format: jsonl}}",
        "pod.volumes=[{mountPath: /settings, configMap: {name: s}}]",
        "pod.steps={check: {resources: {limits: {memory: 600Mi}}}}",
        "maxAttempts=1",
    ]
    job = ["job.py", "--reuse", *(f"--set={each}" for each in settings)]
    (tmp_path / "job.py").write_text(code.replace('"name"]', '"nmae"]'))
    failed = kubereduce("submit", *job, "--output=there", cwd=tmp_path, check=False)
    assert "KeyError" in failed.stderr and "--reuse" in failed.stderr
    (pod,) = kube.get("pods", "--selector=kubereduce.io/attempt=s2-map-0-0")["items"]
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "600Mi"
    (tmp_path / "job.py").write_text(code)
    assert "3 reused" in kubereduce("submit", *job, "--output=there", cwd=tmp_path).stderr
    kube.kubectl("delete", "mrj", "--all")
    (tmp_path / "job.py").write_text(code.replace('open("/settings/times").read()', "2"))
    run(KUBEREDUCE, "run", *job, "--output=here", cwd=tmp_path)
    for name in ("main", "rejects"):
        assert parts_in(tmp_path / "there" / name) == parts_in(tmp_path / "here" / name) != {}
