"""Paddle's ops on windows of an image that runtimes lack, spelt out with slices."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from pdseg_quant.graph.sizes import Dim, Shape
from pdseg_quant.importing.paddle.step import Operand, PaddleStep
from pdseg_quant.importing.refusals import Unsupported


def _patches(
    step: PaddleStep,
    x: Operand,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
) -> tuple[Operand, Shape]:
    """im2col: [N, C, positions in a window, windows], and the windows down and across."""
    if any(pads):
        x = step.onnx("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]])
    batch, channels, *sides = step.shape_of(x)
    rows, columns = ((sides[i] - dilations[i] * (kernel[i] - 1) - 1) // strides[i] + 1 for i in (0, 1))
    parts = []
    for row, column in product(*map(range, kernel)):
        top, left = row * dilations[0], column * dilations[1]
        ends = [top + (rows - 1) * strides[0] + 1, left + (columns - 1) * strides[1] + 1]
        part = step.onnx("Slice", x, [top, left], ends, [2, 3], [*strides])
        parts.append(step.reshape(part, (batch, channels, 1, rows * columns)))
    return _joined(step, parts, 2), (rows, columns)


def _joined(step: PaddleStep, parts: Sequence[Operand], axis: int) -> Operand:
    return step.onnx("Concat", *parts, axis=axis) if parts[1:] else parts[0]


def unfold(step: PaddleStep) -> Operand:
    window = map(step.attr, ("kernel_sizes", "strides", "paddings", "dilations"))
    patches, _ = _patches(step, step.x, *window)
    batch, channels, positions, count = step.shape_of(patches)
    return step.reshape(patches, (batch, channels * positions, count))


def dynamic_conv(step: PaddleStep, groups: Dim, **window: Any) -> Operand:
    """A convolution whose filters the network computes, as a matrix product.

    For filters of its own, each image is a group, so the number of groups may follow the batch.
    """
    if "auto_pad" in window:
        raise Unsupported("its filters are computed, and its padding is SAME")
    weight = step.operand("filter")
    filters, depth, *kernel = step.shape_of(weight)
    patches, sides = _patches(step, step.x, kernel, **window)
    batch, _, positions, count = step.shape_of(patches)
    result = step.onnx(
        "MatMul",
        step.reshape(weight, (1, groups, filters // groups, depth * positions)),
        step.reshape(patches, (batch, groups, depth * positions, count)),
    )
    return step.reshape(result, (batch, filters, *sides))


def unpool(step: PaddleStep) -> Operand:
    """Puts each value where its window's maximum was in `pooled`, which the listing gives for the indices."""
    pooled, (side, across) = step.operand("pooled"), step.attr("ksize")
    if pooled is None:
        raise Unsupported("its indices do not come straight from a max-pool")
    windows = [step.attr(name) for name in ("strides", "pool_kernel_size", "pool_strides")]
    padded = any(step.attr("padding", "paddings") + step.attr("pool_paddings"))
    if padded or step.attr("pool_adaptive") or {across, *(n for each in windows for n in each)} != {side}:
        raise Unsupported("its windows are not squares that lie side by side")
    patches, (rows, columns) = _patches(step, pooled, (side, side), (side, side))
    positions = np.arange(side**2, dtype=np.float32).reshape(1, 1, -1, 1)
    distance = step.onnx("Abs", step.onnx("Sub", step.add("argmax", patches, axis=2), positions))
    # 1 at a distance of 0, and 0 from 1 on, with room for a quantizer to round the distance.
    chosen = step.add("clip", step.scaled(distance, -2, 1.5), low=0.0, high=1.0)
    batch, channels = step.shape[:2]
    spread = step.onnx("Mul", chosen, step.reshape(step.x, (batch, channels, 1, rows * columns)))
    spread = step.reshape(spread, (batch, channels * side**2, rows, columns))
    result = step.onnx("DepthToSpace", spread, blocksize=side, mode="CRD")
    wanted, made = step.sizes("output_size")[-2:], step.shape_of(result)[2:]
    rest = [a - b for a, b in zip(wanted or made, made, strict=True)]
    return result if rest == [0, 0] else step.onnx("Pad", result, [0] * 6 + rest)


def adaptive_max_pool(step: PaddleStep, bins: Sequence[int]) -> Operand:
    x = step.x
    for axis, count in enumerate(bins, 2):
        side = step.shape[axis]
        bounds = (([i * side // count], [((i + 1) * side + count - 1) // count]) for i in range(count))
        maxima = [step.onnx("ReduceMax", step.onnx("Slice", x, *each, [axis]), [axis]) for each in bounds]
        x = _joined(step, maxima, axis)
    return x
