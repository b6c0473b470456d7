"""Run one round of PageRank over adjacency lists."""

INPUT = "adjacency"

DAMPING = 0.85


def mapper(_, line):
    node, rank, links = line.split("\t")
    neighbours = links.split(",") if links else []
    yield node, neighbours
    for neighbour in neighbours:
        yield neighbour, float(rank) / len(neighbours)


def reducer(node, values):
    neighbours, received = [], 0.0
    for value in values:
        if isinstance(value, list):
            neighbours = value
        else:
            received += value
    yield node, (1 - DAMPING + DAMPING * received, ",".join(neighbours))
