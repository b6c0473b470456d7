"""Count the hashtags of each day."""

from datetime import datetime, timezone

INPUT = "posts"


def mapper(_, post):
    if "retweet_of" in post:
        return
    day = datetime.fromtimestamp(post["created"], tz=timezone.utc).date().isoformat()
    for tag in post.get("entities", {}).get("hashtags", []):
        yield f"{day}#{tag['text'].lower()}", 1


def reducer(key, counts):
    day, tag = key.split("#")
    yield (day, tag), sum(counts)
