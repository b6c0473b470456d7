"""Join each review with the name and the city of its business."""

import json

INPUT = "reviews"


def mapper(_, line):
    record = json.loads(line)
    if record["type"] == "business":
        yield record["business_id"], ("B", record["name"], record["city"])
    else:
        yield record["business_id"], ("R", record["user_id"], record["stars"])


def reducer(business_id, values):
    business = None
    reviews = []
    for value in values:
        if value[0] == "B":
            business = value[1:]
        else:
            reviews.append(value[1:])
    if business:
        for user, stars in reviews:
            yield business_id, (*business, user, stars)
