"""Count the hits on each page."""

INPUT = "dirty_access_log"


def mapper(_, line):
    data = line.strip().split(" ")
    if len(data) >= 10:
        path = data[6]
        if path.startswith("http://www.example.com"):
            path = path[len("http://www.example.com") :]
        if "?" in path:
            path = path[: path.index("?")]
        yield path, 1


def reducer(path, values):
    hits = 0
    for value in values:
        hits += int(value)
    yield path, hits
