"""Find the mean and the standard deviation of the sales on each day of the week."""

import datetime
import math

INPUT = "purchases"

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def mapper(_, line):
    fields = line.rstrip("\n").split("\t")
    weekday = datetime.datetime.strptime(fields[0], "%Y-%m-%d").weekday()
    yield DAYS[weekday], float(fields[4])


def reducer(day, sales):
    n = total = squares = 0
    for sale in sales:
        n += 1
        total += sale
        squares += sale**2
    mean = total / n
    yield day, (mean, math.sqrt(max(squares / n - mean * mean, 0)))
