"""Find the average sentiment of the posts from each country."""

INPUT = "posts"

SCORES = {"good": 3, "love": 3, "happy": 2, "bright": 1, "cold": -1, "bad": -3, "hate": -3}


def mapper(_, post):
    place = post.get("place")
    if place is None or post["lang"] != "en":
        return
    score = 0
    for word in post["text"].split():
        word = word.lower().rstrip(".,!?")
        if word in SCORES:
            score += SCORES[word]
    yield place["country"], score


def reducer(country, scores):
    total = 0
    for n, score in enumerate(scores, 1):
        total += score
    yield country, total / n
