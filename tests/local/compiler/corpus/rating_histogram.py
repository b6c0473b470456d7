"""Count how often each rating was given."""

INPUT = "ratings"


def mapper(key, line):
    (userID, movieID, rating, timestamp) = line.split("\t")
    yield rating, 1


def reducer(rating, occurrences):
    yield rating, sum(occurrences)
