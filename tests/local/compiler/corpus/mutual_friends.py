"""Find the friends that two friends have in common."""

INPUT = "adjacency"


def mapper(_, line):
    parts = line.split("\t")
    person = parts[0]
    friends = [f for f in parts[2].split(",") if f]
    for friend in friends:
        pair = (person, friend) if person < friend else (friend, person)
        yield pair, friends


def reducer(pair, lists):
    lists = list(lists)
    if len(lists) == 2:
        yield pair, sorted(set(lists[0]) & set(lists[1]))
