"""Count the distinct visitors that each outside domain sent."""

from urllib.parse import urlparse

INPUT = "access_log"


def mapper(_, line):
    ip = line.split(" ", 1)[0]
    referrer = line.split('"')[3]
    if referrer == "-":
        return
    domain = urlparse(referrer).netloc.lower().removeprefix("www.")
    if not domain.endswith("example.com"):
        yield domain, ip


def reducer(domain, ips):
    yield domain, len(set(ips))
