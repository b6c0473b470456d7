"""Clicks by user, with the sort of key and value that the param `shape` names."""

from dataclasses import dataclass
from datetime import UTC, datetime

from kubereduce import Step, aggregates, context


@dataclass
class Click:
    time: int
    page: str


def dataclass_values(offset, line):
    user, time, page = line.split("\t")
    yield user, Click(int(time), page)


def datetime_keys(offset, line):
    _, time, page = line.split("\t")
    yield datetime.fromtimestamp(int(time), UTC), page


def pickled_values(offset, line):
    user, time, page = line.split("\t")
    yield user, [int(time), page]


def dict_values(offset, line):
    user, time, page = line.split("\t")
    yield user, {"time": int(time), "page": page}


def tuple_keys(offset, line):
    user, time, page = line.split("\t")
    yield (user, int(time)), page


def mixed_keys(offset, line):
    user, time, page = line.split("\t")
    yield user if time[-1] < "5" else int(user[4:]), page


def count(key, values):
    yield key, sum(1 for _ in values)


def by_count(user, clicks):
    yield clicks, 1


SHAPES = {
    "pickled values": [Step(mapper=pickled_values, reducer=count)],
    "dict values": [Step(mapper=dict_values, reducer=count)],
    "dataclass values": [Step(mapper=dataclass_values, reducer=count)],
    "datetime keys": [Step(mapper=datetime_keys, reducer=count)],
    "tuple keys": [Step(mapper=tuple_keys, reducer=count)],
    "mixed keys": [Step(mapper=mixed_keys, reducer=count)],
    "secondary sort": [Step(mapper=tuple_keys, group_key=lambda key: key[0], reducer=count)],
    "two steps": [
        Step(mapper=tuple_keys, group_key=lambda key: key[0], reducer=count),
        Step(mapper=by_count, reducer=aggregates.sum),
    ],
}
steps = SHAPES[context.params["shape"]]
