from kubereduce import aggregates


def batch_mapper(batch):
    return batch["org"], batch["salary"]


reducer = aggregates.mean
