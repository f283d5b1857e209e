"""The grids that activations are rounded onto, and how a quantizer's range gives its grid.

A quantizer's `range` is the largest value of an unsigned or a symmetric grid. One that has the param
`zero_point` is asymmetric: `range` is its whole width, and so many of its steps lie below zero.

A quantizer with the attr `knee` is read by hard-swish alone, which is 0 up to -knee and the identity from
+knee. Its grid spends no range below the first, and has both among its values. Hard-swish is then exactly
an integer clip and an integer product.

A quantizer of `WIDE_BITS` is not applied, in the simulation or in a file. It only gives biases their step.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

FLOAT_MAX = float(np.finfo(np.float32).max)
MIN_RANGE = 1e-6  # a tensor that is always zero still needs a usable scale
WIDE_BITS = 16
MAX_KNEE_STEPS = 127  # so that a byte holds both knees
KNEE_SLACK = 1e-3  # of a step: a range that is already aligned stays as it is, whatever its last bit


@dataclass(frozen=True)
class Grid:
    """The values `scale * i` for the integers i in [low, high], which include 0."""

    scale: float
    low: int
    high: int

    @classmethod
    def covering(cls, peak: float, bits: int, signed: bool) -> Grid:
        high = 2 ** (bits - 1) - 1 if signed else 2**bits - 1
        return cls(float(np.float32(peak) / np.float32(high)), -high - 1 if signed else 0, high)

    @classmethod
    def of(cls, attrs: Mapping[str, Any], extent: float, zero_point: float | None = None) -> Grid:
        """That of a quantizer with these attrs, this range and perhaps this zero point."""
        symmetric = attrs["signed"] and zero_point is None
        below = 0 if zero_point is None else round(zero_point)
        if knee := attrs.get("knee"):
            whole = np.float32(knee * steps_in_range(attrs["bits"], symmetric))
            steps = np.floor(whole / np.float32(extent) + np.float32(KNEE_SLACK)).clip(max=MAX_KNEE_STEPS)
            extent = whole / steps if steps else extent
            below = 0 if zero_point is None else max(int(steps), 1)
        grid = cls.covering(extent, attrs["bits"], symmetric)
        return cls(grid.scale, grid.low - below, grid.high - below)

    @property
    def zero_point(self) -> int:
        """The uint8 that stands for 0. For int8, subtract 128."""
        return 128 if self.low == -self.high - 1 else -self.low

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return np.rint(values / self.scale).clip(self.low, self.high) * self.scale


def steps_in_range(bits: int, symmetric: bool) -> int:
    return 2 ** (bits - symmetric) - 1


def range_for(
    attrs: Mapping[str, Any], asymmetric: bool, low: float, high: float
) -> tuple[float, float | None]:
    """The range and the zero point with which a quantizer holds the values from `low` to `high`."""
    below, above = attrs.get("knee") or max(-low, 0.0), max(high, 0.0)
    if not asymmetric:
        return max(below, above, MIN_RANGE), None
    width = max(below + above, MIN_RANGE)
    return width, below / width * steps_in_range(attrs["bits"], symmetric=False)
