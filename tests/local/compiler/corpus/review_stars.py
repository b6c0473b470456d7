"""Find the median number of stars of each business."""

import json
import statistics

from kubereduce import context

INPUT = "dirty_reviews"


def mapper(_, line):
    try:
        review = json.loads(line)
    except json.JSONDecodeError:
        context.count("malformed")
        return
    if review.get("type") == "review" and review["votes"]["useful"] > 0:
        yield review["business_id"], review["stars"]


def reducer(business, stars):
    yield business, statistics.median(stars)
