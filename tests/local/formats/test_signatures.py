"""A file is never read as what it is not."""

import gzip
import io
import random
import re
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kubereduce.cli.cat import print_file
from kubereduce.errors import JobError
from tests.local.formats.harness import values


def parquet():
    pq.write_table(pa.table({"n": [1, 2]}), file := io.BytesIO())
    return file.getvalue()


def zip_of(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "a,b\n1,2\n")
    return file.getvalue()


def tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


@pytest.mark.parametrize("name", ["20240301_00012_bucket-00000", "a.csv", "a.parquet.snappy"])
@pytest.mark.parametrize("split_size", [1, "1Mi"])
def test_parquet_is_known_under_any_name(tmp_path, name, split_size):
    (tmp_path / name).write_bytes(parquet())
    assert values(tmp_path, split_size=split_size) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.xlsx", zip_of("xl/workbook.xml"), "Excel"),
        ("a.csv", zip_of("a.csv"), "zip"),
        ("a", tar(), "tar"),
        ("a.tgz", gzip.compress(tar()), "tar"),
        ("a.gz", gzip.compress(gzip.compress(b"a\n")), "compressed twice"),
        ("a.lzo", b"\x89LZO\x00\r\n\x1a\n", "LZO"),
        ("a.lzo_deflate", b"\0\0\0\x04\0\0\0\x08\x15oat\n\x11\0\0", "LZO"),
        ("a", b"\x02\x21\x4c\x18\x05\0\0\0\x40a\nb\n", "LZ4's legacy"),
        ("a", pa.schema({"n": pa.int8()}).serialize().to_pybytes(), "Arrow IPC stream"),
        ("a.br", random.Random(1).randbytes(20), "Brotli"),
        ("a", random.Random(1).randbytes(5000), "not text"),
        ("a", parquet(), "format parquet"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.parametrize("kind", ["text", "csv", "jsonl", "json"])
def test_another_format_is_refused_by_name(tmp_path, name, data, cause, kind):
    (tmp_path / name).write_bytes(data)
    for split_size in (9, "1Mi"):
        with pytest.raises(JobError, match=f"/{name} .*{cause}.*input.exclude") as refusal:
            values(tmp_path, format=kind, split_size=split_size, set_aside=print)
        assert not re.search("maxBadRecords|encoding", str(refusal.value))
    assert values(tmp_path, format="files") == [data]


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "東京都,上海市内\n大阪府下,北京市内\n", "é"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-16", "utf-32-le", "utf-32"])
def test_wide_text_names_the_encoding_that_reads_it(tmp_path, text, encoding):
    (tmp_path / "a.log").write_bytes(text.encode(encoding))
    with pytest.raises(JobError, match=f"Set input.encoding to {encoding}.$"):
        values(tmp_path, set_aside=print)
    assert values(tmp_path, encoding=encoding) == text.splitlines()


@pytest.mark.parametrize(
    "text", ["a\n\0\0\0\0\0b\n", "PAR1,b\n", "%PDF- is a header\n", "one\0two\n"]
)
def test_odd_text_is_still_text(tmp_path, text):
    (tmp_path / ("a" if "\0" in text else "a.xls")).write_text(text)
    assert values(tmp_path) == text.splitlines()


@pytest.mark.parametrize("part", ["day=1/000{}_part_00.parquet", "000{}"])
@pytest.mark.parametrize("stray", ["manifest", "q-manifest.csv", "README.md"])
def test_a_stray_among_parquet_files_is_refused(tmp_path, part, stray):
    (tmp_path / "day=1").mkdir()
    for number in range(40):
        (tmp_path / part.format(number)).write_bytes(parquet())
    (tmp_path / stray).write_text("a\nb\n")
    with pytest.raises(JobError, match=f"{stray} lies among parquet files.*input.exclude"):
        values(tmp_path)
    assert len(values(tmp_path, exclude=[stray])) == 80


def test_a_manifest_is_no_row_of_csv(tmp_path):
    (tmp_path / "0000_part_00").write_text("1,2\n")
    (tmp_path / "manifest").write_text('{"entries": []}')
    with pytest.raises(JobError, match="manifest lies among csv files"):
        values(tmp_path, format="csv")


def test_files_whose_suffixes_name_their_formats_may_share_a_folder(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet())
    (tmp_path / "b.txt").write_text("line\n")
    (tmp_path / "c.csv").write_text("n\n3\n")
    assert values(tmp_path) == [{"n": 1}, {"n": 2}, "line", {"n": "3"}]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("000000_0", parquet()),
        ("a.csv.parquet", parquet()),
        ("a.parquet.txt", LINES := b'{"n":1}\n{"n":2}\n'),
        ("a", gzip.compress(LINES)),
        ("a.lz4", pa.compress(LINES, "lz4", asbytes=True)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_cat_knows_a_file_by_its_signature(tmp_path, capsysbinary, name, data):
    (tmp_path / name).write_bytes(data)
    print_file(str(tmp_path / name))
    assert capsysbinary.readouterr().out == LINES


@pytest.mark.parametrize("text", ['{"a":1,"b":2}\n{"a":1,"b":3}\n', '[\n  {"a": 1}\n]'])
def test_json_is_no_header_of_csv(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(JobError, match="starts like JSON"):
        values(tmp_path, set_aside=print)
