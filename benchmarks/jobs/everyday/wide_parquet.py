"""Find the average discounted sale of each store, from four of forty columns."""


def mapper(number, row):
    amount = row["quantity"] * row["price"]
    if row["discount"] is not None:
        amount *= 1 - row["discount"]
    yield row["store"], amount


def reducer(store, amounts):
    total = count = 0
    for amount in amounts:
        total += amount
        count += 1
    yield store, total / count
