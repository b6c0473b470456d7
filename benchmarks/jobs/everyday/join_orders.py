"""Join customers with their orders, and total what each has spent."""


def mapper(offset, row):
    if "order_id" in row:
        yield int(row["customer_id"]), ("order", row["amount"])
    else:
        yield int(row["customer_id"]), ("customer", row["email"])


def reducer(customer, records):
    email, amounts = None, []
    for table, value in records:
        if table == "customer":
            email = value
        else:
            amounts.append(float(value))
    if email and amounts:
        yield customer, (email, len(amounts), sum(amounts))
