from kubereduce import aggregates


def mapper(position, row):
    # A SequenceFile's value is text, with the page last.
    yield row.rpartition("\t")[2] if isinstance(row, str) else row["page"], 1


reducer = aggregates.sum
