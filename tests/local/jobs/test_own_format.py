"""A job may bring its own input format."""

import gzip
import zipfile

import pytest

from kubereduce.testing import run_job
from tests.local.formats.harness import small_chunks
from tests.support.tools import ROOT

EXAMPLE = ROOT / "examples/stack-traces"
ENTRIES = (EXAMPLE / "job.py").read_text().partition("def mapper")[0]
ENTRIES += "def mapper(offset, entry): yield offset, repr(entry)"
MEMBERS = """
import io, zipfile, numpy as np, pyarrow as pa
from kubereduce import InputFormat, RowBlock

class Members(InputFormat):
    def read(self):
        names = zipfile.ZipFile(io.BytesIO(b"".join(self.chunks()))).namelist()
        yield RowBlock(self.split.path, np.arange(len(names)), pa.record_batch({"name": names}))

def mapper(number, row):
    yield row["name"], number
"""


@pytest.mark.parametrize(("split_size", "chunk"), [(1, 7), (40, 1), (100, 11), (333, 2**20)])
def test_entries_are_the_same_wherever_splits_and_chunks_end(run, tmp_path, split_size, chunk):
    log = (EXAMPLE / "app.log").read_text()
    expected = [f"{key}\t{value}" for key, value in run_job(_saved(tmp_path), log)]
    assert len(expected) == 5
    (tmp_path / "packed").write_bytes(gzip.compress(log.encode()))
    for source in (EXAMPLE / "app.log", tmp_path / "packed"):
        with small_chunks(chunk):
            assert run(ENTRIES, inputs=[source], input__splitSize=split_size).lines == expected


def _saved(folder):
    (folder / "job.py").write_text(ENTRIES)
    return folder / "job.py"


def test_a_job_can_read_what_ours_refuse_and_its_errors_name_its_lines(run, tmp_path):
    with zipfile.ZipFile(source := tmp_path / "a.zip", "w") as archive:
        archive.writestr("tea", "")
    assert run(MEMBERS + "input_format = Members", inputs=[source]).lines == ["tea\t0"]
    assert "`input_format = Members`" in run(MEMBERS, inputs=[source]).error
    assert "in read:  names = " in run(MEMBERS + "input_format = Members", "no zip").error


def test_a_variable_that_is_no_format_is_the_jobs_own(run):
    assert run("input_format = 'csv'\ndef mapper(_, line): yield line, None", "a").lines == ["a"]
