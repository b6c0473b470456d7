"""Find the average length of the words that start with each letter."""

INPUT = "prose"


def mapper(key, value):
    return [(w[0].upper(), len(w)) for w in value.split(" ") if w != "" and w[0].isalpha()]


def reducer(key, values):
    lengths = list(values)
    return [(key, round(sum(lengths) / len(lengths), 2))]
