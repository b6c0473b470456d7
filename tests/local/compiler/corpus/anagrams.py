"""Group the words that are anagrams of each other."""

INPUT = "prose"


def mapper(_, line):
    for word in line.strip().split():
        word = word.strip(".,;:!?\"'()").lower()
        if len(word) < 3 or not word.isalpha():
            continue
        yield "".join(sorted(word)), word


def reducer(letters, words):
    unique = sorted(set(words))
    if len(unique) > 1:
        yield letters, unique
