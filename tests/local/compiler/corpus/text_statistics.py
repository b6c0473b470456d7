"""Count characters, words and lines, as wc does."""

INPUT = "prose"


def mapper(_, line):
    yield "chars", len(line)
    yield "words", len(line.split())
    yield "lines", 1


def reducer(key, values):
    yield key, sum(values)
