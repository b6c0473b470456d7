"""Find the reach of each user who is verified or has many followers."""

INPUT = "posts"


def mapper(_: int, post: dict):
    user = post["user"]
    followers: int = user.get("followers") or 0
    if user.get("verified", False) or followers > 1_000:
        yield user["name"], {"followers": followers, "likes": post.get("likes", 0)}


def reducer(name: str, posts):
    followers = likes = 0
    for post in posts:
        followers = max(followers, post["followers"])
        likes += post["likes"]
    yield name, {"followers": followers, "engagement": likes / followers if followers else None}
