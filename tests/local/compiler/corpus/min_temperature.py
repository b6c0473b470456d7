"""Find the lowest temperature at each station, in degrees Fahrenheit."""

INPUT = "weather"


def to_fahrenheit(tenths):
    celsius = float(tenths) / 10.0
    return celsius * 1.8 + 32.0


def mapper(_, line):
    (station, date, kind, reading, x, y, z, w) = line.split(",")
    if kind == "TMIN":
        yield station, to_fahrenheit(reading)


def reducer(station, temperatures):
    yield station, min(temperatures)
