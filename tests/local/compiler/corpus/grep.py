"""Keep the lines that match a pattern."""

import re

from kubereduce import context

INPUT = "prose"

pattern = re.compile(context.params.get("pattern", r"\b(river|garden)s?\b"), re.IGNORECASE)


def mapper(offset, line):
    if pattern.search(line):
        yield offset, line.rstrip()
