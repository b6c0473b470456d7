"""Find each year's highest temperature in records of fixed width."""

import re

INPUT = "fixed_width"

MISSING = 9999


def mapper(_, line):
    val = line.strip()
    year, temp, quality = val[15:19], int(val[40:45]), val[45:46]
    if temp != MISSING and re.match("[01459]", quality):
        yield year, temp


def combiner(year, temps):
    yield year, max(temps)


def reducer(year, temps):
    yield year, max(temps) / 10
