import shutil

import pytest

from benchmarks.formats import TABLES
from tests.local.formats.harness import values
from tests.local.formats.test_tables import write_after_delete


@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_was_copied_to_s3_reads_as_on_disk(bucket, tmp_path, name):
    write_after_delete(name, folder := tmp_path / "t")
    for file in folder.rglob("*.*"):
        if file.is_file():
            bucket.put(f"lake/{file.relative_to(tmp_path)}", file.read_bytes())
    [partition] = folder.rglob("city=Oslo")
    expected = values(folder)
    shutil.rmtree(folder)
    assert values(bucket.url("lake")) == values(bucket.url("lake/t/**/*.parquet")) == expected
    inside = bucket.url(f"lake/{partition.relative_to(tmp_path)}")
    assert values(inside) == [{"id": 4, "city": "Oslo"}]
