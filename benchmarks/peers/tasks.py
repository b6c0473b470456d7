"""These tasks run a job's own mapper and reducer, for any peer that schedules them.

There is a map task for each file or block. It folds its pairs into a dict, and hands each of two
reducers one pickle, so that no peer pays for its own machinery on each record.
"""

import gc
import pickle
import runpy
from collections import defaultdict
from functools import cache
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

REDUCERS = 2
BLOCK_BYTES = 128_000_000


class Job:
    """`fold` is "sum" or "set" if the reducer needs no more of a key's values, and else "list"."""

    def __init__(self, file, source, output, fold, *columns):
        self.file, self.output, self.fold, self.columns = file, Path(output), fold, columns
        self.splits = _splits(Path(source))
        self.output.mkdir()

    def map(self, path, start, stop):
        """Return a pickled dict of folded values for each reducer."""
        functions = _load(self.file)
        records = chain.from_iterable(_records(path, start, stop, self.columns))
        pairs = chain.from_iterable(map(functions["mapper"], repeat(None), records))
        if self.fold == "list" and (combiner := functions.get("combiner")):
            pairs = _combined(pairs, combiner)
        shares = [{} for _ in range(REDUCERS)]
        for key, values in FOLDS[self.fold](pairs).items():
            shares[hash(key) % REDUCERS][key] = values
        return [pickle.dumps(share) for share in shares]

    def reduce(self, number, shares):
        """Write one part, as lines of fields with tabs between them."""
        reducer, groups = _load(self.file)["reducer"], defaultdict(list)
        add = list.append if self.fold == "sum" else list.extend
        for share in shares:
            for key, values in pickle.loads(share).items():
                add(groups[key], values)
        with (self.output / f"part-{number}").open("w", encoding="utf-8") as part:
            for key, value in chain.from_iterable(map(reducer, groups, groups.values())):
                part.write(f"{_fields(key)}\t{_fields(value)}\n")


class Sort(Job):
    """This sorts whole lines. The median of the first ones divides them between the reducers."""

    def map(self, path, start, stop):
        sample = sorted(next(_blocks(path, 0, stop)).splitlines())
        middle, low, high = sample[len(sample) // 2], [], []
        for block in _blocks(path, start, stop):
            for line in block.splitlines(keepends=True):
                (low if line < middle else high).append(line)
        return b"".join(low), b"".join(high)

    def reduce(self, number, shares):
        with (self.output / f"part-{number}").open("wb") as part:
            part.writelines(sorted(chain.from_iterable(s.splitlines(True) for s in shares)))


def _splits(source):
    """Return a folder's files, or an even number of blocks of one text, as (path, start, stop)."""
    if source.is_dir():
        return [(str(path), 0, path.stat().st_size) for path in sorted(source.iterdir())]
    size, starts = source.stat().st_size, [0]
    blocks = 2 * max(1, round(size / BLOCK_BYTES / 2))
    with source.open("rb") as file:
        for block in range(1, blocks):
            starts.append(file.seek(size * block // blocks) + len(file.readline()))
    return [(str(source), *ends) for ends in pairwise([*starts, size])]


@cache
def _load(file):
    # The collector would go through the growing dicts again and again, and find no cycles.
    gc.disable()
    return runpy.run_path(file)


def _fields(value):
    return "\t".join(map(str, value)) if type(value) is tuple else value


def _sums(pairs):
    sums = defaultdict(int)
    for key, value in pairs:
        sums[key] += value
    return sums


def _sets(pairs):
    sets = defaultdict(set)
    for key, value in pairs:
        sets[key].add(value)
    return sets


def _lists(pairs):
    lists = defaultdict(list)
    for key, value in pairs:
        lists[key].append(value)
    return lists


FOLDS = {"sum": _sums, "set": _sets, "list": _lists}


def _combined(pairs, combiner):
    while lists := _lists(islice(pairs, 100_000)):
        for key, values in lists.items():
            yield from combiner(key, values)


def _records(path, start, stop, columns):
    """Yield a file's records in batches. A reader's library is imported only if it is needed."""
    if path.endswith(".parquet"):
        from pyarrow.parquet import ParquetFile

        for batch in ParquetFile(path).iter_batches(8192, columns=columns, use_threads=False):
            yield batch.to_pylist()
    elif path.endswith(".csv"):
        from pyarrow import csv

        with Path(path).open(encoding="utf-8") as file:
            names = [name for name in file.readline().rstrip().split(",") if name in columns]
        types = dict.fromkeys(names, "string")
        wanted = csv.ConvertOptions(include_columns=names, column_types=types)
        for batch in csv.open_csv(path, convert_options=wanted):
            yield batch.to_pylist()
    elif path.endswith(".jsonl"):
        import orjson

        with Path(path).open("rb") as file:
            yield map(orjson.loads, file)
    else:
        for block in _blocks(path, start, stop):
            yield block.decode().removesuffix("\n").split("\n")


def _blocks(path, start, stop):
    """Yield those bytes of a file, in blocks of whole lines."""
    with Path(path).open("rb") as file:
        file.seek(start)
        while (left := stop - file.tell()) > 0:
            yield file.read(min(2**16, left - 1)) + file.readline()
