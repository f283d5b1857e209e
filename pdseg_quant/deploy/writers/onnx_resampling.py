"""Resizing and adaptive pooling in ONNX, for tensors whose size is known only when the file runs."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from pdseg_quant.deploy.writers.onnx_builder import OnnxBuilder, ints
from pdseg_quant.deploy.writers.onnx_sizes import Sizes
from pdseg_quant.graph.core import Node

_RESIZE_ATTRS = {  # by mode and align_corners
    ("bilinear", True): {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
    ("bilinear", False): {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
    ("nearest", True): {
        "mode": "nearest",
        "coordinate_transformation_mode": "align_corners",
        "nearest_mode": "round_prefer_ceil",
    },
    ("nearest", False): {
        "mode": "nearest",
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "floor",
    },
}


def resize(builder: OnnxBuilder, sizes: Sizes, node: Node, x: str) -> str:
    return _resize(builder, node, x, builder.join(sizes.planes(node.name), sizes[node.name]), out=node.name)


def _resize(builder: OnnxBuilder, node: Node, x: str, shape: str, out: str = "") -> str:
    attrs = _RESIZE_ATTRS[node.attrs["mode"], node.attrs["align_corners"]]
    return builder.op("Resize", x, "", "", shape, out=out, **attrs)


def resize_by_axis(builder: OnnxBuilder, sizes: Sizes, node: Node, x: str) -> str:
    """The same result, faster for a few large planes such as the class scores.

    Runtimes vectorize a resize over channels. So each of two passes poses as one on a single line with many
    channels: first all the rows, then a row's pixels. The transposes only name that layout and move nothing.
    """
    op, join = builder.op, builder.join
    (height, width), (new_height, new_width) = sizes.apart(node.inputs[0]), sizes.apart(node.name)
    planes = sizes.planes(node.name)
    count = op("ReduceProd", planes)
    rows = op("Reshape", x, join([1, -1, 1], width))
    rows = _resize(builder, node, rows, join([1], op("Mul", count, height), [1], new_width))
    columns = op("Transpose", op("Reshape", rows, join([-1], height, [1], new_width)), perm=(0, 3, 1, 2))
    columns = _resize(builder, node, columns, join(count, new_width, new_height, [1]))
    result = op("Transpose", columns, perm=(0, 2, 3, 1))
    return op("Reshape", result, join(planes, new_height, new_width), out=node.name)


def adaptive_average(builder: OnnxBuilder, node: Node, x: str, height: str, width: str) -> str:
    """Two matrix products, since uneven bins (16 to 6) overlap and are no AveragePool's windows."""
    rows, columns = node.attrs["bins"]
    across = builder.op("Transpose", _bin_weights(builder, columns, width), perm=(1, 0))
    return builder.op(
        "MatMul", _bin_weights(builder, rows, height), builder.op("MatMul", x, across), out=node.name
    )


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
