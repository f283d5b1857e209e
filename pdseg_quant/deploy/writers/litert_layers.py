"""Convolutions and fully connected layers in LiteRT, and the other steps that are written as such layers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from pdseg_quant.deploy.writers.litert_builder import NHWC, LiteRtBuilder, Quantization, Tensor
from pdseg_quant.graph.grids import FLOAT_MAX

_LARGEST_BIAS = 2**30
_MOST_JOINED = 4  # inputs of a concatenation that every version of XNNPACK takes


class Filters(NamedTuple):
    """A layer's parameters, with the output channels on axis 0. Without a scale the weights are float."""

    weight: np.ndarray
    scale: np.ndarray | None
    bias: np.ndarray

    def in_float(self) -> Filters:
        if self.scale is None:
            return self
        return Filters(self.weight * self.scale.reshape(-1, *[1] * (self.weight.ndim - 1)), None, self.bias)

    def constants(self, builder: LiteRtBuilder, x: Tensor, perm: Sequence[int]) -> tuple[int, int]:
        """The weight, with its axes in the order `perm`, and the bias."""
        weight = self.weight.transpose(perm)
        if self.scale is None or x.quantization is None:
            return builder.floats(weight).index, builder.floats(self.bias).index
        step = x.quantization.scale * self.scale.astype(np.float64)
        return (
            builder.constant(weight.astype(np.int8), self.scale, axis=perm.index(0)),
            builder.constant(np.rint(self.bias / step).astype(np.int32), step),
        )


def convolve(
    builder: LiteRtBuilder,
    x: Tensor,
    like: Tensor,
    filters: Filters,
    attrs: Mapping[str, Any],
    **options: Any,
) -> Tensor:
    """`filters` are [O, I/groups, h, w]."""
    (down, across), (tall, wide), groups = attrs["strides"], attrs["dilations"], attrs["groups"]
    count, channels, *kernel = filters.weight.shape
    reach = [gap * (side - 1) + 1 for gap, side in zip((tall, wide), kernel, strict=True)]
    x, options["padding"] = padded(builder, builder.laid(x, NHWC), like, reach, attrs)
    options |= {"strideH": down, "strideW": across, "dilationHFactor": tall, "dilationWFactor": wide}
    if channels == 1 and (groups > 1 or count == 1):
        constants = filters.constants(builder, x, (1, 2, 3, 0))
        return builder.op(
            "DEPTHWISE_CONV_2D", like, x, *constants, depthMultiplier=count // groups, **options
        )
    constants = filters.constants(builder, x, NHWC)
    return builder.op("CONV_2D", like, x, *constants, version=6 if groups > 1 else 0, **options)


def padded(
    builder: LiteRtBuilder,
    x: Tensor,
    like: Tensor,
    reach: Sequence[int],
    attrs: Mapping[str, Any],
    lowest: bool = False,
) -> tuple[Tensor, int]:
    """An NHWC tensor and a padding mode that give the windows of `attrs`. It pads with 0, or the `lowest`."""
    pads, same = [], True
    for axis in (0, 1):
        side, windows, stride = x.shape[2 + axis], like.shape[2 + axis], attrs["strides"][axis]
        before, total = attrs["pads"][axis], max((windows - 1) * stride + reach[axis] - side, 0)
        pads.append((before, max(total - before, 0)))
        same &= windows == math.ceil(side / stride) and before == total // 2
    if same or not np.any(pads):
        return x, Padding.SAME if np.any(pads) else Padding.VALID
    larger = x.resized({2 + axis: x.shape[2 + axis] + sum(pads[axis]) for axis in (0, 1)})
    margins = builder.ints((0, 0), *pads, (0, 0))
    if not lowest:
        return builder.op("PAD", larger, x, margins), Padding.VALID
    fill = np.array([-128], np.int8) if x.quantization else np.array([-FLOAT_MAX], np.float32)
    return builder.op(
        "PADV2", larger, x, margins, builder.constant(fill, *x.quantization or ())
    ), Padding.VALID


def convolve_transposed(
    builder: LiteRtBuilder, x: Tensor, like: Tensor, filters: Filters, attrs: Mapping[str, Any]
) -> Tensor:
    """`filters` are [O, I, h, w]. For dilation the kernel is spread, and for pads the result is cut."""
    x, weight, strides = builder.laid(x, NHWC), filters.weight, attrs["strides"]
    reach = [attrs["dilations"][axis] * (weight.shape[2 + axis] - 1) + 1 for axis in (0, 1)]
    starts = [(x.shape[2 + axis] - 1) * strides[axis] for axis in (0, 1)]  # of the last window
    ends = [attrs["pads"][axis] + like.shape[2 + axis] for axis in (0, 1)]
    kernel = [max(reach[axis], strides[axis], ends[axis] - starts[axis]) for axis in (0, 1)]
    spread = np.zeros((*weight.shape[:2], *kernel), weight.dtype)
    spread[..., : reach[0] : attrs["dilations"][0], : reach[1] : attrs["dilations"][1]] = weight
    whole = like.resized({2 + axis: starts[axis] + kernel[axis] for axis in (0, 1)})
    weights, bias = filters._replace(weight=spread).constants(builder, x, NHWC)
    inputs = builder.ints(*whole.stored_shape), weights, x, bias
    options: dict[str, Any] = {"padding": Padding.VALID, "strideH": strides[0], "strideW": strides[1]}
    result = builder.op("TRANSPOSE_CONV", whole, *inputs, **options)
    return cropped(builder, result, {2 + axis: (attrs["pads"][axis], ends[axis]) for axis in (0, 1)})


def fully_connected(
    builder: LiteRtBuilder, x: Tensor, filters: Filters, result: Quantization | None, axis: int = -1
) -> Tensor:
    """`filters` are [O, I], and act along `axis`."""
    x = builder.ending_in(x, axis)
    like = x.resized({x.order[-1]: len(filters.weight)}).on(result)
    constants = filters.constants(builder, x, (0, 1))
    version = 12 if result else 0  # the first with a scale for each channel
    return builder.op("FULLY_CONNECTED", like, x, *constants, version=version, keepNumDims=True)


def affine(
    builder: LiteRtBuilder, x: Tensor, gain: Any, bias: Any, result: Quantization, **options: Any
) -> Tensor:
    """gain * x + bias on integers, rounded once: a 1x1 depthwise convolution. Vectors are along axis 1."""
    x = builder.ending_in(x, 1) if np.ndim(gain) else x
    assert x.quantization
    *others, channels = x.stored_shape
    gain, bias = np.broadcast_to(gain, channels), np.broadcast_to(bias, channels)
    least = np.maximum(np.abs(bias), result.scale) / x.quantization.scale / _LARGEST_BIAS
    scale = np.maximum(np.abs(gain) / 127, least)
    filters = Filters(np.rint(gain / scale).reshape(-1, 1, 1, 1), scale, bias)
    width = others[-1] if others else 1
    image = builder.viewed(x, replace(x, shape=(1, channels, math.prod(others) // width, width), order=NHWC))
    image = convolve(builder, image, image.on(result), filters, per_channel(channels, (1, 1)), **options)
    return builder.viewed(image, x.on(result))


def per_channel(channels: int, strides: Sequence[int]) -> dict[str, Any]:
    """The attrs of a depthwise convolution without padding."""
    return {"strides": strides, "dilations": (1, 1), "pads": (0, 0, 0, 0), "groups": channels}


def cropped(builder: LiteRtBuilder, x: Tensor, spans: Mapping[int, tuple[int, int]]) -> Tensor:
    """`spans` are a start and a stop, by axis."""
    like = x.resized({axis: stop - start for axis, (start, stop) in spans.items()})
    if like.shape == x.shape:
        return x
    starts = builder.ints(*(spans.get(axis, (0,))[0] for axis in x.order))
    return builder.op("SLICE", like, x, starts, builder.ints(*like.stored_shape))


def joined(builder: LiteRtBuilder, parts: Sequence[Tensor], axis: int) -> Tensor:
    """The parts have one order and one quantization."""
    if len(parts) > _MOST_JOINED:
        starts = range(0, len(parts), _MOST_JOINED)
        return joined(builder, [joined(builder, parts[at : at + _MOST_JOINED], axis) for at in starts], axis)
    if len(parts) == 1:
        return parts[0]
    like = parts[0].resized({axis: sum(part.shape[axis] for part in parts)})
    return builder.op("CONCATENATION", like, *parts, axis=like.order.index(axis))
