"""Total the time spent in each country on each system, from nested events."""


def mapper(offset, event):
    if event["type"] not in ("view", "click"):
        return
    geo = event["user"].get("geo") or {}
    system = event.get("device", {}).get("os", "unknown")
    yield (geo.get("country", "??"), system.lower()), event.get("duration_ms", 0) / 1000


def reducer(key, seconds):
    yield key, sum(seconds)


combiner = reducer
