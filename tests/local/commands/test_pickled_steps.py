"""Steps from a script or a cell. Set OTHER_PYTHON to load them in another version's environment."""

import os
import sys

import pytest

import kubereduce
from kubereduce.errors import JobError
from kubereduce.job import portable_code
from kubereduce.job.pickled import pickle_steps
from tests.support.tools import run

DEFINITIONS = """
import annotationlib, collections, enum, functools, typing
from dataclasses import InitVar, dataclass, field
from kubereduce import Step

STOP = {"the", "a", "of", "and"}
T = typing.TypeVar("T")
Pair = collections.namedtuple("Pair", "left right", defaults=[0])

class Size(enum.Enum):
    SHORT = 1

class Point(typing.NamedTuple):
    x: "int" = 1
    def twice(self): return self.x * 2

@dataclass(frozen=True, order=True)
class Word(typing.Generic[T]):
    text: str
    limit: typing.ClassVar[int] = 3

@dataclass
class Base:
    seen: list = field(default_factory=list)
    start: InitVar[int] = 5
    def __post_init__(self, start): self.seen.append(start)

@dataclass(slots=True)
class Slotted:
    n: int = 2

@dataclass(kw_only=True)
class Mapper(Base):
    @functools.cached_property
    def scale(self): return triangle(4)
    def __post_init__(self, start): super().__post_init__(start + 1)
    def __call__(self, _, line):
        for word in [w for w in line.split() if w not in STOP and Word(w) not in BANNED]:
            yield word, [f(self.scale) for f in FUNCTIONS] + self.seen

@functools.cache
def triangle(n): return n and n + triangle(n - 1)

def adder(n):
    @functools.wraps(adder)
    def add(x): return x + n
    return add

BANNED, SLOTTED = {Word("x"), Word("y")}, Slotted(7)
FUNCTIONS = [lambda x: x + 1, lambda x: x - 1, adder(5), *[lambda x, k=k: x * k for k in (2, 3)]]

def counter():
    n = 0
    def add():
        nonlocal n
        n += 1
    return add, lambda: n

class Unit(enum.Enum):
    KM = KILOMETRE = (1000, "km")
    def __init__(self, metres, sign): self.sign = sign

class Registered(type):
    def __init__(cls, *arguments): RULES.append(getattr(cls, "z", None))

RULES, (ADD, TOTAL), max, triangle.unit = [], counter(), 8, "m"
class Rule(metaclass=Registered):
    def __init_subclass__(cls): RULES.append(cls.__name__)
class Short(Rule): z, a = 1, 2

@dataclass
class Fresh(type("Nine", (Slotted,), {"n": 9})): pass

def surprises():
    class Local: limit = max
    ADD()
    order = [name for name in vars(Short) if name[0] != "_"]
    return TOTAL(), RULES, order, Local.limit, triangle.unit, Unit["KILOMETRE"].sign, Fresh.n

class Layout:
    width: int
    frame: OnlyForTypeCheckers

def reducer(word, values: OnlyForTypeCheckers):
    layout = annotationlib.get_annotations(Layout, format=annotationlib.Format.FORWARDREF)
    yield word, repr([[*layout], layout["width"], Point.__annotations__.keys()])
    yield word, repr([*values, Pair(1), Point().twice(), Size(1), Word(word), Word.limit, SLOTTED])
    yield word, repr(surprises())

steps = [Step(mapper=Mapper, reducer=reducer)]
"""
PRINT = "from kubereduce.job.pickled import pickle_steps\nprint(pickle_steps(steps).source)"
# A notebook keeps a cell's text in `linecache`, and compiles each statement alone.
AS_A_CELL = """
import ast, linecache, os, sys
text, name = open(sys.argv[1]).read(), f"/kernel-{os.getpid()}/cell.py"
linecache.cache[name] = len(text), None, text.splitlines(True), name
for statement in ast.parse(text).body:
    exec(compile(ast.Module([statement], []), name, "exec"))
"""
RUN = "import sys, kubereduce.testing as t; print(t.run_job(sys.argv[1], 'the cat x'))"


@pytest.fixture(scope="module")
def unpickled(tmp_path_factory):
    (plain := tmp_path_factory.mktemp("plain") / "plain.py").write_text(DEFINITIONS)
    return run(sys.executable, "-c", RUN, plain).stdout


@pytest.mark.parametrize("way", [[], ["-c", AS_A_CELL]], ids=["script", "cell"])
def test_steps_travel_as_source_and_are_the_same_from_any_process(write, way, unpickled):
    script = write("script.py", DEFINITIONS + PRINT)
    source, again = (
        run(sys.executable, *way, script, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        for seed in "12"
    )
    assert source == again
    assert "_from_bytecode" not in source
    other = os.environ.get("OTHER_PYTHON", sys.executable)
    found = run(other, "-c", RUN, write("job.py", source)).stdout
    assert found == unpickled
    assert "[11, 9, 15, 20, 30, 6]" in found
    assert "(1, [None, 'Short', 1], ['z', 'a'], 8, 'm', 'km', 9)" in found


def test_code_without_source_is_refused_by_another_python(monkeypatch):
    source = pickle_steps([kubereduce.Step(mapper=eval("lambda k, v: [(k, v[1:3])]", {}))]).source
    exec(source, loaded := {})
    assert loaded["steps"][0].mapper(1, "abcd") == [(1, "bc")]
    monkeypatch.setattr(portable_code, "MAGIC_NUMBER", b"next")
    with pytest.raises(JobError, match="source of <lambda> was not found"):
        exec(source, {})


def test_such_steps_compile_show_their_lines_and_are_reused(write, tmp_path):
    script = """
    from __future__ import annotations
    import kubereduce
    from kubereduce.compiler.source import Source
    def mapper(_, line: str):
        yield line, 1
    def reducer(key, ones):
        yield key, len(Source(mapper).body) / 0
    step = kubereduce.Step(mapper=mapper, reducer=lambda k, v: reducer(k, v))
    try:
        result = kubereduce.run(step, "in.txt", "out", reuse=True, settings={"maxAttempts": 1})
        print(*result.lines(), result.counters["NUM_REUSED_MAPS"])
    except kubereduce.JobFailedError as error:
        print(error)
    """
    write("in.txt", "a")
    failed = run(sys.executable, write("script.py", script), cwd=tmp_path).stdout
    assert "script.py:7 in reducer:  yield key, len(Source(mapper).body) / 0" in failed
    fixed = write("script.py", script.replace("/ 0", "* 7"))
    assert run(sys.executable, fixed, cwd=tmp_path).stdout == "a\t7 1\n"


def test_a_module_keeps_its_input_format_and_a_run_loads_no_kubernetes_client(write, tmp_path):
    job = """
    from kubereduce import TextInputFormat
    class Twice(TextInputFormat):
        def read(self):
            return [*super().read()] * 2
    input_format = Twice
    def mapper(_, line): yield line, 1
    """
    write("job.py", job), write("in.txt", "a")
    script = "import job, kubereduce, sys; result = kubereduce.run(job, 'in.txt', 'out')\n"
    script += "print(result.to_arrow().num_rows, 'kubernetes' in sys.modules)"
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout == "2 False\n"
