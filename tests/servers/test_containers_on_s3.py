import pytest

from kubereduce.errors import ChangedObjectError
from kubereduce.formats.input.record_reader import read_split
from tests.local.formats.containers import file_of_pairs
from tests.local.formats.harness import file_of, plan, read, refuse

ROWS = [{"key": str(n), "value": f"{n:0200}"} for n in range(25_000)]


@pytest.mark.parametrize("kind", ["orc", "avro", "sequencefile-none"])
def test_many_small_blocks_take_few_requests_of_the_pinned_version(bucket, proxy, kind):
    path = bucket.put("part", data := file_of_pairs(kind, ROWS))
    with file_of(data) as local:
        assert read(path, split_size="2Mi") == read(local)
    assert len(proxy.requests) < 20
    splits, source = plan(path, split_size="2Mi")
    bucket.put("part", data + b"x")
    with pytest.raises(ChangedObjectError):
        list(read_split(splits[1], source, refuse))
