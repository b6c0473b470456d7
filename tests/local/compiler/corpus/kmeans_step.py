"""Move each centroid to the mean of the points that are nearest to it."""

INPUT = "points"

CENTROIDS = [(0.0, 0.0), (5.0, 5.0), (-4.0, 6.0)]


def mapper(_, line):
    point = [float(x) for x in line.split(",")]
    nearest, shortest = -1, float("inf")
    for index, centroid in enumerate(CENTROIDS):
        distance = sum((a - b) ** 2 for a, b in zip(point, centroid))
        if distance < shortest:
            nearest, shortest = index, distance
    yield nearest, (point[0], point[1], 1)


def reducer(cluster, points):
    sum_x = sum_y = count = 0
    for x, y, n in points:
        sum_x += x
        sum_y += y
        count += n
    yield cluster, (sum_x / count, sum_y / count)
