"""A number for each task of a phase, short enough for a status: `0*120,1,0*7`."""

from collections.abc import Iterable
from itertools import groupby


def pack(numbers: Iterable[int]) -> str:
    runs = ((number, len(list(run))) for number, run in groupby(numbers))
    return ",".join(f"{number}*{length}" if length > 1 else str(number) for number, length in runs)


def unpack(text: str) -> list[int]:
    numbers: list[int] = []
    for run in filter(None, text.split(",")):
        number, _, length = run.partition("*")
        numbers += [int(number)] * int(length or 1)
    return numbers
