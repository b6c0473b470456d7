"""Count the words of prose in several alphabets."""

import re

WORD = re.compile(r"\w+")
STOP_WORDS = {"the", "and", "der", "und", "les", "что"}


def mapper(offset, line):
    for word in WORD.findall(line.lower()):
        if len(word) > 2 and word not in STOP_WORDS:
            yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


combiner = reducer
