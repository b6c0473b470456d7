"""Total the requests and bytes of each method and status, by a regular expression."""

import re

LINE = re.compile(
    r'(?P<ip>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "(?P<method>[A-Z]+) (?P<url>\S+) [^"]*" '
    r"(?P<status>\d{3}) (?P<size>\d+|-)"
)


def mapper(offset, line):
    match = LINE.match(line)
    if not match:
        return
    size = match.group("size")
    yield (match.group("method"), int(match.group("status"))), (1, 0 if size == "-" else int(size))


def reducer(key, values):
    requests = sent = 0
    for count, size in values:
        requests += count
        sent += size
    yield key, (requests, sent)


combiner = reducer
