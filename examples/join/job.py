from kubereduce import context

CUSTOMER, ORDER = 0, 1


def mapper(position, row):
    side = ORDER if context.input_path.endswith(".parquet") else CUSTOMER
    yield (row["customer"], side), (side, row)


# The customer sorts before the orders, so those stream past and need not fit in memory.
def group_key(key):
    return key[0]


def reducer(customer_id, rows):
    customer = None
    for side, row in rows:
        if side == CUSTOMER:
            customer = row
        elif customer:
            yield None, row | customer
        else:
            context.count("orders without a customer")
