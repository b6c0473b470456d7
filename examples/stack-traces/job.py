"""Count the exceptions in a log whose entries may span several lines."""

import re

import numpy as np

from kubereduce import Lines, TextInputFormat

NEXT_ENTRY = re.compile(rb"\n(?=\d{4}-\d\d-\d\d )")


class Entries(Lines):
    """A record ends with the line before the next date."""

    def ends(self, data):
        return np.array([match.end() for match in NEXT_ENTRY.finditer(data)], np.int64)

    def carry_state(self, unfinished):
        # The next chunk may complete a date that starts in these bytes.
        return unfinished[-len("\n2024-01-01") :]

    def last_record(self, data, offset):
        return data.rstrip(b"\r\n")


class LogInputFormat(TextInputFormat):
    framing = Entries()


input_format = LogInputFormat


def mapper(offset, entry):
    if "Traceback" in entry:
        yield entry.splitlines()[-1].partition(":")[0], 1


def reducer(exception, counts):
    yield exception, sum(counts)
