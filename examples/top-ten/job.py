import heapq
import re

from kubereduce import Step, aggregates


def words(offset, line):
    for word in re.findall(r"\w+", line.lower()):
        yield word, 1


def ten_of_a_split(counts):
    for entry in heapq.nsmallest(10, ((-count, word) for word, count in counts)):
        yield None, entry


def ten_of_all(_, entries):
    for count, word in heapq.nsmallest(10, entries):
        yield word, -count


steps = [
    Step(mapper=words, reducer=aggregates.sum),
    Step(split_mapper=ten_of_a_split, reducer=ten_of_all, reducers=1),
]
