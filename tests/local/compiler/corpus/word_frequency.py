"""Count the words of a text, leaving out stop words."""

import re

INPUT = "prose"

WORD_RE = re.compile(r"[\w']+")
STOP_WORDS = set("the a an and of to in is it that was for on with".split())


def mapper(_, line):
    for word in WORD_RE.findall(line):
        if word.lower() not in STOP_WORDS:
            yield (word.lower(), 1)


def combiner(word, counts):
    yield (word, sum(counts))


def reducer(word, counts):
    yield (word, sum(counts))
