def mapper(offset, line):
    for number in range(1000):
        yield "all", number


def reducer(key, numbers):
    yield key, sum(numbers)
