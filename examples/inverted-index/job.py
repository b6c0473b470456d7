import re
from pathlib import PurePosixPath

from kubereduce import context


def mapper(offset, line):
    page = PurePosixPath(context.input_path).name
    for word in set(re.findall(r"\w+", line.lower())):
        yield word, page


def reducer(word, pages):
    yield word, sorted(set(pages))
