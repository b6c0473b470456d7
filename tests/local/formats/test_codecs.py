"""Each codec is read by its suffix or its signature, and damage never passes for data."""

import bz2
import gzip
import lzma
import random
import zlib
from contextlib import suppress
from pathlib import Path

import cramjam
import pyarrow as pa
import pytest

from kubereduce.errors import JobError
from tests.local.formats.harness import plan, read, small_chunks, values

DATA = Path(__file__).with_name("data")
LINES = [f"line {n} of Zürich" for n in range(300)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
FILES = {
    "hadoop.deflate": (DATA / "lines.deflate").read_bytes(),
    "hadoop.snappy": (DATA / "lines.snappy").read_bytes(),
    "hadoop.lz4": (DATA / "lines.lz4").read_bytes(),
    "java.snappy": (DATA / "lines.xerial").read_bytes(),
    "framed.snappy": bytes(cramjam.snappy.compress(TEXT)),
    "framed.lz4": bytes(cramjam.lz4.compress(TEXT)),
    "a.gz": gzip.compress(TEXT),
    "a.bz2": bz2.compress(TEXT),
    "a.xz": lzma.compress(TEXT),
    "a.zst": pa.compress(TEXT, "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("saved_as", ["{}", "000000_0", "a.txt"])
def test_joined_files_are_read_whole_under_any_name(tmp_path, name, saved_as):
    (tmp_path / saved_as.format(name)).write_bytes(FILES[name] * 2)
    with small_chunks(61):
        assert values(tmp_path) == values(tmp_path, split_size=100) == LINES * 2


@pytest.mark.parametrize("compress", [zlib.compress, cramjam.snappy.compress, bz2.compress])
def test_content_far_larger_than_its_file_is_read_whole(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress((b"x" * 1023 + b"\n") * 3072))
    assert len(values(tmp_path)) == 3072


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("saved_as", ["{}", "000000_0"])
@pytest.mark.parametrize("missing", [5, 101])
def test_a_cut_off_file_fails_by_name(tmp_path, name, saved_as, missing):
    (path := tmp_path / saved_as.format(name)).write_bytes(FILES[name][:-missing])
    for split_size in (50, "1Mi"):
        with pytest.raises(JobError, match=f"{path.name} is cut off"):
            values(tmp_path, split_size=split_size, set_aside=print)


@pytest.mark.parametrize("name", FILES)
def test_any_damage_gives_a_clear_error_or_lines(tmp_path, name):
    dice = random.Random(name)
    has_checksum = name.partition(".")[2] in ("deflate", "gz", "bz2", "xz")
    for _ in range(150):
        data, at = bytearray(FILES[name]), dice.randrange(len(FILES[name]))
        data[at : at + dice.choice([0, 1, 1, 9])] = dice.randbytes(dice.choice([0, 1, 1, 4]))
        (tmp_path / name).write_bytes(data)
        with suppress(JobError):
            found = values(tmp_path, split_size=dice.choice([50, "1Mi"]))
            assert found == LINES if has_checksum else found


@pytest.mark.parametrize("text", ["x\x01y\n", "x^2 + 1\n" * 500, "BZh is a name\n", "\0a\0\0\0b\n"])
def test_text_that_starts_like_a_codec_is_text(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert values(tmp_path) == text.splitlines()


@pytest.fixture(scope="module")
def rows():
    dice = random.Random(1)
    quoted = (f'{n},"{dice.random()}\n""{dice.random()}"\r\n' for n in range(14_000))
    return ("id,note\r\n" + "".join(quoted)).encode()


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize("split_size", [1, 70_000])
def test_bzip2_is_split_by_blocks_with_the_offsets_of_its_content(tmp_path, rows, name, split_size):
    (tmp_path / name).write_bytes(rows)
    streams = [rows[:450_001], b"", rows[450_001:]]
    (packed := tmp_path / f"{name}.bz2").write_bytes(b"".join(bz2.compress(s, 1) for s in streams))
    assert len(plan(packed, split_size=split_size)[0]) >= 3
    assert read(packed, split_size=split_size) == read(tmp_path / name)
    with small_chunks(4099):
        assert read(packed, split_size=split_size) == read(tmp_path / name)


def test_a_bzip2_file_that_lacks_a_stretch_is_not_split_around_it(tmp_path, rows):
    data, dice = bz2.compress(rows[:300_000], 1) + bz2.compress(rows[300_000:], 1), random.Random(1)
    second = data.index(b"BZh1", 4)
    for at in [5, second - 8, second + 1, second + 5, *dice.sample(range(len(data)), 5)]:
        (tmp_path / "a.bz2").write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        with suppress(JobError):
            assert values(tmp_path, split_size=1) == rows.decode().splitlines()


@pytest.mark.parametrize(
    "suffix", ["gz", "bz2", "xz", "zst", "deflate", "snappy", "lz4", "parquet"]
)
def test_a_file_of_zeros_is_not_an_empty_one(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(bytes(4096))
    with pytest.raises(JobError, match=f"a.{suffix} .*Replace it"):
        values(tmp_path)


def test_empty_blocks_are_passed_unless_they_fill_a_page(tmp_path):
    (path := tmp_path / "a.snappy").write_bytes(bytes(40) + FILES["hadoop.snappy"] + bytes(40))
    assert values(path) == LINES
    path.write_bytes(FILES["hadoop.snappy"] + bytes(4096))
    with pytest.raises(JobError, match="zeros"):
        values(path)


def test_the_frames_of_pzstd_are_known_without_a_suffix(tmp_path):
    frame = bytes(cramjam.zstd.compress(TEXT))
    (tmp_path / "a").write_bytes(b"P*M\x18\4\0\0\0" + len(frame).to_bytes(4, "little") + frame)
    assert values(tmp_path) == LINES
