"""Every weighted layer as one matrix product for each group: its weights times patches of its input."""

from __future__ import annotations

import math

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Node
from pdseg_quant.graph.shapes import Shape


def as_matrices(layer: Node, weight: np.ndarray) -> np.ndarray:
    """[groups, outputs of a group, inputs of a group]. A channel's kernel positions are neighbours."""
    weight, groups = np.moveaxis(weight, OUTPUT_CHANNEL_AXIS[layer.op], 0), layer.attrs.get("groups", 1)
    return weight.reshape(groups, len(weight) // groups, -1)


def from_matrices(layer: Node, matrices: np.ndarray, like: np.ndarray) -> np.ndarray:
    axis = OUTPUT_CHANNEL_AXIS[layer.op]
    weight = np.moveaxis(matrices.reshape(np.moveaxis(like, axis, 0).shape), 0, axis)
    return np.ascontiguousarray(weight, like.dtype)


class Patches:
    """Picks positions of a layer's result at random, and gathers what the layer reads to compute them."""

    def __init__(
        self, layer: Node, kernel: Shape, source: Shape, result: Shape, most: int, rng: np.random.Generator
    ) -> None:
        """`source` is the shape of a batch that the layer reads. Of `result`, only height and width count."""
        self._layer = layer
        total = math.prod(source[:-1]) if layer.op == "linear" else source[0] * math.prod(result[2:])
        self._picked = np.sort(rng.choice(total, min(most, total), replace=False))
        if layer.op == "linear":
            return
        image, *place = np.unravel_index(self._picked, (source[0], *result[2:]))
        (rows, in_rows), (columns, in_columns) = (
            self._taps(place[axis], axis, kernel[axis], source[2 + axis]) for axis in (0, 1)
        )
        self._inside = (in_rows[:, None] & in_columns).reshape(-1, len(image))
        offsets = ((image * source[2] + rows[:, None]) * source[3] + columns).reshape(self._inside.shape)
        self._offsets = offsets * self._inside

    def of(self, tensor: np.ndarray) -> np.ndarray:
        """[groups, inputs of a group, positions]."""
        if self._layer.op == "linear":
            return tensor.reshape(-1, tensor.shape[-1])[self._picked].T[None]
        patches = tensor.swapaxes(0, 1).reshape(tensor.shape[1], -1).take(self._offsets, axis=1)
        if not self._inside.all():
            patches *= self._inside
        return patches.reshape(self._layer.attrs.get("groups", 1), -1, len(self._picked))

    def _taps(self, places: np.ndarray, axis: int, kernel: int, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Along one axis, as [kernel, positions]: where each tap reads, and whether a pixel is there."""
        stride, padding, dilation = (
            self._layer.attrs[name][axis] for name in ("strides", "pads", "dilations")
        )
        reach = np.arange(kernel)[:, None] * dilation - padding
        if self._layer.op == "conv":
            taps, between = places * stride + reach, 0
        else:
            taps, between = np.divmod(places - reach, stride)
        return taps, (taps >= 0) & (taps < side) & (between == 0)
