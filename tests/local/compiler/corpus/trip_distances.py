"""Make a histogram of the straight distances of trips, by number of passengers."""

from math import asin, cos, radians, sin, sqrt

INPUT = "trips"


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(radians, [lat1, lon1, lat2, lon2])
    a = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * asin(sqrt(a))


def mapper(_, trip):
    if trip["passengers"] is None:
        return
    km = haversine(trip["from_lat"], trip["from_lon"], trip["to_lat"], trip["to_lon"])
    yield (trip["passengers"], min(int(km // 2) * 2, 20)), 1


def combiner(bucket, counts):
    yield bucket, sum(counts)


reducer = combiner
