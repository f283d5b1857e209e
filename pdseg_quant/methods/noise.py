"""The error that rounding adds to a network's output, as a function of its channels' factors.

Values that share a grid get a step that the largest of them sets. Each value's error is taken as uniform
within that step, and reaches the output through its gradient. For an activation the values are its channels,
which a factor divides. For a layer they are its weights, which the same factor multiplies. In the logarithms
of the factors, the sum of all this is convex.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdseg_quant.graph.core import Graph, Node, weight_limit
from pdseg_quant.graph.freeze import UNFITTED_BITS
from pdseg_quant.methods.patches import as_matrices

_NORM = 8  # stands in for the maximum. It leaves more room above a channel, the less that channel matters.
_CREST = 1.8  # that norm of a row of weights, over the norm of their columns' RMS values
_ITERATIONS = 80
# A channel keeps its scale unless another is worth this much of the mean error for each channel. That also
# settles the channels that these images leave off.
_INERTIA = 0.05
_NEGLIGIBLE = 1e-5  # of the output's variance


class Noise(NamedTuple):
    """That of one grid, as a share of the output's variance. Arrays are [groups, channels of a group]."""

    numbers: np.ndarray  # of the channels, as Rescaling has them
    peaks: np.ndarray
    effects: np.ndarray  # what each channel adds if the grid's range is 1
    power: int  # of the factor that multiplies the peaks

    def by_channel(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The error, shared out twice: to the channels that set the range, and to those that suffer it."""
        scales = factors[self.numbers] ** self.power
        peaks, effects = self.peaks * scales, self.effects / scales**2
        largest = peaks.max(axis=1, keepdims=True)
        powers = np.divide(peaks, largest, out=np.ones_like(peaks), where=largest > 0) ** _NORM
        total = powers.sum(axis=1, keepdims=True)
        suffered = effects * largest**2 * total ** (2 / _NORM)
        return powers / total * suffered.sum(axis=1, keepdims=True), suffered


def activation_noise(quantizer: Node, numbers: np.ndarray, peaks: np.ndarray, energies: np.ndarray) -> Noise:
    """`energies` are each channel's squared gradients, summed over its positions."""
    steps = 2 ** (quantizer.attrs["bits"] - quantizer.attrs["signed"])
    return Noise(numbers[None], peaks[None].astype(float), energies[None] / 12 / steps**2, -1)


def weight_noise(
    graph: Graph, layer: Node, numbers: np.ndarray, variances: np.ndarray, energies: np.ndarray
) -> Noise:
    """It errs high. `numbers` and `variances` are of the input's channels, `energies` of the result's."""
    matrices, steps = as_matrices(layer, graph.param(layer, "weight")), float(weight_limit(layer))
    if layer.attrs["weight_bits"] == UNFITTED_BITS:  # it gets its bits later, and most likely its input's
        steps = 2 ** (graph.by_name()[layer.inputs[0]].attrs["bits"] - 1)
    groups, outputs, _ = matrices.shape
    kernels = np.abs(matrices).reshape(groups, outputs, len(numbers) // groups, -1)
    squares = energies.reshape(groups, 1, -1) @ np.square(kernels.max(axis=3), dtype=float)
    effects = variances.reshape(groups, -1) * kernels.shape[3] / 12 / steps**2
    return Noise(numbers.reshape(groups, -1), _CREST * np.sqrt(squares[:, 0]), effects, 1)


def total_noise(noises: Sequence[Noise], factors: np.ndarray) -> float:
    return sum(float(noise.by_channel(factors)[1].sum()) for noise in noises)


def least_noise_factors(noises: Sequence[Noise], lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """By the number of each channel, within these bounds.

    Each step moves a factor towards where the errors that grow with it equal those that shrink.
    """
    factors, count = np.ones(len(lowest)), len({n for noise in noises for n in noise.numbers.flat})
    for _ in range(_ITERATIONS if noises else 0):
        growing, shrinking = np.zeros_like(factors), np.zeros_like(factors)
        for noise in noises:
            setting, suffering = noise.by_channel(factors)
            up, down = (setting, suffering) if noise.power > 0 else (suffering, setting)
            np.add.at(growing, noise.numbers, up)
            np.add.at(shrinking, noise.numbers, down)
        pull = _INERTIA * (growing.sum() + _NEGLIGIBLE) / count / (1 + factors**2)
        steps = ((shrinking + pull) / (growing + pull * factors**2)) ** (1 / (_NORM + 2))
        factors = (factors * steps.clip(1 / 2, 2)).clip(lowest, highest)
    return factors
