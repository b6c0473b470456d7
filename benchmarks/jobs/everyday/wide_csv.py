"""Total the revenue of each region and month, from five of forty columns."""


def mapper(offset, row):
    if row["status"] != "cancelled":
        yield (row["region"], row["day"][:7]), int(row["quantity"]) * float(row["price"])


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
