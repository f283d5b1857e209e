"""Blending the class scores of overlapping tiles, in memory that does not grow with the image.

The tiles' edges cut the image into cells. A cell's scores are summed until its last tile has run, and are
then handed on. What waits is the band that the next row of tiles overlaps. Where that band would be too
large the image is taken in vertical strips, and the tiles that straddle two strips run twice.
"""

from __future__ import annotations

import ctypes
import math
import platform
from bisect import bisect, bisect_left
from collections.abc import Callable, Iterator
from itertools import pairwise, product

import numpy as np

from pdseg_quant.data.preprocessing import Size

Window = tuple[slice, ...]  # rows and columns
_Span = tuple[int, int]  # start and stop along one axis
_BAND_BYTES = 128 << 20
_LARGE_TILE_BYTES = 32 << 20


def blended(
    scores_of: Callable[[Window], np.ndarray], size: Size, tile: Size, overlap: float, classes: int
) -> Iterator[tuple[Window, np.ndarray]]:
    """Windows that cover an image of `size` once, each with its scores. `scores_of` gives a tile's [K, h, w].

    A pixel's scores are the same whatever the strips, to the last bit.
    """
    across, down = (_Axis(length, side, overlap) for length, side in zip(size, tile, strict=True))
    for strip in across.strips(_BAND_BYTES // (4 * classes * max(down.largest_overlap, 1))):
        sums: dict[tuple[_Span, _Span], np.ndarray] = {}
        for top, left in product(down.starts, across.starts):
            if not (columns := [cell for cell in across.cells(left) if strip[0] <= cell[0] < strip[1]]):
                continue
            cells = list(product(down.cells(top), columns))
            scores = scores_of((slice(top, top + down.side), slice(left, left + across.side)))
            for cell in cells:
                rows, columns_in_tile = _within(cell[0], top), _within(cell[1], left)
                share = scores[:, rows, columns_in_tile] * np.outer(
                    down.trust[rows], across.trust[columns_in_tile]
                )
                sums[cell] = np.add(sums[cell], share, out=share) if cell in sums else share
            del scores  # or it would be held while the next tile runs
            for cell in cells:
                if down.last_start(cell[0]) == top and across.last_start(cell[1]) == left:
                    window, total = (slice(*cell[0]), slice(*cell[1])), sums.pop(cell)
                    total /= np.outer(down.total_trust[window[0]], across.total_trust[window[1]])
                    yield window, total
            if 4 * classes * down.side * across.side > _LARGE_TILE_BYTES:
                _trim_heap()


class _Axis:
    """The tiles along one axis, spread evenly, with at least the overlap asked for."""

    def __init__(self, length: int, tile: int, overlap: float) -> None:
        self.length, self.side = length, min(tile, length)
        slack = length - self.side
        count = math.ceil(slack / max(1, int(tile * (1 - overlap)))) + 1
        self.starts = [round(start) for start in np.linspace(0, slack, count)]
        self.largest_overlap = max((a + self.side - b for a, b in pairwise(self.starts)), default=0)
        self._edges = sorted({edge for start in self.starts for edge in (start, start + self.side)})
        # A tile knows least about its edges, so there its neighbour counts for more.
        rising = np.arange(1, self.side + 1, dtype=np.float32)
        self.trust, self.total_trust = np.minimum(rising, rising[::-1]), np.zeros(length, np.float32)
        for start in self.starts:
            self.total_trust[start : start + self.side] += self.trust

    def cells(self, start: int) -> list[_Span]:
        """Those of the tile at `start`."""
        return list(
            pairwise(self._edges[bisect_left(self._edges, start) : bisect(self._edges, start + self.side)])
        )

    def last_start(self, cell: _Span) -> int:
        """That of the last tile to cover `cell`."""
        return self.starts[bisect(self.starts, cell[0]) - 1]

    def strips(self, widest: int) -> list[_Span]:
        """Parts of about `widest` at most, but no narrower than a tile, or most tiles would run twice."""
        count = math.ceil(self.length / max(widest, self.side))
        cuts = sorted({self.starts[len(self.starts) * part // count] for part in range(count)})
        return list(pairwise([*cuts, self.length]))


def _within(cell: _Span, start: int) -> slice:
    return slice(cell[0] - start, cell[1] - start)


def _trim_heap() -> None:
    """Return freed memory to the system. glibc keeps it, and cells of many sizes fit ill into the gaps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
