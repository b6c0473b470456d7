"""Summarise the sizes of the responses to each method."""

import re
from collections import namedtuple

INPUT = "access_log"

Request = namedtuple("Request", ["host", "method", "endpoint", "status", "size"])
LINE = re.compile(
    r'(?P<host>\S+) \S+ \S+ \[.*?\] "(?P<method>[A-Z]+) (?P<endpoint>\S+) [^"]*" '
    r"(?P<status>\d+) (?P<size>\d+|-)"
)


def parse(line):
    m = LINE.match(line)
    if not m:
        raise ValueError(f"Invalid log line: {line}")
    fields = m.groupdict()
    return Request(
        host=fields["host"],
        method=fields["method"],
        endpoint=fields["endpoint"],
        status=int(fields["status"]),
        size=int(fields["size"]) if fields["size"].isdigit() else 0,
    )


def mapper(_, line):
    request = parse(line)
    if 200 <= request.status < 300:
        yield request.method, request.size


def reducer(method, sizes):
    sizes = list(sizes)
    yield method, {"min": min(sizes), "max": max(sizes), "avg": sum(sizes) // len(sizes)}
