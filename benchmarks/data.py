"""Seeded inputs. Each is made once, and kept for later runs."""

import string
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FOLDER = Path(__file__).parents[1] / ".benchmarks"
ROWS_AT_ONCE = 100_000


def file_of(kind, megabytes, seed=1):
    """Whole lines of about that many million bytes."""
    path = FOLDER / "data" / f"{kind}-{megabytes}-{seed}.txt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished, left = path.with_suffix(".unfinished"), int(megabytes * 10**6)
        with unfinished.open("wb") as file:
            for lines in KINDS[kind](np.random.default_rng(seed)):
                text = "\n".join([*lines.to_pylist(), ""]).encode()
                left -= file.write(
                    text if len(text) <= left else text[: text.find(b"\n", left) + 1]
                )
                if left <= 0:
                    break
        unfinished.rename(path)
    return path


def _letters(random, rows, width, alphabet=string.ascii_lowercase):
    codes = np.frombuffer(alphabet.encode(), np.uint8)[
        random.integers(0, len(alphabet), (rows, width), np.uint8)
    ]
    return pa.array(codes.view(f"S{width}").ravel()).cast(pa.string())


def _numbered(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def words(random):
    """Ten words a line, by Zipf's law over 200,000 words."""
    vocabulary = pa.array(
        [word[: random.integers(3, 11)] for word in _letters(random, 200_000, 10).to_pylist()]
    )
    chances = np.cumsum(1 / np.arange(1, len(vocabulary) + 1))
    while True:
        picks = np.searchsorted(chances, random.random((10, ROWS_AT_ONCE)) * chances[-1])
        yield pc.binary_join_element_wise(*map(vocabulary.take, picks), " ")


def salaries(random):
    """name,org,salary with 1,000 orgs."""
    while True:
        org = _numbered("org", random.integers(0, 1000, ROWS_AT_ONCE))
        salary = _numbered("", random.integers(20_000, 200_000, ROWS_AT_ONCE))
        yield pc.binary_join_element_wise(_letters(random, ROWS_AT_ONCE, 11), org, salary, ",")


def clicks(random):
    """user, time and page, for a million users on one day."""
    while True:
        user = _numbered("user", random.integers(0, 10**6, ROWS_AT_ONCE))
        time = _numbered("", random.integers(1_700_000_000, 1_700_086_400, ROWS_AT_ONCE))
        page = _numbered("/products/", random.integers(10_000, 100_000, ROWS_AT_ONCE))
        yield pc.binary_join_element_wise(user, time, page, "\t")


def records(random):
    """100 bytes each: a key of ten letters, a tab, and the rest."""
    while True:
        key = _letters(random, ROWS_AT_ONCE, 10, string.ascii_letters + string.digits)
        yield pc.binary_join_element_wise(key, _letters(random, ROWS_AT_ONCE, 88), "\t")


KINDS = {kind.__name__: kind for kind in (words, salaries, clicks, records)}
