def mapper(offset, line):
    yield line[:1], line * 10_000


def reducer(key, values):
    yield key, sum(map(len, values))
