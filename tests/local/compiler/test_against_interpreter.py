"""Random jobs give the same pairs, counters, bad records and errors, compiled or not."""

import os
import random

import pytest

from tests.local.compiler.both_ways import compare
from tests.local.compiler.programs import HEADS, PRELUDE, Programs

# For a long series, set COMPILER_SEEDS to a range such as 0-500.
SEEDS = range(*map(int, os.environ.get("COMPILER_SEEDS", "0-6").split("-")))
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", HEADS)
def test_a_random_mapper(tmp_path, kind, seed):
    programs, compiled = Programs(random.Random(f"{kind}{seed}")), 0
    for _ in range(25):
        source, path = PRELUDE + programs.mapper(kind), programs.write_input(kind, tmp_path)
        notes = compare(source, path, max_bad_records=programs.dice.choice([0, 999, 999]))
        compiled += notes["mapper"] == "is compiled"
    assert compiled > 12


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_reducer(tmp_path, seed, monkeypatch):
    programs = Programs(dice := random.Random(seed))
    for _ in range(25):
        monkeypatch.setattr("kubereduce.shuffle.sort_buffer.BATCH_ROWS", dice.choice([3, 999]))
        monkeypatch.setattr(
            "kubereduce.execution.reduce_runner.ENOUGH_VALUES", dice.choice([4, 99])
        )
        monkeypatch.setattr(
            "kubereduce.execution.reduce_runner.MAX_GROUP_VALUES", dice.choice([9, 99])
        )
        path = programs.write_input("txt", tmp_path)
        notes = compare(PRELUDE + programs.reducer(), path, max_bad_records=999)
        assert notes["reducer"] == "is compiled" or "NaN" in notes["reducer"]
