"""Keep the first of the documents that differ only in case and spacing."""

import hashlib


def fingerprint(text):
    normal = " ".join(text.lower().split())
    return hashlib.md5(normal.encode("utf-8")).hexdigest()


def mapper(offset, line):
    number, text = line.split("\t", 1)
    yield fingerprint(text), (int(number), text)


def reducer(digest, documents):
    yield min(documents)
