def batch_mapper(batch):
    return batch["key"], batch["value"]
