"""List the last five movies that each user rated."""

INPUT = "ratings"


def mapper(_, line):
    user, movie, rating, timestamp = map(int, line.split("\t"))
    yield user, (timestamp, movie, rating)


def reducer(user, ratings):
    latest = sorted(ratings, key=lambda r: r[0], reverse=True)[:5]
    yield user, [movie for _, movie, _ in latest]
