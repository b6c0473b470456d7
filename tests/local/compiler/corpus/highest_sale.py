"""Find the highest sale in each category, and the store that made it."""

import sys

INPUT = "dirty_purchases"


def mapper(_, line):
    try:
        _, _, store, category, cost, _ = line.split("\t")
        yield category, (float(cost), store)
    except Exception as e:
        print("skipping", repr(line), e, file=sys.stderr)


def reducer(category, sales):
    best_cost = None
    best_store = None
    for cost, store in sales:
        if best_cost is None or cost > best_cost:
            best_cost = cost
            best_store = store
    yield category, (best_store, best_cost)
