"""Total the revenue of each country and month, in dollars."""

from kubereduce import aggregates

INPUT = "orders"

RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "JPY": 0.0067}


def mapper(_, row):
    if row["status"] in ("cancelled", "returned"):
        return
    amount = int(row["quantity"]) * float(row["unit_price"])
    discount = float(row["discount"] or 0)
    amount *= 1 - discount
    yield (row["country"], row["order_date"][:7]), amount * RATES[row["currency"]]


reducer = aggregates.sum
