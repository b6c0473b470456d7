from kubereduce import context

GAP = int(context.params["gap"])


def mapper(offset, click):
    yield (click["user"], click["time"]), (click["time"], click["page"])


# One group for each user, whose clicks then arrive in the order of the whole key: by time.
def group_key(key):
    return key[0]


def reducer(user, clicks):
    session = None
    for time, page in clicks:
        if session and time - session["end"] > GAP:
            yield None, session
            session = None
        session = session or {"user": user, "entry": page, "start": time, "end": time, "clicks": 0}
        session["end"] = time
        session["clicks"] += 1
    yield None, session
