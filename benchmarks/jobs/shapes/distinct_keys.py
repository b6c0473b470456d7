def mapper(offset, line):
    for number in range(1000):
        yield f"{number}{line[:10]}", 1


def partition_reducer(groups):
    yield "keys", sum(1 for _ in groups)
