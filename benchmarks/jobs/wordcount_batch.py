import pyarrow.compute as pc

from kubereduce import aggregates


def batch_mapper(batch):
    return pc.split_pattern(batch["line"], " ").flatten(), 1


reducer = aggregates.sum
