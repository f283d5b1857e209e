"""Averaging and resizing in LiteRT.

Its own average pool and nearest resize are not XNNPACK's (LiteRT 2.4), and the pool keeps its input's grid.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pdseg_quant.deploy.writers import litert_layers as layers
from pdseg_quant.deploy.writers.litert_builder import NHWC, LiteRtBuilder, Quantization, Tensor
from pdseg_quant.graph.resampling import resize_matrix

_MOST_REPEATS = 16
# The options of RESIZE_BILINEAR for each way of sampling that it has.
_BILINEAR: dict[str, dict[str, Any]] = {
    "half_pixel": {"halfPixelCenters": True},
    "align_corners": {"alignCorners": True},
    "asymmetric": {},
}


class Windows(NamedTuple):
    """Along one axis, `number` windows of one length, evenly spaced. Each sum is divided by `divisor`."""

    start: int
    length: int
    divisor: int
    number: int = 1
    stride: int = 1

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.start + (self.number - 1) * self.stride + self.length


def pool_windows(side: int, count: int, attrs: Mapping[str, Any], axis: int) -> list[Windows]:
    windows = []
    for index in range(count):
        start = index * attrs["strides"][axis] - attrs["pads"][axis]
        stop = min(start + attrs["kernel"][axis], side + attrs["pads"][axis + 2])
        length = min(stop, side) - max(start, 0)
        windows.append(Windows(max(start, 0), length, length if attrs["exclusive"] else stop - start))
    return windows


def bin_windows(side: int, bins: int) -> list[Windows]:
    spans = ((index * side // bins, math.ceil((index + 1) * side / bins)) for index in range(bins))
    return [Windows(start, stop - start, stop - start) for start, stop in spans]


def averaged(
    builder: LiteRtBuilder,
    x: Tensor,
    rows: list[Windows],
    columns: list[Windows],
    result: Quantization | None,
) -> Tensor:
    """Each block of like windows is one kernel, which rounds once."""
    x, bands = builder.laid(x, NHWC), []
    for down in _runs(rows):
        blocks = [_block_average(builder, x, down, across, result) for across in _runs(columns)]
        bands.append(layers.joined(builder, blocks, 3))
    return layers.joined(builder, bands, 2)


def _runs(windows: Sequence[Windows]) -> list[Windows]:
    runs = [windows[0]]
    for window in windows[1:]:
        last = runs[-1]
        stride = window.start - last.start if last.number == 1 else last.stride
        if stride and window == Windows(last.start + last.number * stride, last.length, last.divisor):
            runs[-1] = last._replace(number=last.number + 1, stride=stride)
        else:
            runs.append(window)
    return runs


def _block_average(
    builder: LiteRtBuilder, x: Tensor, down: Windows, across: Windows, result: Quantization | None
) -> Tensor:
    x = layers.cropped(builder, x, {2: down.span, 3: across.span})
    like, divisor = x.resized({2: down.number, 3: across.number}).on(result), down.divisor * across.divisor
    if like.shape[2:] == (1, 1) and divisor == down.length * across.length:
        return builder.op("MEAN", like, x, builder.ints(1, 2), keepDims=True)
    channels = x.shape[1]
    ones = np.ones((channels, 1, down.length, across.length), np.int8)
    filters = layers.Filters(ones, np.full(channels, 1 / divisor), np.zeros(channels))
    attrs = layers.per_channel(channels, (down.stride, across.stride))
    return layers.convolve(builder, x, like, filters if result else filters.in_float(), attrs)


def resized(
    builder: LiteRtBuilder, x: Tensor, size: Sequence[int], attrs: Mapping[str, Any], may_round: bool
) -> Tensor:
    """`may_round` says that blended values are wanted on the input's grid."""
    x = builder.laid(x, NHWC)

    def matrices(attrs: Mapping[str, Any]) -> list[np.ndarray]:
        return [resize_matrix(x.shape[2 + axis], size[axis], attrs, axis) for axis in (0, 1)]

    wanted = matrices(attrs)
    if attrs["mode"] == "nearest":
        return taken(builder, taken(builder, x, wanted[1].argmax(1), 3), wanted[0].argmax(1), 2)
    for coordinates, options in _BILINEAR.items():
        builtin = matrices({"mode": "bilinear", "align_corners": False, "coordinates": coordinates})
        if all(map(np.allclose, builtin, wanted)):
            x = x if may_round else builder.real(x)
            like = x.resized({2: size[0], 3: size[1]})
            return builder.op("RESIZE_BILINEAR", like, x, builder.ints(*size), **options)
    for axis, matrix in enumerate(wanted, 2):
        filters = layers.Filters(matrix, None, np.zeros(len(matrix)))
        x = layers.fully_connected(builder, builder.real(x), filters, None, axis)
    return x


def taken(builder: LiteRtBuilder, x: Tensor, indices: np.ndarray, axis: int) -> Tensor:
    """A gather. One that repeats each place a few times is a concatenation, which XNNPACK takes."""
    like, place, side = x.resized({axis: len(indices)}), x.order.index(axis), x.shape[axis]
    repeats = len(indices) // side
    if repeats <= _MOST_REPEATS and np.array_equal(indices, np.arange(side).repeat(repeats)):
        shape = math.prod(x.stored_shape[: place + 1]), math.prod(x.stored_shape[place + 1 :])
        rows = builder.viewed(x, replace(x, shape=shape, order=(0, 1))) if repeats > 1 else x
        return builder.viewed(layers.joined(builder, [rows] * repeats, 1), like)
    return builder.op("GATHER", like, x, builder.ints(*(indices % side)), axis=place)
