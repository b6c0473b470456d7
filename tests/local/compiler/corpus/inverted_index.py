"""List the files in which each word occurs."""

import os
import re

from kubereduce import context

INPUT = "prose"


def mapper(offset, line):
    filename = os.path.basename(context.input_path)
    for word in re.split(r"\W+", line.lower()):
        if word:
            yield word, filename


def reducer(word, filenames):
    postings = {}
    for name in filenames:
        postings[name] = postings.get(name, 0) + 1
    yield word, ",".join("%s:%d" % (name, n) for name, n in sorted(postings.items()))
