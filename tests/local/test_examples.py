import json
import random
import shutil
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest

import kubereduce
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


# The embeddings need packages, which are slow to install.
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "embeddings"])
def test_an_example_makes_no_record_of_empty_input(run, name, tmp_path):
    (tmp_path / "empty").touch()
    named = load(ROOT / "examples" / name / "job.yaml", Overrides()).spec.inputs
    starts = [f"{each}=" for each in named or ()] or [""]
    job = run(name, inputs=[f"{start}{tmp_path}/empty" for start in starts])
    lines = kubereduce.Result.of(job.spec, job.success).lines()
    assert set(lines) <= {"org,average", "user,entry,start,end,clicks"}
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


def test_join(run, tmp_path):
    assert run("join").success
    assert pq.read_table(tmp_path / "out/main").to_pylist() == [
        {"order": 2, "customer": "c1", "amount": 12, "country": "Chile"},
        {"order": 1, "customer": "c2", "amount": 30, "country": "Ghana"},
        {"order": 3, "customer": "c2", "amount": 8, "country": "Ghana"},
    ]
    (rejects,) = (tmp_path / "out/rejects").glob("part-*")
    reject = {"order": 4, "customer": "c9", "amount": 99, "reason": "unknown customer"}
    assert json.loads(rejects.read_text()) == reject


@pytest.fixture
def sales(tmp_path):
    return shutil.copytree(ROOT / "examples/nightly/sales", tmp_path / "sales")


def revenues(job):
    assert job.success
    rows = pq.read_table(job.output).to_pylist()
    return [(row["day"][-2:], row["store"], row["sales"], row["revenue"]) for row in rows]


def test_a_backfill_and_a_correction_keep_the_other_nights(run, sales):
    third = [("03", "Lima", 1, 30), ("03", "Oslo", 1, Decimal("9.99"))]
    assert revenues(run("nightly", inputs=[f"{sales}/2024-03-03.csv"])) == third
    first = [("01", "Lima", 2, Decimal("19.75")), ("01", "Oslo", 1, 40)]
    backfill = run("nightly", inputs=[f"{sales}/2024-03-0[12].csv"])
    assert revenues(backfill) == [*first, ("02", "Oslo", 2, Decimal("20.10")), *third]
    (sales / "2024-03-02.csv").write_text("day,store,amount\n2024-03-02,Lima,1\n")
    correction = run("nightly", inputs=[f"{sales}/2024-03-02.csv"])
    assert revenues(correction) == [*first, ("02", "Lima", 1, 1), *third]


def test_with_reuse_only_the_new_night_is_mapped(run, sales, tmp_path):
    settings = {"reuse": True, "input.splitSize": 80, "workPath": str(tmp_path / "work")}
    before = revenues(run("nightly", inputs=[str(sales)], settings=settings))
    (sales / "2024-03-04.csv").write_text("day,store,amount\n2024-03-04,Lima,1\n")
    job = run("nightly", inputs=[str(sales)], settings=settings)
    assert revenues(job) == [*before, ("04", "Lima", 1, 1)]
    assert (job.counters["NUM_REUSED_MAPS"], job.counters["TOTAL_LAUNCHED_MAPS"]) == (3, 1)


def test_near_duplicates(run):
    assert [json.loads(line)["id"] for line in run("near-duplicates").lines] == [1, 2, 6]


def test_near_duplicates_are_followed_along_chains(run, tmp_path):
    """Each text is a window on its chain's words, so the ends of a chain have none in common."""
    ids = iter(random.Random(0).sample(range(1000), 1000))
    chains = [
        {
            next(ids): " ".join(f"c{size}w{at + n}" for n in range(40))
            for at in range(0, 3 * size, 3)
        }
        for size in (1, 2, 40, 120)
    ]
    texts = {number: text for chain in chains for number, text in chain.items()}
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"id": n, "text": texts[n]}) + "\n" for n in texts))
    job = run("near-duplicates", inputs=[f"corpus={corpus}"], reducers=2)
    kept = {row["id"]: row["text"] for row in map(json.loads, job.lines)}
    assert kept == {min(chain): chain[min(chain)] for chain in chains}


def test_embeddings_put_each_paragraph_nearest_to_its_like(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    # The hub's client fails on a timeout of months, which some mirrors ask for.
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "300")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    manifest = ROOT / "examples/embeddings/job.yaml"
    settings = {"input.batchSize": 4, "maxAttempts": 1}
    try:
        result = kubereduce.run(manifest, output=tmp_path / "out", settings=settings)
    except kubereduce.JobFailedError as error:
        if "LocalEntryNotFoundError" not in str(error):
            raise
        pytest.skip("the model cannot be downloaded")
    table = pq.read_table(result.output)
    assert table["article"].to_pylist() == ["pets", "pets", "money", "mixed", "mixed", "mixed"]
    vectors = np.array(table["vector"].to_pylist())
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert (vectors[:3] @ vectors[3:].T).argmax(axis=1).tolist() == [0, 2, 1]
    assert result.counters["models loaded"] == 1


def test_pagerank_agrees_with_the_matrix_form(run):
    links = np.zeros((5, 5))
    for line in (ROOT / "examples/pagerank/links.txt").read_text().splitlines():
        source, target = map("abcde".index, line.split())
        links[target, source] = 1
    links[:, ~links.any(axis=0)] = 1
    google = 0.85 * links / links.sum(axis=0) + 0.15 / 5
    expected = np.linalg.matrix_power(google, 200) @ np.full(5, 0.2)
    assert [float(line.split()[1]) for line in run("pagerank").lines] == pytest.approx(
        expected, abs=1e-3
    )
