"""Count the edges into and out of each node."""

INPUT = "edges"


def mapper(_, line):
    if line.startswith("#") or not line.strip():
        return
    source, target = line.split()
    yield int(source), "out"
    yield int(target), "in"


def reducer(node, directions):
    degree = {"in": 0, "out": 0}
    for direction in directions:
        degree[direction] += 1
    yield node, (degree["in"], degree["out"])
