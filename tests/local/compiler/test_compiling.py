"""What compiles, what is left to the interpreter, and what a task does when it finds a fault."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kubereduce import Step
from kubereduce.compiler import calls
from kubereduce.compiler.function import evaluate
from kubereduce.compiler.vectors import Constant
from kubereduce.execution.python_program import PythonProgram
from tests.local.compiler.both_ways import compare, module_of, outcome
from tests.local.compiler.inputs import write_input
from tests.support.commands import KUBEREDUCE
from tests.support.engine import WORD_COUNT, new_job
from tests.support.tools import run

CORPUS = sorted(Path(__file__).with_name("corpus").glob("[a-z]*.py"))
TEXT = "".join(f"w{n % 7} {n}\n" for n in range(300))


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "in.txt").write_text(TEXT)
    return path


def test_three_in_four_functions_in_the_styles_of_tutorials_compile(tmp_path):
    notes = []
    for job in CORPUS:
        (folder := tmp_path / job.stem).mkdir()
        source = job.read_text()
        notes += compare(source, write_input(module_of(source).INPUT, folder, 300, 1)).values()
    assert notes.count("is compiled") >= 0.75 * len(notes) > 60


def test_a_named_tuple_with_annotations_is_plain_data(lines):
    source = "import typing\nclass Row(typing.NamedTuple):\n    text: str\n"
    source += "def mapper(_, line): yield Row(line).text, 1"
    assert compare(source, lines)["mapper"] == "is compiled"


@pytest.mark.parametrize(
    ("before", "statement", "reason"),
    [
        ("n = 0", "global n; n += 1; line = n", "changes a global"),
        ("seen = set()", "seen.add(line); line = len(seen)", "seen.add"),
        ("cache = {}", "cache[line[:2]] = line", "changes cache"),
        ("table = {'a': []}", "t = table['a']; t += [1]; line = len(t)", "changes t"),
        (
            "import collections; d = collections.defaultdict(int)",
            "d[line]; line = len(d)",
            "uses d",
        ),
        ("import itertools; ids = itertools.count()", "line = next(ids)", "uses ids"),
        ("import random; random.seed(1)", "random.random()", "calls random.random"),
        ("import datetime", "datetime.datetime.now()", "now"),
        ("", "print(end='')", "calls print"),
        (
            "class Length:\n    def __call__(_, x): return 7\nlen = Length()",
            "line = len(line)",
            "len",
        ),
        ("", "it = iter(line.split()); next(it); line = next(it)", "keeps an iterator"),
        ("def words(s): return map(str, s.split())", "line = list(words(line))", "an iterator"),
        ("", "a = line.split(); b = a; a.append('x'); line = b", "may share"),
        ("", "line = line is line[:]", "identities"),
    ],
)
def test_an_effect_or_state_leaves_a_function_to_the_interpreter(lines, before, statement, reason):
    source = f"{before}\ndef mapper(_, line):\n    {statement}\n    yield None, line\n"
    found, notes = outcome(module_of(source), lines, True)
    assert found == outcome(module_of(source), lines, False)[0]
    assert re.fullmatch(
        rf"runs in the interpreter, since job\d+.py:\d .*{reason}.*", notes["mapper"]
    )


def test_each_write_is_made_once_and_in_order(tmp_path, lines, monkeypatch):
    compiled_rows = []

    def counting(*arguments):
        compiled_rows.append((~(result := evaluate(*arguments)).failed).sum())
        return result

    monkeypatch.setattr("kubereduce.execution.compiled.evaluate", counting)
    code = """
    from kubereduce import context
    def mapper(_, line):
        word, number = line.split()
        if word == context.input_name:
            context.write("odd", int(number), None)
        yield int(number), None
    """
    settings = {"inputs.w3.paths": [str(lines)], "outputs.odd.format": "text", "reducers": 0}
    job = new_job(tmp_path / "out", code, **settings).run()
    found = {name.split("/")[0]: [*map(int, part.split())] for name, part in job.parts.items()}
    assert found == {"main": [*range(300)], "odd": [*range(3, 300, 7)]}
    assert compiled_rows[-1] == 300 - len(found["odd"])


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("yield (row['a'].get('b') or {})['c'], 1", {("a", "b", "c")}),
        ("for item in row['a']: yield item['b'], 'c' in row", {("a", None, "b"), ("c",)}),
        ("if row['a']: yield row['a']['b'], 1", {("a",), ("a", "b")}),
    ],
)
def test_only_the_nested_fields_that_are_used_are_read(statement, expected):
    step = Step(mapper=module_of(f"def mapper(_, row):\n    {statement}").mapper)
    assert PythonProgram(step, None, True).used_fields.paths == expected


def test_a_rebound_built_in_is_the_jobs_own(lines):
    source = "def len(x): return 7\ndef mapper(_, line): yield len(line), None"
    assert compare(source, lines) == {"mapper": "is compiled"}


def test_a_second_pass_over_the_values_is_still_an_error(lines):
    source = "def reducer(key, values): yield max(values), min(values)"
    assert "one plain pass" in compare(source, lines)["reducer"]


def test_a_kernel_that_is_wrong_on_the_sample_is_not_used(lines, monkeypatch, capsys):
    monkeypatch.setitem(calls.KERNELS, len, [(lambda *_: Constant(0), False)])
    module = module_of("def mapper(_, line): yield line, len(line)")
    found, notes = outcome(module, lines, True)
    assert found == outcome(module, lines, False)[0]
    assert "another result on a sample" in notes["mapper"] in capsys.readouterr().err


@pytest.mark.parametrize(
    "pairs", ["(line * 20_000, 1) for _ in 'a'", "(1, 1) for _ in range(9000)"]
)
def test_rows_that_grow_are_taken_a_few_at_a_time(lines, monkeypatch, pairs):
    sizes = []

    def measuring(*arguments):
        sizes.append((result := evaluate(*arguments)).pairs.nbytes)
        return result

    monkeypatch.setattr("kubereduce.execution.compiled.evaluate", measuring)
    source = f"def mapper(_, line):\n    yield from ({pairs})\n"
    source += "def reducer(key, values): yield len(str(key)), sum(values)"
    assert compare(source, lines)["mapper"] == "is compiled"
    assert 2**22 < max(sizes) <= 2**24


@pytest.mark.parametrize(
    ("value", "is_combined"), [("1", True), ("len(word)", True), ("len(word) / 10", False)]
)
def test_only_an_exact_fold_is_combined_unasked(tmp_path, value, is_combined):
    code = WORD_COUNT.replace("word, 1", f"word, {value}")
    compiled = new_job(tmp_path / "a", code, TEXT).run()
    plain = new_job(tmp_path / "b", code, TEXT, code__compile=False).run()
    assert compiled.parts == plain.parts
    assert plain.counters["REDUCE_INPUT_RECORDS"] == 600
    assert compiled.counters["REDUCE_INPUT_RECORDS"] == (307 if is_combined else 600)


def test_unused_columns_are_not_read_even_for_the_interpreter(tmp_path):
    table = pa.table({"n": range(100), "unused": ["x" * 50] * 100})
    pq.write_table(
        table, path := tmp_path / "a.parquet", compression="none", write_page_checksum=True
    )
    path.write_bytes(path.read_bytes().replace(b"x" * 50, b"y" * 50, 1))
    code = "def mapper(_, row):\n    print(end='')\n    yield row['n'], None"
    assert len(new_job(tmp_path / "a", code, inputs=[path]).run().lines) == 100
    whole = code.replace("row['n']", "len(row)")
    assert "cannot be read as Parquet" in new_job(tmp_path / "b", whole, inputs=[path]).run().error


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_bad_record_is_kept_with_all_its_fields(tmp_path, kind):
    rows = [{"n": str(n), "other": "kept"} for n in range(100)]
    text = "n,other\n" + "".join(f"{row['n']},kept\n" for row in rows)
    text = text if kind == "csv" else "\n".join(map(json.dumps, rows))
    code = "def mapper(_, row): yield 1 // int(row['n']), None"
    job = new_job(tmp_path, code, text, input__format=kind, input__maxBadRecords=1).run()
    assert [each["record"] for each in job.bad_records] == [repr(rows[0])]


def test_validate_and_the_report_say_what_compiled(tmp_path, lines):
    (tmp_path / "job.py").write_text(
        WORD_COUNT.replace("    yield word, sum", "    print()\n    yield word, sum")
    )
    job = ["job.py", "--input", lines]
    run(KUBEREDUCE, "run", *job, "--output", "out", cwd=tmp_path)
    run(KUBEREDUCE, "report", "out", "--output", "report.html", cwd=tmp_path)
    checked = run(KUBEREDUCE, "validate", *job, cwd=tmp_path).stdout
    for text in (checked, (tmp_path / "report.html").read_text()):
        assert "the mapper is compiled" in text
        assert "the reducer runs in the interpreter, since job.py:7 calls print" in text
