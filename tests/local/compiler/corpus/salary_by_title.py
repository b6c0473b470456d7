"""Find the three best paid people with each job title, in CSV lines that have quotes."""

import csv
import heapq

INPUT = "staff"

COLUMNS = "name,title,agency,hired,salary".split(",")


def mapper(_, line):
    row = dict(zip(COLUMNS, next(csv.reader([line]))))
    if row["name"] == "name":
        return
    yield row["title"], (float(row["salary"].replace("$", "").replace(",", "")), row["name"])


def reducer(title, people):
    for salary, name in heapq.nlargest(3, people):
        yield title, (salary, name)


combiner = reducer
