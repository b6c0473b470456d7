"""Total the requests and bytes of each hour."""

from datetime import datetime

INPUT = "dirty_access_log"


def mapper(_, line):
    try:
        stamp = line.split("[")[1].split("]")[0]
        when = datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z")
        size = line.split('"')[2].split()[1]
    except IndexError, ValueError:
        return
    yield when.strftime("%Y-%m-%d %H:00"), (1, 0 if size == "-" else int(size))


def reducer(hour, values):
    requests, total_bytes = 0, 0
    for n, size in values:
        requests += n
        total_bytes += size
    yield hour, (requests, total_bytes)


combiner = reducer
