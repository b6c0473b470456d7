"""Find the words that most often stand near each word, by the stripes method."""

from collections import Counter, defaultdict

INPUT = "prose"

WINDOW = 2


def mapper(_, line):
    tokens = line.lower().split()
    for i, token in enumerate(tokens):
        stripe = defaultdict(int)
        for neighbour in tokens[max(0, i - WINDOW) : i] + tokens[i + 1 : i + 1 + WINDOW]:
            stripe[neighbour] += 1
        yield token, dict(stripe)


def reducer(token, stripes):
    total = Counter()
    for stripe in stripes:
        total.update(stripe)
    yield token, total.most_common(3)
