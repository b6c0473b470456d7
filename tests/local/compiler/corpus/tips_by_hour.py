"""Find the average tip, as a percentage, for each hour of the day."""

from kubereduce import aggregates

INPUT = "trips"


def mapper(_, trip):
    minutes = (trip["dropoff"] - trip["pickup"]).total_seconds() / 60
    if trip["payment"] != "card" or trip["fare"] <= 0 or not 1 <= minutes <= 180:
        return
    yield trip["pickup"].hour, 100 * trip["tip"] / trip["fare"]


reducer = aggregates.mean
