"""What every record reader does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kubereduce.arrays import Mask
from kubereduce.formats.blocks import Block, SetAside
from kubereduce.formats.pieces import Piece
from kubereduce.spec.data import Input

# Given how many records come next, which of them to keep.
Thinning = Callable[[int], Mask]


@dataclass
class Reader(ABC):
    """Cuts and reads one file. The plan asks `cut`; a mapper asks `fetch`, then `blocks`."""

    piece: Piece
    source: Input
    set_aside: SetAside

    def cut(self, cuts: range) -> list[Piece]:
        """The file in pieces, which start as near to these bytes as its records allow."""
        return [self.piece]

    @abstractmethod
    def fetch(self) -> Iterator[bytes]:
        """Stored bytes that `blocks` needs, which another thread may start on beforehand."""

    @abstractmethod
    def blocks(self, stored: Iterator[bytes], thin: Thinning | None = None) -> Iterator[Block]: ...
