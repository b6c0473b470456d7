"""Total the sales of each store."""

INPUT = "dirty_purchases"


def mapper(_, line):
    data = line.strip().split("\t")
    if len(data) == 6:
        date, time, store, item, cost, payment = data
        try:
            cost = float(cost)
        except ValueError:
            return
        yield store, cost


def reducer(store, costs):
    salesTotal = 0
    for cost in costs:
        salesTotal += cost
    yield store, round(salesTotal, 2)
