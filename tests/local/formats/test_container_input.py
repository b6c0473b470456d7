"""ORC files, Avro files and SequenceFiles keep the same promises."""

import random
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

import kubereduce
from kubereduce.errors import JobError
from kubereduce.formats.input.sampler import sample_blocks, sample_schema
from tests.local.formats.containers import DATA, file_of_pairs
from tests.local.formats.harness import blocks, file_of, plan, read, small_chunks, values

KINDS = ["orc", "avro", "sequencefile-none", "sequencefile-record", "sequencefile-block"]
ROWS = [{"key": str(n), "value": f"{n * 7919}" * (n % 40)} for n in range(1000)]


def rows_in(path, **settings):
    return [row for block in blocks(path, **settings) for row in block.batch().to_pylist()]


@pytest.mark.parametrize("kind", KINDS)
def test_the_records_and_keys_are_the_same_at_every_split_size(kind):
    with file_of(file_of_pairs(kind, ROWS)) as path:
        whole = read(path)
        assert rows_in(path) == ROWS
        assert len({key for key, _ in whole}) == len(ROWS)
        assert len(plan(path, split_size=3000)[0]) > 3
        for size in (701, 3000, 20_000):
            assert read(path, split_size=size) == whole
        with small_chunks(13):
            assert read(path, split_size=20_000) == whole


@pytest.mark.parametrize("kind", KINDS)
def test_columns_are_selected_and_typed_with_those_of_folders(kind, tmp_path):
    (tmp_path / "day=7").mkdir()
    rows = [{"key": "1", "value": "a"}, {"key": "x", "value": "b"}]
    (tmp_path / "day=7/part").write_bytes(file_of_pairs(kind, rows))
    assert rows_in(tmp_path) == [row | {"day": "7"} for row in rows]
    columns, bad = [{"name": "day", "type": "int"}, {"name": "key", "type": "int"}], []
    assert rows_in(tmp_path, columns=columns, set_aside=bad.append) == [{"day": 7, "key": 1}]
    assert ["'key' is 'x'" in record.error for record in bad] == [True]
    assert rows_in(tmp_path, columns=columns[:1]) == [{"day": 7}] * 2
    with pytest.raises(JobError, match="has no column 'other'"):
        read(tmp_path, columns=[{"name": "other"}])


@pytest.mark.parametrize("kind", KINDS)
def test_the_sampler_gets_records_and_the_schema(kind):
    with file_of(file_of_pairs(kind, ROWS)) as path:
        splits, settings = plan(path, split_size=5000)
        weights = [len(block) * weight for block, weight in sample_blocks(splits, settings, 8)]
        assert 300 < sum(weights) < 3000
        assert sample_schema(splits, settings) == blocks(path)[0].batch().schema


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_hold_about_a_megabyte(kind):
    rows = [{"key": str(n), "value": f"{n:0100000}"} for n in range(50)]
    with file_of(file_of_pairs(kind, rows)) as path:
        assert max(block.batch().nbytes for block in blocks(path)) < 2.1 * 2**20


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [3000, "64Mi"])
def test_a_cut_off_file_fails_by_name(kind, size):
    data = file_of_pairs(kind, ROWS)
    for end in (60, len(data) // 2, len(data) - 1):
        with file_of(data[:end], "cut") as path, pytest.raises(JobError, match="cut cannot be"):
            read(path, split_size=size, format=kind.partition("-")[0], max_bad_records=10)


@pytest.mark.parametrize(
    "start", ["ORCID,a", "ORC\nb", "ORCID\x01a", "SEQ,a", "SEQ\x01a", "Obj\x01a"]
)
def test_text_is_not_taken_for_a_container(start):
    with file_of(f"{start}\n1,2\n".encode()) as path:
        assert values(path) == f"{start}\n1,2".split("\n")


def damaged(data, chance):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + b"\xfe\xff\xff\xff\x7f" + data[at + 5 :],
            data[:at] + chance.randbytes(chance.randint(1, 4)) + data[at:],
            data[:at] + data[at + chance.randint(1, 40) :],
            data[:at],
        ]
    )


@pytest.mark.parametrize("kind", ["orc", "avro", "sequencefile"])
def test_damage_gives_a_clear_error_or_a_result(kind, tmp_path):
    chance = random.Random(0)
    for original in sorted((DATA / kind).iterdir()):
        for _ in range(25):
            (path := tmp_path / original.name).write_bytes(damaged(original.read_bytes(), chance))
            with suppress(JobError):
                for block in blocks(path, split_size=chance.choice([400, 10**6])):
                    block.take(np.delete(range(len(block)), [*block.beyond_python()])).records()


def test_other_jobs_do_not_load_the_libraries():
    code = "import sys, kubereduce.formats.input.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"fastavro", "pyarrow.orc"}.isdisjoint(loaded)


def test_a_job_sorts_a_sequencefile_in_total_order(tmp_path):
    (path := tmp_path / "part").write_bytes(file_of_pairs("sequencefile-block", ROWS))
    (job := tmp_path / "job.py").write_text("def mapper(key, value):\n    yield key, value\n")
    settings = {"output.format": "parquet", "output.totalOrder": True}
    files = kubereduce.run(job, path, tmp_path / "out", reducers=2, settings=settings).files
    first, second = (pq.read_table(file).to_pylist() for file in files)
    assert min(len(first), len(second)) > 300
    assert first + second == sorted(ROWS, key=lambda row: row["key"])
