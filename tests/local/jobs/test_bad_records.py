import pytest

from tests.support.engine import visible

JOB = """
from kubereduce import context

def mapper(offset, line):
    context.count("seen")
    yield "before", 1
    if line == "-":
        context.reject("a dash")
    else:
        yield "sum", int(line)

def reducer(key, values):
    yield key, sum(values)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.txt").write_bytes(b"1\nx\n-\n\xff\n5\n")
    return tmp_path / "in.txt"


def test_bad_records_are_set_aside_and_nothing_of_them_counts(run, file):
    job = run(JOB, inputs=[file], input__maxBadRecords=3, input__splitSize=4)
    assert job.lines == ["before\t2", "sum\t6"]
    assert (job.counters["seen"], job.counters["BAD_RECORDS"]) == (2, 3)
    raised, rejected, undecodable = sorted(job.bad_records, key=lambda record: record["offset"])
    assert (raised["file"], raised["offset"], raised["record"]) == (str(file), 2, "x")
    assert raised["error"].startswith("ValueError")
    assert (rejected["offset"], rejected["error"]) == (4, "a dash")
    assert "input.encoding" in undecodable["error"]


@pytest.mark.parametrize("split", [2, 100])
def test_the_limit_is_for_the_whole_job(run, file, split):
    job = run(JOB, inputs=[file], input__maxBadRecords=2, input__splitSize=split)
    assert "input.maxBadRecords allows 2" in job.error
    assert f"{file} at byte" in job.error
    assert "_SUCCESS" not in visible(job.output)


def test_a_retry_with_a_higher_limit_redoes_no_finished_task(run, file):
    job = run(JOB, inputs=[file], input__maxBadRecords=2, input__splitSize=2)
    job.ran.clear()
    job.retry(input=job.spec.input.model_copy(update={"max_bad_records": 3}))
    assert (job.ran, job.lines) == (["commit"], ["before\t2", "sum\t6"])


def test_with_no_limit_set_a_rejection_fails_the_job_even_if_the_job_catches_it(run):
    code = """
    from kubereduce import context
    def mapper(offset, line):
        try:
            context.reject("no good")
        except Exception:
            yield line, 1
    """
    assert "at byte 0: no good" in run(code, "a").error


def test_a_split_mapper_rejects_its_current_record_and_goes_on(run):
    code = """
    from kubereduce import context
    def split_mapper(records):
        for offset, line in records:
            if line == "b":
                context.reject(ValueError("b"))
            else:
                yield line, None
    """
    job = run(code, "a\nb\nc\n", input__maxBadRecords=1)
    assert (job.lines, [record["offset"] for record in job.bad_records]) == (["a", "c"], [2])


def test_a_wrong_yield_is_the_jobs_fault_and_not_the_records(run):
    assert "mapper gave 1" in run("def mapper(k, v): yield 1", "a", input__maxBadRecords=9).error
