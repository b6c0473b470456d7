"""Tidy the orders that have an email address, and keep one row for each order."""

from kubereduce import context

INPUT = "orders"


def mapper(_, row):
    email = row.get("email", "").strip().lower()
    if not email or "@" not in email:
        context.count("no email")
        return
    row["email"] = email
    row["domain"] = email.split("@")[-1]
    row["product"] = " ".join(row["product"].split()).title()
    yield row["order_id"], row


def reducer(order_id, rows):
    yield None, next(iter(rows))
