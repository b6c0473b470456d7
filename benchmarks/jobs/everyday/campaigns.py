"""Count the visits that each referring site and campaign brought."""

from urllib.parse import parse_qs, urlparse


def mapper(offset, line):
    parts = line.split('"')
    if len(parts) < 6 or parts[3] == "-":
        return
    referrer = urlparse(parts[3])
    campaign = parse_qs(referrer.query).get("utm_campaign", ["none"])[0]
    yield (referrer.netloc, campaign), 1


def reducer(key, counts):
    yield key, sum(counts)


combiner = reducer
