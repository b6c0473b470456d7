"""python on_dask.py JOB INPUT OUTPUT"""

import sys

import dask
import dask.bag

# Dask rounds the number of blocks down, so at 128 MiB it would read 256 MB on one core. For
# sessions that is its best: merging the blocks' lists costs more than a second core saves.
BLOCK_BYTES = {"wordcount": 128_000_000, "salaries": 64_000_000, "sessions": None}


def salary(line):
    _, org, amount = line.split(",")
    return org, int(amount)


def click(line):
    user, time, _ = line.split("\t")
    return user, int(time)


def with_time(times, click):
    times.append(click[1])
    return times


def count_sessions(user, times):
    sessions = last = 0
    for time in sorted(times):
        if time - last > 1800:
            sessions += 1
        last = time
    return user, sessions


def pairs_of(job, lines):
    if job == "wordcount":
        return lines.map(str.split).flatten().frequencies()
    if job == "salaries":
        subtotals = lines.map(salary).foldby(
            0,
            lambda s, pair: (s[0] + pair[1], s[1] + 1),
            (0, 0),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )
        return subtotals.starmap(lambda org, subtotal: (org, subtotal[0] / subtotal[1]))
    # Several times as fast as groupby, which shuffles through the disk.
    return lines.map(click).foldby(0, with_time, list, list.__add__).starmap(count_sessions)


if __name__ == "__main__":
    job, source, output = sys.argv[1:]
    dask.config.set(scheduler="processes", num_workers=2, chunksize=1)
    pairs = pairs_of(job, dask.bag.read_text(source, blocksize=BLOCK_BYTES[job]))
    pairs.starmap("{}\t{}".format).to_textfiles(f"{output}/part-*", last_endline=True)
