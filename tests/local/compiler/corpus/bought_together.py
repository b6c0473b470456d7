"""Count the pairs of products that are often in one basket."""

from itertools import combinations

from kubereduce import context

INPUT = "baskets"


def mapper(_, line):
    items = sorted({item.strip() for item in line.split(",")})
    for pair in combinations(items, 2):
        yield pair, 1


def combiner(pair, counts):
    yield pair, sum(counts)


def reducer(pair, counts):
    support = sum(counts)
    if support >= int(context.params.get("min_support", "3")):
        yield pair, support
