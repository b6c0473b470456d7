import pytest

from kubereduce.errors import JobError
from tests.local.formats.containers import DATA
from tests.local.formats.harness import file_of, read
from tests.support.sequencefile import sequence_file

CODECS = ["default", "gzip", "bzip2", "snappy", "lz4", "zstandard"]
NUMBERS = [0, -1, 127, 128, -112, -113, 2**31 - 1, -(2**31)]


@pytest.mark.parametrize(
    "name", ["none", *(f"{each}_{codec}" for each in ("record", "block") for codec in CODECS)]
)
def test_hadoops_compressions_and_codecs(name):
    pairs = [(n, "é" * 3 * n) for n in range(30)]
    for size in (50, "64Mi"):
        assert read(DATA / f"sequencefile/{name}.seq", split_size=size) == pairs


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("vint_vlong", [(n, n << 32) for n in NUMBERS]),
        ("long_bytes", [(-(2**63), b"\0\xff")]),
        ("float_double", [(1.5, 0.1)]),
        ("null_boolean", [(None, True)]),
        ("text_null", [("a", None)]),
        ("byte_short", [(-2, -511)]),
    ],
)
def test_hadoops_writables(name, pairs):
    assert repr(read(DATA / f"sequencefile/{name}.seq")) == repr(pairs)


def test_an_unknown_class_or_codec_is_refused_by_name():
    with pytest.raises(JobError, match=r"org\.apache\.hadoop\.io\.MapWritable"):
        read(DATA / "sequencefile/text_map.seq")
    data = sequence_file([], "block", codec=b"LzoCodec")
    with file_of(data) as path, pytest.raises(JobError, match="LzoCodec"):
        read(path)


def test_text_that_is_not_utf8_is_a_bad_record_unless_it_is_read_as_bytes():
    with file_of(sequence_file([(b"a", b"\xff"), (b"b", b"")])) as path:
        bad = []
        assert read(path, set_aside=bad.append) == [("b", "")]
        assert "Give it the type bytes" in bad[0].error
        columns = [{"name": "key"}, {"name": "value", "type": "bytes"}]
        assert read(path, columns=columns) == [("a", b"\xff"), ("b", b"")]


def test_a_file_with_no_records_is_empty():
    with file_of(sequence_file([])) as path:
        assert read(path) == read(path, split_size=10) == []
