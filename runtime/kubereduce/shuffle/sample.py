"""An evenly spread sample of a stream of pairs whose length is not known."""

import numpy as np

from kubereduce.columns import Pairs

_MOST_BYTES = 2**25


class Sample:
    """Every `stride`th pair, where the stride doubles whenever that gets to be too many."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._stride = 1
        self._seen = self._rows = self._bytes = 0
        self._kept: list[Pairs] = []

    def add(self, pairs: Pairs) -> None:
        self._keep(pairs.take(np.arange(-self._seen % self._stride, len(pairs), self._stride)))
        self._seen += len(pairs)
        while self._rows > self._most_rows or (self._bytes > _MOST_BYTES and self._rows > 1):
            all_kept = self.pairs()
            self._kept, self._rows, self._bytes = [], 0, 0
            self._stride *= 2
            self._keep(all_kept.take(np.arange(0, len(all_kept), 2)))

    def pairs(self) -> Pairs:
        return Pairs.concat(self._kept) if self._kept else Pairs.of([], [])

    def _keep(self, pairs: Pairs) -> None:
        if len(pairs):
            self._kept.append(pairs)
            self._rows += len(pairs)
            self._bytes += pairs.nbytes
