"""With `reuse`, a job skips what it can, and always writes what a fresh run would."""

import decimal
import os
import random
import sys

import pytest

from kubereduce.commit.committer import clean_up
from kubereduce.commit.paths import JobPaths
from kubereduce.counters import ATTEMPT_COUNTERS
from kubereduce.status import Status
from tests.support.engine import WORD_COUNT, new_job, visible

SEEDS = range(int(os.environ.get("REUSE_SEEDS", "2")))


def rerun(tmp_path, code, until=None, **settings):
    usual = {"reuse": True, "output__overwrite": True, "workPath": str(tmp_path / "work")}
    inputs = {"inputs": [tmp_path / "in"], "input__splitSize": 20}
    return new_job(tmp_path / "out", code, **usual | inputs | settings).run(until)


def tasks_of(job, phase):
    assert job.success
    return sum(phase in task.split() for task in job.ran)


def reasons_of(job):
    return Status().updated(job.progress, [], 0).not_reused


@pytest.fixture
def days(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for day in range(4):
        (folder / f"{day}.txt").write_text(f"a b{day} c c c c\n")
    return folder


def test_only_the_split_of_a_file_that_was_added_or_changed_is_mapped_again(tmp_path, days):
    assert reasons_of(rerun(tmp_path, WORD_COUNT))["nothing was kept before"] == 4
    assert rerun(tmp_path, WORD_COUNT).ran == ["plan", "commit"]
    (days / "0.txt").unlink()
    assert rerun(tmp_path, WORD_COUNT).ran == ["plan", "reduce 0", "commit"]
    before = (days / "2.txt").stat()
    (days / "2.txt").write_text("a b9 c c c c\n")
    os.utime(days / "2.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    job = rerun(tmp_path, WORD_COUNT)
    assert job.lines == ["a\t3", "b1\t1", "b3\t1", "b9\t1", "c\t12"]
    assert reasons_of(job) == {"its input is new or changed": 1, "a mapper had to run": 1}
    assert (job.counters["NUM_REUSED_MAPS"], job.counters["MAP_INPUT_RECORDS"]) == (2, 3)
    assert len([name for name in visible(tmp_path / "work/_reuse") if ".pairs" in name]) == 3


@pytest.mark.parametrize("had_reuse", [True, False])
def test_a_fixed_reducer_repeats_no_mapper(tmp_path, days, had_reuse):
    broken = WORD_COUNT.replace("sum(counts)", "len(counts)")
    assert "TypeError" in rerun(tmp_path, broken, reuse=had_reuse).error
    job = rerun(tmp_path, WORD_COUNT)
    assert (job.ran, job.lines[0]) == (["plan", "reduce 0", "commit"], "a\t4")


@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_an_attempt_that_ends_after_the_winner_costs_no_reuse(tmp_path, days, phase):
    code = WORD_COUNT + "from kubereduce import Step\n"
    code += "steps = [Step(mapper=mapper, reducer=reducer), Step(reducers=0)]\ndel mapper, reducer"
    job = rerun(tmp_path, code, until=phase)
    late = job.next_assignment()
    job.run(until="commit")
    job.execute(late.model_copy(update={"attempt": late.attempt._replace(number=9)}))
    lines = job.run().lines
    again = rerun(tmp_path, code)
    assert (reasons_of(again), again.lines) == ({}, lines)


def test_what_was_summed_for_one_reducer_is_not_given_to_another(tmp_path, days):
    rerun(tmp_path, WORD_COUNT)
    job = rerun(tmp_path, WORD_COUNT.replace("sum(", "max("))
    assert (tasks_of(job, "map"), job.lines[-1]) == (4, "c\t1")


REACHES = """
import dataclasses, decimal, enum, functools, os, re
from pathlib import Path
import helpers
from kubereduce import context
HERE = Path(__file__).parent
SUFFIX, FOR_THE_REDUCER, PATTERN = "s1", "r1", re.compile("p1")
TABLE = {"k": ["t1"]}
decimal.getcontext().prec = 21
class Colour(enum.Enum):
    RED = "e1"
@dataclasses.dataclass
class Row:
    text: str = "d1"
    @property
    def shown(self): return self.text + "m1"
@functools.cache
def cached(text="a1"): return text + "c1"
def closing(text): return lambda: text
closed = closing("z1")
def unused(): return "u1"
def mapper(_, line):  # comment 1
    import lazy
    parts = SUFFIX, PATTERN.pattern, TABLE["k"][0], Colour.RED.value, Row().shown, cached()
    more = closed(), helpers.used(), lazy.WORD, (HERE / "data.txt").read_text()
    more += (os.environ["FOR_REUSE"],)
    yield line, " ".join([*parts, *more, str(decimal.Decimal(1) / 3)])
def reducer(line, texts):
    yield line, next(texts) + FOR_THE_REDUCER + helpers.for_the_reducer()
"""
FILES = {
    "job.py": REACHES,
    "helpers.py": 'def used(): return "h1"  # note 1\ndef for_the_reducer(): return "g1"',
    "lazy.py": 'WORD = "l1"',
    "data.txt": "f1",
}


def test_an_edit_redoes_the_tasks_that_can_reach_it_and_no_others(tmp_path, days, monkeypatch):
    def run():
        for name, text in files.items():
            (tmp_path / "code" / name).write_text(text)
        job = rerun(tmp_path, None, code__path=str(tmp_path / "code"), input__splitSize=999)
        return tasks_of(job, "map"), tasks_of(job, "reduce")

    (tmp_path / "code").mkdir()
    monkeypatch.setenv("FOR_REUSE", "1")
    files = dict(FILES)
    run()
    edits = dict.fromkeys(['"u1', "comment 1", "note 1"], (0, 0)) | {'"r1': (0, 1), '"g1': (0, 1)}
    edits |= dict.fromkeys([*(f'"{letter}1' for letter in "sptedmaczhl"), "f1", "= 21"], (1, 1))
    for old, expected in edits.items():
        files = {name: text.replace(old, f"{old[:-1]}8") for name, text in files.items()}
        assert run() == expected, old
    monkeypatch.setenv("UNRELATED", "1")
    files["job.py"] = f"# A new first line.\n\n{files['job.py']}"
    assert run() == (0, 0)
    monkeypatch.setenv("FOR_REUSE", "2")
    assert run() == (1, 1)


@pytest.mark.parametrize(
    "reach",
    [
        "globals()['word']()",
        "eval('word()')",
        "HOLDER[1]()",
        "getattr(sys.modules['job'], 'word')()",
    ],
)
def test_where_the_reach_cannot_be_followed_any_edit_but_a_comment_counts(tmp_path, days, reach):
    code = "import sys, threading\ndef word(): return 'old'\nHOLDER = threading.local(), word\n"
    code += f"def mapper(_, line): yield {reach}, None"
    rerun(tmp_path, code)
    assert tasks_of(rerun(tmp_path, code + "  # A comment."), "map") == 0
    assert rerun(tmp_path, code.replace("old", "new")).lines == ["new"] * 4


# Each has an expression that depends on 111 or FOR_REUSE, and what the module defines for it.
ORDINARY = {
    "query": ("len(DataFrame([150]).query('@LIMIT > 150 + index'))",
              "from pandas import DataFrame\nLIMIT = 111"),
    "seed": ("random.random()", "random.seed(os.environ['FOR_REUSE'])"),
    "helper": ("NAME, random.random()", "import helpers\nNAME = helpers.set_up(111)"),
    "register": (
        "'é'.encode('ascii', 'mine')",
        "import codecs\n@functools.partial(codecs.register_error, 'mine')\n"
        "def handle(error): return '111', error.end",
    ),
    "dispatch": (
        "show(1)",
        "@functools.singledispatch\ndef show(x): pass\n@show.register\ndef _(x: int): return 111",
    ),
    "pydantic": (
        "Outer()",
        "class Inner(pydantic.BaseModel):\n a: int = 111\n"
        " @pydantic.field_validator('a')\n def check(cls, a): return a\n"
        "class Outer(pydantic.BaseModel):\n inner: Inner = Inner()",
    ),
    "annotation": (
        "checked(7)",
        "def convert(f): return lambda n: f(f.__annotations__['n'](n))\n"
        "@convert\ndef checked(n: lambda n: n + 111): return n",
    ),
    "undefined annotation": (
        "cached(Row(1)), Layout.__annotations__",
        "@dataclasses.dataclass(frozen=True)\nclass Row:\n n: Undefined\n"
        "@functools.cache\ndef cached(row: Undefined): return row.n\n"
        "class Layout:\n width: 111",
    ),
    "dataclass": (
        "Row().get()",
        "def get(): return 111\n@dataclasses.dataclass\nclass Row:\n get: object = get",
    ),
    "stateless": (
        "LOCK.locked(), stderr.closed, LAYOUT.size",
        "from sys import stderr\nLOCK, LAYOUT = threading.Lock(), struct.Struct('111s')",
    ),
    "method": ("Model().eval()", "class Model:\n def eval(self): return 111"),
    "table": ("TABLE[7]", "TABLE = {n: str(n + 111) for n in range(5000)}"),
}  # fmt: skip
IMPORTS = "import dataclasses, functools, os, pydantic, random, struct, threading"
HELPERS = "import random\ndef set_up(seed):\n    random.seed(seed)\n    return 'name'"


@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_code_is_reused_until_what_it_depends_on_changes(
    tmp_path, days, monkeypatch, case
):
    def run(number, reducer):
        monkeypatch.setenv("FOR_REUSE", number)
        (code / "job.py").write_text(
            f"{IMPORTS}\nfrom kubereduce import Step\n{definitions.replace('111', number)}\n"
            f"def first(_, line): yield str(({expression})), 1\n"
            f"def second(key, _): yield key, {reducer}\n"
            "steps = []\nsteps.append(Step(mapper=first, reducer=second))"
        )
        return rerun(tmp_path, None, code__path=str(code), input__splitSize=999)

    expression, definitions = ORDINARY[case]
    (code := tmp_path / "code").mkdir()
    (code / "helpers.py").write_text(HELPERS)
    run("111", 1)
    before = run("111", 2)
    assert tasks_of(before, "map") == 0
    lines = before.lines
    assert run("222", 2).lines != lines


@pytest.mark.parametrize(
    ("expression", "definitions"),
    [
        ("HELD[1]", "HELD = threading.local(), os.environ['FOR_REUSE']"),
        ("Base.__subclasses__()[0].n", "class Base: pass\nclass Plugin(Base): n = 111"),
    ],
)
def test_what_cannot_be_followed_is_not_stale(tmp_path, days, monkeypatch, expression, definitions):
    code = f"{IMPORTS}\n{definitions}\ndef mapper(_, line): yield {expression}, None"
    for number in ("111", "222"):
        monkeypatch.setenv("FOR_REUSE", number)
        assert rerun(tmp_path, code.replace("111", number)).lines == [number] * 4


def test_a_module_that_a_function_imports_counts_but_is_not_run_by_the_plan(tmp_path, days):
    (package := tmp_path / "code/model").mkdir(parents=True)
    (package / "__init__.py").write_text(
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\nfrom .weights import WEIGHT"
    )
    (package.parent / "job.py").write_text(
        "def mapper(_, line):\n    import model\n    yield model.WEIGHT, None"
    )
    settings = {"code__path": str(package.parent), "input__splitSize": 999}
    for weight, maps in [("1", 1), ("1  # A comment.", 0), ("2", 1)]:
        (package / "weights.py").write_text(f"WEIGHT = {weight}")
        (tmp_path / "ran").unlink(missing_ok=True)
        job = rerun(tmp_path, None, **settings)
        assert (tasks_of(job, "map"), job.lines[0]) == (maps, weight[0])
        assert (tmp_path / "ran").exists() == bool(maps)


def test_a_module_outside_the_jobs_folder_counts_by_its_effects(tmp_path, days, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code = "import decimal, precision\ndef mapper(_, line): yield str(decimal.Decimal(1) / 3), None"
    for digits in (2, 12):
        (tmp_path / "precision.py").write_text(
            f"import decimal\ndecimal.getcontext().prec = {digits}"
        )
        with decimal.localcontext():
            job = rerun(tmp_path, code)
        del sys.modules["precision"]
        assert job.lines[0] == "0." + "3" * digits


def test_two_steps_that_do_the_same_each_commit_their_own_files(tmp_path, days):
    code = """
        from kubereduce import Step, context
        def note(_, line): context.write("seen", line, None)
        steps = [Step(mapper=note, reducers=0), Step(inputs=["input"], mapper=note, reducers=0),
                 Step(reducers=0)]
    """
    for _ in range(2):
        assert len(rerun(tmp_path, code, outputs__seen__format="text").lines) == 8


def test_a_scripts_interpreter_line_is_no_comment(tmp_path, days):
    (script := tmp_path / "show.py").touch(0o755)
    for flag, expected in [("", "True\t"), ("-O", "False\t")]:
        script.write_text(f"#!{sys.executable} {flag}\nprint(__debug__)")
        job = rerun(tmp_path, None, streaming={"mapper": "./show.py", "files": [str(script)]})
        assert job.lines[0] == expected


def test_a_streaming_job_keeps_its_mappers_when_the_reducers_script_changes(tmp_path, days):
    def run(mapper="cat"):
        commands = {"mapper": mapper, "reducer": "sh c.sh", "files": [str(script)]}
        return rerun(tmp_path, None, streaming=commands)

    (script := tmp_path / "c.sh").write_text("wc -l")
    run()
    script.write_text("wc -w")
    assert (tasks_of(job := run(), "map"), job.lines) == (0, ["24\t"])
    run("echo $mapreduce_task_partition")
    (days / "0.txt").unlink()
    assert tasks_of(run("echo $mapreduce_task_partition"), "map") == 3


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize("harm", ["remove", "flip", "rot"])
def test_kept_data_that_is_missing_or_damaged_is_made_again(
    tmp_path, days, monkeypatch, harm, reducers
):
    if harm == "rot":  # The disk changes a byte, and nothing else shows it.
        monkeypatch.setattr(
            "kubereduce.storage.disk.DiskStore.strict_version", lambda _, e: e.version
        )
    (days / "1.txt").unlink(), (days / "2.txt").unlink()
    expected = rerun(tmp_path, WORD_COUNT, reducers=reducers, code__compile=False).parts
    for number in range(99):
        names = [n for n in visible(tmp_path / "work/_reuse") if n != "wanted"]
        if number >= len(names):
            break
        if harm == "rot" and "/parts-" in names[number]:
            continue
        path = tmp_path / "work/_reuse" / names[number]
        data, before = path.read_bytes(), path.stat()
        path.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if harm == "remove":
            path.unlink()
        # The reducer changes, so that it reads the mappers' data.
        code = WORD_COUNT.replace("def reducer", f"NUMBER = {number}\ndef reducer") + "    NUMBER\n"
        job = rerun(tmp_path, code, reducers=reducers, code__compile=False)
        assert job.parts == expected and tasks_of(job, "map") <= 1


def test_a_job_without_reuse_removes_only_what_nobody_asked_to_keep(tmp_path, days):
    failed = rerun(tmp_path, "def reducer(k, v): 1 / 0", reuse=False)
    clean_up(JobPaths(failed.output, failed.uid))
    rerun(tmp_path, WORD_COUNT, reuse=False)
    assert not (tmp_path / "work/_reuse").exists()
    rerun(tmp_path, WORD_COUNT)
    rerun(tmp_path, WORD_COUNT, reuse=False)
    assert rerun(tmp_path, WORD_COUNT).ran == ["plan", "commit"]


def test_reuse_without_a_work_folder_is_refused(tmp_path):
    assert "Set workPath" in new_job(tmp_path, WORD_COUNT, "a", reuse=True).run().error


PIPELINE = """
from kubereduce import Loop, Step, aggregates, context, joins
SCALE = {scale}
def weight(n): return n * SCALE + {offset}
def parse(_, line):
    word, n = line.split()
    if int(n) % {odd} == 0:
        context.write("odd", word, context.input_path[-5:])
    yield word, weight(int(n)) + int(context.params["add"]) + int(open("side").read())
def total(word, values): yield word, {fold}(values)
def shrink(word, n):
    context.count("large", n > {limit})
    yield word, n // 2 if n > {limit} else n
def share(word, n): yield word, (n, {counter})
steps = [
    Step(name="sums", inputs=["words"], mapper=parse, reducer={reducer}),
    Loop([Step(mapper=shrink)], name="small", until=lambda counters: not counters["large"]),
    Step(inputs=["small", "names"], mapper=dict(small=share, names=None),
         reducer=joins.{join}("small", "names")),
    Step(reducers={last}),
]
"""
CODE = {
    "scale": [1, 2, 0.1],
    "offset": [0, 1],
    "odd": [2, 3],
    "fold": ["sum", "max", "min"],
    "limit": [60, 999],
    "counter": [0, "context.counters['MAP_INPUT_RECORDS']"],
    "reducer": ["total", "aggregates.sum", "aggregates.mean"],
    "join": ["left", "outer", "anti"],
    "last": [0, 1, None],
}
SETTINGS = {
    "code__params__add": ["0", "1"],
    "code__compile": [True, False],
    "reducers": [1, 2, "auto"],
    "inputs__words__splitSize": [16, 40],
    "inputs__words__maxBadRecords": [0, 99],
    "output__format": ["text", "jsonl"],
    "output__compression": ["none", "gzip"],
    "outputs__odd__format": ["csv", "parquet"],
}


@pytest.mark.parametrize("seed", SEEDS)
def test_after_any_edits_reuse_equals_a_fresh_run(tmp_path, seed):
    chance, options = random.Random(seed), CODE | SETTINGS
    chosen = {name: chance.choice(values) for name, values in options.items()}
    (words := tmp_path / "in").mkdir()

    def write_words(name):
        lines = [f"{chance.choice('abcd')} {chance.randint(1, 9)}\n" for _ in range(3)]
        (words / name).write_text("".join(lines) + "bad\n" * (chance.random() < 0.05))

    def run(output, **settings):
        fixed = {"code__files": [str(tmp_path / "side")], "inputs__words__paths": [str(words)]}
        fixed |= {"inputs__names__format": "keyvalue"} | {name: chosen[name] for name in SETTINGS}
        return new_job(
            output, PIPELINE.format(**chosen), {"names": "a\tA\nz\tZ"}, **fixed | settings
        )

    def seen(job):
        if job.progress.failure:
            return "failed"
        counted = job.counters.keys() - ATTEMPT_COUNTERS
        own = {
            name: job.counters[name] for name in counted if not name.startswith(("COMB", "REDUCE_"))
        }
        return job.parts, job.bad_records, own

    for name in "acegi":
        write_words(name)
    (tmp_path / "side").write_text("0")
    reused = 0
    for number in range(8):
        edit = chance.choice(["write", "write", "remove", "side", "option", "option", "option"])
        if edit == "option":
            name = chance.choice([*options])
            chosen[name] = chance.choice(options[name])
        elif edit == "side":
            (tmp_path / "side").write_text(chance.choice("012"))
        elif edit == "write" or len(files := sorted(words.iterdir())) < 2:
            write_words(chance.choice("abcdefghi"))
        else:
            chance.choice(files).unlink()
        usual = {"output__overwrite": True, "workPath": str(tmp_path / "work")}
        if chance.random() < 0.2:  # Another job is interrupted.
            run(tmp_path / "out", reuse=chance.random() < 0.5, **usual).run(until="reduce")
        job = run(tmp_path / "out", reuse=True, **usual).run()
        assert seen(job) == seen(run(tmp_path / str(number)).run()), (number, edit, chosen)
        reused += job.progress.counters.get("NUM_REUSED_MAPS", 0)
    assert reused


def test_allowing_bad_records_repeats_no_finished_mapper(tmp_path, days):
    (days / "9.txt").write_text("only_one_long_word\n")
    code = "def mapper(_, line): yield line.split()[1], None"
    assert "IndexError" in rerun(tmp_path, code).error
    assert tasks_of(rerun(tmp_path, code, input__maxBadRecords=1), "map") == 1
