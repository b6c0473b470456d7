"""Total the revenue of each product, from lines of text that hold JSON."""

import json


def mapper(offset, line):
    event = json.loads(line)
    if event["type"] == "purchase":
        order = event["order"]
        for item in order["items"]:
            yield item["sku"], item["price"] * item.get("quantity", 1)


def reducer(sku, amounts):
    yield sku, sum(amounts)


combiner = reducer
