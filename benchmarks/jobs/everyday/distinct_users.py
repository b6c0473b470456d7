"""Count the distinct signed-in users of each page."""


def mapper(offset, event):
    user = event["user"].get("id")
    if user is not None:
        yield event["page"], user


def reducer(page, users):
    yield page, len(set(users))
