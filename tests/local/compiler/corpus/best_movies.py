"""Find the average rating of each movie that has enough ratings."""

INPUT = "ratings"

MIN_RATINGS = 5


def mapper(_, line):
    fields = line.split()
    yield int(fields[1]), (float(fields[2]), 1.0)


def combiner(movie, pairs):
    totals, counts = zip(*pairs)
    yield movie, (sum(totals), sum(counts))


def reducer(movie, pairs):
    total = 0.0
    count = 0
    for pair in pairs:
        total = total + pair[0]
        count = count + pair[1]
    if count >= MIN_RATINGS:
        yield movie, "{:.2f}".format(total / count)
