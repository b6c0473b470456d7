from kubereduce import aggregates


def mapper(position, row):
    yield row["page"], 1


reducer = aggregates.sum
