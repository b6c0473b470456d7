"""Count the pairs of neighbouring words that occur more than once."""

import string

INPUT = "prose"


def tokenize(text):
    text = text.lower().translate(str.maketrans("", "", string.punctuation))
    return text.split()


def mapper(_, line):
    words = tokenize(line)
    for i in range(len(words) - 1):
        yield words[i] + " " + words[i + 1], 1


def reducer(bigram, counts):
    total = sum(counts)
    if total > 1:
        yield bigram, total
