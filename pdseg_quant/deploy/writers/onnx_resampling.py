"""Resizing and adaptive pooling in ONNX, for tensors whose size is known only when the file runs."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from pdseg_quant.deploy.writers.onnx_builder import OnnxBuilder, ints
from pdseg_quant.deploy.writers.sizes import SizeWriter
from pdseg_quant.graph.core import Node
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.graph.resampling import sampling
from pdseg_quant.graph.sizes import Dim, Shape

_JUST_OVER_1 = 1 + 2 * np.finfo(np.float32).eps
_SWAPPED = (0, 1, 3, 2)
_TALLEST_BAND = 24  # rows; a taller one multiplies more zeros


def resize(builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, shape: Shape) -> str:
    if node.attrs.get("by_factor"):
        return _resize(builder, node, x, np.array([1, 1, *node.attrs["factor"]], np.float32), out=node.name)
    return _resize(builder, node, x, "", sizes.vector(*shape), out=node.name)


def _resize(builder: OnnxBuilder, node: Node, x: str, *target: str | np.ndarray, out: str = "") -> str:
    mode, (coordinates, rounding) = node.attrs["mode"].removeprefix("bi"), sampling(node.attrs)
    attrs = {"nearest_mode": rounding} if mode == "nearest" else {}
    if mode == "cubic":
        attrs["cubic_coeff_a"] = node.attrs["cubic_coefficient"]
    return builder.op(
        "Resize", x, "", *target, out=out, mode=mode, coordinate_transformation_mode=coordinates, **attrs
    )


def positions(builder: OnnxBuilder, sizes: SizeWriter, node: Node, axis: int, before: Dim, after: Dim) -> str:
    """Where along `axis` each position of a resize's result samples its input: the resize of 0, 1, 2, ..."""
    row = builder.op("Reshape", _numbers(builder, sizes, before), ints(1, 1, 1, -1))
    if node.attrs.get("by_factor"):
        row = _resize(builder, node, row, np.array([1, 1, 1, node.attrs["factor"][axis - 2]], np.float32))
    else:
        row = _resize(builder, node, row, "", sizes.vector(1, 1, 1, after))
    return builder.op("Reshape", row, ints(-1))


def _numbers(builder: OnnxBuilder, sizes: SizeWriter, count: Dim) -> str:
    end = builder.op("Cast", builder.op("Squeeze", sizes.vector(count), ints(0)), to=TensorProto.FLOAT)
    return builder.op("Range", np.float32(0), end, np.float32(1))


def resize_by_axis(
    builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, before: Shape, after: Shape
) -> str:
    """The same result, faster for a few large planes such as the class scores.

    Runtimes vectorize a resize over channels. So each of two passes poses as one on a single line with many
    channels: first all the rows, then a row's pixels. The transposes only name that layout and move nothing.
    """
    op, vector = builder.op, sizes.vector
    (batch, channels, height, _), (*_, new_height, new_width) = before, after
    rows = _widened(builder, sizes, node, x, before, new_width)
    columns = op("Transpose", op("Reshape", rows, vector(-1, height, 1, new_width)), perm=CHANNELS_FIRST)
    columns = _resize(builder, node, columns, "", vector(batch * channels, new_width, new_height, 1))
    result = op("Transpose", columns, perm=CHANNELS_LAST)
    return op("Reshape", result, vector(*after), out=node.name)


def resize_by_rows(
    builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, before: Shape, after: Shape
) -> str:
    """The same result, faster for few channels that lie last, where OpenVINO pays for each new pixel.

    It widens the old rows, and then takes each row as one pixel.
    """
    op, vector = builder.op, sizes.vector
    (batch, channels, height, _), (*_, new_height, new_width) = before, after

    def regrouped(x: str, *shape: Dim, out: str = "") -> str:
        pixels = op("Reshape", op("Transpose", x, perm=CHANNELS_LAST), vector(batch, *shape))
        return op("Transpose", pixels, perm=CHANNELS_FIRST, out=out)

    rows = regrouped(_resize(builder, node, x, "", vector(*before[:3], new_width)), height, 1, -1)
    rows = _resize(builder, node, rows, "", vector(batch, new_width * channels, new_height, 1))
    return regrouped(rows, new_height, new_width, channels, out=node.name)


def resize_into_output(
    builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, before: Shape, after: Shape
) -> str:
    """A bilinear resize of a few large planes, for ONNX Runtime. It stretches the columns, then the rows.

    It ends with no Reshape, which that runtime would copy into the output.
    """
    op, vector = builder.op, sizes.vector
    (batch, channels, height, width), (*_, new_height, new_width) = before, after
    columns = op("Transpose", op("Reshape", x, vector(1, 1, -1, width)), perm=_SWAPPED)
    rows = op("Transpose", _stretched(builder, sizes, node, columns, width, new_width), perm=_SWAPPED)
    rows = op("Reshape", rows, vector(batch, channels, height, new_width))
    return _stretched(builder, sizes, node, rows, height, new_height, node.name)


def _stretched(
    builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, before: Dim, after: Dim, out: str = ""
) -> str:
    """Along axis 2. ONNX Runtime takes its vectorized kernel if the factor of axis 1 is not exactly 1.

    So the factors are two float32 steps too large, which also keeps their products with the sides from being
    rounded down. Class c thus takes 2.4e-7 * c of its neighbour's score: far less than one step of the grid.
    """
    op = builder.op
    old, new = (op("Cast", sizes.vector(1, 1, side, 1), to=TensorProto.FLOAT) for side in (before, after))
    factors = op("Mul", op("Div", new, old), np.array([1, _JUST_OVER_1, _JUST_OVER_1, 1], np.float32))
    return _resize(builder, node, x, factors, out=out)


def resize_by_bands(
    builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, before: Shape, after: Shape
) -> str:
    """A bilinear resize of a few large planes, for OpenVINO, whose own kernel is slow on them with AVX2.

    A band of new rows reads only a few old ones, so it is one small matrix product.
    """
    op, vector = builder.op, sizes.vector
    read, shares = _bands(builder, sizes, node, before[2], after[2])
    rows = op("Reshape", _widened(builder, sizes, node, x, before, after[3]), vector(-1, before[2], after[3]))
    return op(
        "Reshape", op("MatMul", shares, op("Gather", rows, read, axis=1)), vector(*after), out=node.name
    )


def _bands(builder: OnnxBuilder, sizes: SizeWriter, node: Node, before: Dim, after: Dim) -> tuple[str, str]:
    """The old rows that each band reads, and their shares in its new rows as [1, bands, new, old].

    The bands divide the height evenly. OpenVINO computes all this once, on loading.
    """
    op, f32 = builder.op, np.float32
    heights = np.arange(1, _TALLEST_BAND + 1)
    divides = op("Equal", op("Mod", sizes.vector(after), heights), ints(0))
    height = op("ReduceMax", op("Where", divides, heights, ints(1)))
    shape = op("Concat", ints(1, -1), height, ints(1), axis=0)
    places = op("Reshape", positions(builder, sizes, node, 2, before, after), shape)
    first = op("Floor", op("ReduceMin", places, axes=[2]))
    reach = op("ReduceMax", op("Sub", op("Ceil", places), first), keepdims=0)
    read = op("Add", first, op("Range", f32(0), op("Add", reach, f32(1)), f32(1)))
    shares = op("Relu", op("Sub", f32(1), op("Abs", op("Sub", places, read))))
    indices = op("Cast", op("Squeeze", read, ints(0, 2)), to=TensorProto.INT64)
    return op("Min", indices, sizes.vector(before - 1)), shares


def _widened(builder: OnnxBuilder, sizes: SizeWriter, node: Node, x: str, shape: Shape, width: Dim) -> str:
    """All of a tensor's rows at this width, as [1, rows, 1, width]."""
    rows = builder.op("Reshape", x, sizes.vector(1, -1, 1, shape[3]))
    return _resize(builder, node, rows, "", sizes.vector(1, shape[0] * shape[1] * shape[2], 1, width))


def adaptive_average(builder: OnnxBuilder, node: Node, x: str, height: str, width: str) -> str:
    """Two matrix products, since uneven bins (16 to 6) overlap and are no AveragePool's windows."""
    rows, columns = node.attrs["bins"]
    across = builder.op("Transpose", _bin_weights(builder, columns, width), perm=(1, 0))
    # OpenVINO would rebuild a product of unequal ranks, and lose its mark against half floats.
    down = builder.op("Unsqueeze", _bin_weights(builder, rows, height), ints(0, 1))
    return builder.op("MatMul", down, builder.op("MatMul", x, across), out=node.name)


def _bin_weights(builder: OnnxBuilder, bins: int, side: str) -> str:
    """[bins, side]. Bin i averages each pixel j for which [j, j + 1) / side meets [i, i + 1) / bins."""
    op, f32 = builder.op, np.float32
    length = op("Cast", op("Squeeze", side, ints(0)), to=TensorProto.FLOAT)
    # In units of 1 / (bins * side) every edge is a whole number, so the comparison is exact.
    pixel_starts = op("Mul", op("Range", f32(0), length, f32(1)), f32(bins))
    offsets = op("Sub", pixel_starts, op("Mul", np.arange(bins, dtype=f32)[:, None], length))
    overlaps = op("Min", op("Add", offsets, f32(bins)), op("Sub", length, offsets))
    inside = op("Clip", overlaps, f32(0), f32(1))
    return op("Div", inside, op("ReduceSum", inside, ints(1)))
