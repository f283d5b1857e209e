"""Choosing a range from the values that it has to hold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Grid, Node, channel_peaks, weight_limit

# A value's bin is the top bits of its float32: sign, exponent and 6 more. Such bins are within 1.6% of
# their values at any magnitude, so one pass is enough and their number is fixed.
_DROPPED_BITS = 17
_BINS = 2 ** (32 - _DROPPED_BITS)
_CHUNK = 2**20
_ACTIVATION_SHARES = np.geomspace(1, 1 / 200, 256)  # the ranges to try, as shares of the peak
_WEIGHT_SHARES = np.geomspace(1, 1 / 6, 25, dtype=np.float32)


class Observed:
    """What the tensors that share one range held, batch by batch."""

    def __init__(self, quantizer: Node, method: str) -> None:
        self._attrs, self._method = quantizer.attrs, method
        self._counts = np.zeros(_BINS if method in ("percentile", "mse") else 0, np.int64)
        self._largest = self._weighted_peaks = 0.0
        self.seen = 0.0  # the batches' total weight in a moving average

    def add(self, tensors: Sequence[np.ndarray]) -> None:
        peak = float(np.max([[tensor.max(), -tensor.min()] for tensor in tensors]))
        rate = self._attrs["moving_rate"]
        self._largest = max(self._largest, peak)
        self._weighted_peaks, self.seen = self._weighted_peaks * rate + peak, self.seen * rate + 1
        for tensor in tensors if self._counts.size else ():
            bits = np.asarray(tensor, np.float32).ravel().view(np.uint32)
            for start in range(0, len(bits), _CHUNK):
                self._counts += np.bincount(bits[start : start + _CHUNK] >> _DROPPED_BITS, minlength=_BINS)

    def range(self, percentile: float) -> float:
        if self._method == "average" or not np.isfinite(self._weighted_peaks):
            return self._weighted_peaks / self.seen
        if self._method == "minmax" or not self._largest:
            return self._largest
        bins = np.flatnonzero(self._counts)
        middles = ((2 * bins + 1) << _DROPPED_BITS - 1).astype(np.uint32).view(np.float32)
        values, counts = middles.astype(float).clip(-self._largest, self._largest), self._counts[bins]
        if self._method == "percentile":
            counts = counts * (bins % (_BINS // 2) > 0)  # zeros fit any range, and may be nearly all there is
            return float(np.percentile(abs(values), percentile, weights=counts, method="inverted_cdf"))
        grid = Grid.covering(1.0, self._attrs["bits"], self._attrs["signed"])
        peaks = self._largest * _ACTIVATION_SHARES
        scales = peaks[:, None] / grid.high
        errors = (np.rint(values / scales).clip(grid.low, grid.high) * scales - values) ** 2 @ counts
        return float(peaks[errors.argmin()])


def least_error_peaks(layer: Node, weight: np.ndarray) -> np.ndarray:
    """For each output channel, the range in which rounding changes its weights least."""
    limit, peaks = weight_limit(layer), channel_peaks(layer, weight)
    channels = np.moveaxis(weight, OUTPUT_CHANNEL_AXIS[layer.op], 0).reshape(len(peaks), -1)
    steps = channels / np.where(peaks > 0, peaks, 1)[:, None] * limit
    errors = []
    for share in _WEIGHT_SHARES:
        error = np.rint(steps / share).clip(-limit, limit) * share - steps
        errors.append(np.einsum("ij,ij->i", error, error))
    best: np.ndarray = peaks * _WEIGHT_SHARES[np.argmin(errors, axis=0)]
    return best
