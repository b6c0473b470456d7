"""`kubereduce.run` and `kubereduce.testing`."""

import subprocess
import sys
from pathlib import Path

import pytest

import kubereduce
from kubereduce import Step, aggregates, context
from kubereduce.errors import CodeError
from kubereduce.testing import run_job
from tests.support.engine import WORD_COUNT


def test_run_takes_a_file_and_gives_files_counters_and_lines(write, tmp_path):
    job, text = write("job.py", WORD_COUNT), write("in.txt", "b a b")
    result = kubereduce.run(
        job, input=text, output=tmp_path / "out", settings={"output.compression": "gzip"}
    )
    assert result.files == [f"{tmp_path}/out/part-r-00000.gz"]
    assert (list(result.lines()), result.counters["MAP_OUTPUT_RECORDS"]) == (["a\t1", "b\t2"], 3)
    with pytest.raises(kubereduce.JobFailedError, match="already exists"):
        kubereduce.run(job, input=text, output=tmp_path / "out")


def test_run_takes_a_module_or_a_scripts_own_steps(write, tmp_path):
    write("counting.py", WORD_COUNT), write("in.txt", "b a b")
    script = """
    import collections, counting, kubereduce
    from kubereduce import Step, aggregates, context
    print(*kubereduce.run(counting, "in.txt", "out1").lines())
    Key = collections.namedtuple("Key", "name")
    step = Step(
        mapper=lambda _, line: [(Key(context.params["key"]), len(line))], reducer=aggregates.sum
    )
    print(*kubereduce.run(step, "in.txt", "out2", params={"key": "length"}).lines())
    """
    printed = subprocess.check_output(
        [sys.executable, write("script.py", script)], cwd=tmp_path, text=True
    )
    assert printed == "a\t1 b\t2\nlength\t5\n"


@pytest.mark.parametrize(
    "records", ["b a\nb", ["b a", "b"], ["b a\n", "b\n"], [(0, "b a"), (1, "b")]]
)
def test_run_job_gives_pairs_from_text_lines_or_pairs(write, records):
    assert run_job(write("job.py", WORD_COUNT), records) == [("a", 1), ("b", 2)]


def test_run_job_takes_rows_and_gives_counters():
    def batch_mapper(batch):
        context.count("rows", len(batch))
        return batch["org"], batch["pay"]

    rows = [{"org": "a", "pay": 1}, {"org": "a", "pay": 2}]
    output = run_job(Step(batch_mapper=batch_mapper, reducer=aggregates.mean), rows)
    assert (output, output.counters) == ([("a", 1.5)], {"rows": 2})


def test_run_job_keeps_the_jobs_exception_as_the_cause():
    with pytest.raises(CodeError) as raised:
        run_job(Step(mapper=lambda offset, line: [(int(line), 1)]), "x")
    assert isinstance(raised.value.__cause__, ValueError)


def test_the_package_ships_its_types():
    assert Path(kubereduce.__file__).with_name("py.typed").exists()
