"""Count what visitors searched for."""

from urllib.parse import parse_qs, urlsplit

INPUT = "access_log"


def mapper(_, line):
    url = urlsplit(line.split()[6])
    if url.path != "/search":
        return
    for term in parse_qs(url.query).get("q", []):
        yield term.strip().lower(), 1


def reducer(term, ones):
    yield term, sum(1 for _ in ones)
