"""Summarise the orders of each customer."""

from datetime import date
from decimal import Decimal

INPUT = "orders"


def mapper(_, row):
    order = {
        "day": date.fromisoformat(row["order_date"]),
        "total": Decimal(row["unit_price"]) * int(row["quantity"]),
    }
    yield row["customer_id"], order


def reducer(customer, orders):
    orders = list(orders)
    days = [order["day"] for order in orders]
    summary = {
        "orders": len(orders),
        "spent": str(sum(order["total"] for order in orders)),
        "active_days": (max(days) - min(days)).days + 1,
    }
    yield customer, summary
