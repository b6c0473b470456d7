"""Count the requests for each status code."""

import re

from kubereduce import context

INPUT = "dirty_access_log"

LOG_PATTERN = r'^(\S+) (\S+) (\S+) \[([\w:/]+\s[+\-]\d{4})\] "(\S+) (\S+) (\S+)" (\d{3}) (\S+)'


def mapper(_, line):
    match = re.search(LOG_PATTERN, line)
    if match is None:
        context.count("unparsed lines")
        return
    yield int(match.group(8)), 1


def reducer(status, counts):
    yield status, sum(counts)


combiner = reducer
