"""Count the requests of each hour, by parsing their times."""

from datetime import datetime


def mapper(offset, line):
    try:
        stamp = line[line.index("[") + 1 : line.index("]")]
        time = datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z")
    except ValueError:
        return
    yield time.strftime("%Y-%m-%d %H:00"), 1


def reducer(hour, counts):
    yield hour, sum(counts)


combiner = reducer
