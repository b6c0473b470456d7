import json

import numpy as np
import pytest

from kubereduce.manifest import Overrides, load
from kubereduce.spec.validation import cluster_problems
from tests.support.engine import Job
from tests.support.tools import ROOT

EXAMPLES = sorted(folder.name for folder in (ROOT / "examples").iterdir() if folder.is_dir())
ANSWERS = {
    "awk": ["200\t25600", "404\t615", "500\t120"],
    "grep": ["09:00:07 ERROR disk is full", "09:00:12 ERROR gave up"],
    "salaries": ["engineering\t105000.0", "sales\t75500.0", "support\t55000.0"],
    "salaries-batch": ["org,average", "engineering,105000.0", "sales,75500.0", "support,55000.0"],
    "sort": ["apple", "apple", "cherry", "fig", "mango", "pear", "quince"],
    "stack-traces": ["KeyError\t2", "ZeroDivisionError\t1"],
    "top-ten": ["a\t3", "pairs\t3", "the\t3", "reads\t2"]
    + [f"{word}\t1" for word in ("and", "key", "mapper", "of", "one", "reducer")],
}


@pytest.fixture
def run(tmp_path):
    def run(name, **overrides):
        manifest = load(
            ROOT / "examples" / name / "job.yaml",
            Overrides(output=str(tmp_path / "out"), **overrides),
        )
        return Job(manifest.spec).run()

    return run


@pytest.mark.parametrize("name", ANSWERS)
def test_an_example_gives_its_answer(run, name):
    assert run(name).lines == ANSWERS[name]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_makes_no_record_of_empty_input(run, name, tmp_path):
    (tmp_path / "empty").touch()
    job = run(name, inputs=[str(tmp_path / "empty")])
    assert set(job.lines) <= {"org,average", "user,entry,start,end,clicks"}
    assert job.counters["MAP_OUTPUT_RECORDS"] == 0


@pytest.mark.parametrize("name", ["wordcount", "salaries", "grep", "sort"])
def test_an_inline_example_needs_kubectl_alone(name):
    manifest = load(ROOT / "examples" / name / "job.yaml", Overrides())
    assert not list(cluster_problems(manifest.name, manifest.spec))


def test_wordcount(run):
    counts = dict(line.split("\t") for line in run("wordcount").lines)
    once = dict.fromkeys(["quick", "brown", "fox", "jumps", "over", "lazy", "sleeps"], "1")
    assert counts == {"the": "3", "dog": "2"} | once


def test_the_mean_is_right_however_the_combiner_is_fed(run):
    assert (
        run("salaries", settings={"input.splitSize": 70}, reducers=1).lines == ANSWERS["salaries"]
    )


def test_inverted_index(run):
    index = {word: json.loads(pages) for word, pages in map(str.split, run("inverted-index").lines)}
    assert (index["pairs"], index["shuffle"]) == (["map.txt", "reduce.txt"], ["reduce.txt"])


def test_sessions(run):
    assert sorted(set(run("sessions").lines)) == [
        "u1,/cart,9000,9100,2",
        "u1,/home,100,400,2",
        "u2,/home,120,300,2",
        "user,entry,start,end,clicks",
    ]


def test_join(run):
    job = run("join")
    rows = [(row["order"], row["country"]) for row in map(json.loads, job.lines)]
    assert (rows, job.counters["orders without a customer"]) == (
        [(2, "Chile"), (1, "Ghana"), (3, "Ghana")],
        1,
    )


def test_pagerank_agrees_with_the_matrix_form(run):
    links = np.zeros((5, 5))
    for line in (ROOT / "examples/pagerank/links.txt").read_text().splitlines():
        source, target = map("abcde".index, line.split())
        links[target, source] = 1
    links[:, ~links.any(axis=0)] = 1
    google = 0.85 * links / links.sum(axis=0) + 0.15 / 5
    expected = np.linalg.matrix_power(google, 10) @ np.full(5, 0.2)
    assert [float(line.split()[1]) for line in run("pagerank").lines] == pytest.approx(
        expected, abs=1e-6
    )
