"""Paddle's convolutions, matrix products, norms, pools and resizes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pdseg_quant.graph.sizes import UnknownSize, exactly, largest, sides_in
from pdseg_quant.importing.onnx.constants import as_sizes
from pdseg_quant.importing.onnx.step import Tensor
from pdseg_quant.importing.paddle.step import Operand, PaddleStep, Read, channels_first
from pdseg_quant.importing.paddle.windows import adaptive_max_pool, dynamic_conv, unfold, unpool
from pdseg_quant.importing.refusals import Unsupported


def _window(step: PaddleStep) -> dict[str, Any]:
    strides, pads = _numbers(step.attr("strides")), _numbers(step.attr("paddings"))
    if (algorithm := step.attr("padding_algorithm")) == "SAME":
        return {"strides": strides, "auto_pad": "SAME_UPPER"}
    top, bottom, left, right = pads if len(pads) == 4 else (pads[0], pads[0], pads[1], pads[1])
    return {"strides": strides, "pads": (0, 0, 0, 0) if algorithm == "VALID" else (top, left, bottom, right)}


def _numbers(sizes: list[Any]) -> list[int]:
    if sides_in((*sizes,)):
        raise UnknownSize("its window follows the image's size")
    return sizes


def _conv_window(step: PaddleStep) -> dict[str, Any]:
    window = _window(step)
    # With SAME padding, Paddle 3.3 ignores the dilation.
    return window | {"dilations": (1, 1) if "auto_pad" in window else step.attr("dilations")}


def _conv(step: PaddleStep) -> Operand:
    weight, bias, window = step.operand("filter"), step.operand("bias"), _conv_window(step)
    if isinstance(weight, Tensor) and not step.draft.parameter_behind(weight.name) and bias is None:
        return dynamic_conv(step, step.attr("groups"), **window)
    return step.onnx("Conv", step.x, weight, bias, group=step.number("groups"), **window)


def _conv_transpose(step: PaddleStep) -> Operand:
    window, weight = _conv_window(step) | {"group": step.number("groups")}, step.operand("filter")
    axes = list(zip(step.shape[2:], window["strides"], step.shape_of(weight)[2:], strict=True))
    if window.pop("auto_pad", None):  # Paddle takes the padding that a convolution would have
        totals = _numbers([largest((side - 1) // by * by + kernel - side, 0) for side, by, kernel in axes])
        window["pads"] = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    extra = step.attr("output_padding") or [0, 0]
    for axis, wanted in enumerate(step.sizes("output_size")):
        (side, stride, kernel), pads = axes[axis], sum(window["pads"][axis::2])
        extra[axis] = wanted - ((side - 1) * stride + window["dilations"][axis] * (kernel - 1) + 1 - pads)
    bias = step.operand("bias")
    if not sides_in((*extra,)):
        return step.onnx("ConvTranspose", step.x, weight, bias, output_padding=extra, **window)
    most = [stride - 1 for stride in window["strides"]]
    widest = step.onnx("ConvTranspose", step.x, weight, bias, output_padding=most, **window)
    return step.onnx("Slice", widest, [0, 0], step.sizes("output_size"), [2, 3])


def _swapped(step: PaddleStep, x: Operand, *flags: str) -> Operand:
    rank = len(step.shape_of(x))
    return step.transpose(x, (*range(rank - 2), rank - 1, rank - 2)) if step.attr(*flags) and rank > 1 else x


def _matmul(step: PaddleStep) -> Operand:
    x = _swapped(step, step.x, "transpose_x", "trans_x")
    product = step.onnx("MatMul", x, _swapped(step, step.operand("y"), "transpose_y", "trans_y"))
    return product if (alpha := step.attr("alpha", default=1)) == 1 else step.scaled(product, alpha)


def _linear(step: PaddleStep) -> Operand:
    weight = _swapped(step, step.operand("weight"), "transpose_weight")
    return step.onnx("Add", step.onnx("MatMul", step.x, weight), step.operand("bias"))


def _flat_matmul(step: PaddleStep) -> Operand:
    """Paddle 1's fully connected layer."""
    axis, shape = step.attr("x_num_col_dims", default=1), step.shape
    rows = step.reshape(step.x, (*shape[:axis], math.prod(shape[axis:])))
    return step.onnx("MatMul", rows, step.operand("y"))


def _affine(step: PaddleStep, shape: tuple[int, ...]) -> list[Operand]:
    """A norm's scale and bias, of which it may have neither."""
    if sides_in(shape):
        raise UnknownSize("it normalizes over the image's sides")
    given = (step.operand("scale"), np.ones(shape, "f")), (step.operand("bias"), np.zeros(shape, "f"))
    return [neutral if own is None else step.reshape(own, shape) for own, neutral in given]


def _batch_norm(step: PaddleStep) -> Operand:
    vectors = *_affine(step, step.shape[1:2]), step.operand("mean"), step.operand("variance")
    result = step.onnx("BatchNormalization", step.x, *vectors, epsilon=step.attr("epsilon"))
    node = step.draft.nodes[result.name]
    # A file is read as it runs at inference, and has no parameters that stay its own.
    if step.draft.parameters and not (step.attr("is_test") or step.attr("use_global_stats")):
        step.draft.put(replace(node, attrs={**node.attrs, "momentum": step.attr("momentum")}))
    return result


def _group_norm(step: PaddleStep) -> Operand:
    settings = {"epsilon": step.attr("epsilon"), "num_groups": step.attr("groups", default=step.shape[1])}
    return step.onnx("GroupNormalization", step.x, *_affine(step, step.shape[1:2]), **settings)


def _layer_norm(step: PaddleStep) -> Operand:
    axis = step.attr("begin_norm_axis")
    vectors = _affine(step, step.shape[axis:])
    return step.onnx("LayerNormalization", step.x, *vectors, axis=axis, epsilon=step.attr("epsilon"))


def _pool(step: PaddleStep) -> Operand:
    kind = "Average" if step.attr("pooling_type") == "avg" else "Max"
    kernel, sides = step.sizes("kernel_size", "ksize"), step.shape[2:]
    if step.attr("global_pooling") or step.attr("adaptive"):
        return _adaptive_pool(step, kind, [1, 1] if step.attr("global_pooling") else kernel)
    if sides_in((*kernel,)) and (*kernel,) == sides and not any(step.attr("paddings")):
        return _adaptive_pool(step, kind, [1, 1])
    window = _window(step) | {
        "kernel_shape": _numbers(kernel),
        "ceil_mode": step.attr("ceil_mode", default=0),
    }
    if kind == "Average":
        window["count_include_pad"] = not step.attr("exclusive", default=True)
    return step.onnx(f"{kind}Pool", step.x, **window)


def _pool_of_one_slice(step: PaddleStep) -> Operand:
    """As our own Paddle files have their adaptive pools."""
    depth, *bins = step.sizes("kernel_size", "ksize")
    if (step.attr("pooling_type"), step.attr("adaptive"), depth, step.shape[2]) != ("avg", True, 1, 1):
        raise Unsupported("it pools a volume")
    step.x = step.onnx("Squeeze", step.x, [2])
    return step.onnx("Unsqueeze", _adaptive_pool(step, "Average", bins), [2])


def _adaptive_pool(step: PaddleStep, kind: str, bins: list[Any]) -> Operand:
    sides = step.shape[2:]
    if kind == "Average" and not sides_in((*bins,)):
        return step.onnx("AdaptivePool", step.x, bins=bins)
    if all(count in (1, side) for count, side in zip(bins, sides, strict=True)):
        axes = [axis for axis, count in enumerate(bins, 2) if count == 1]
        return step.onnx("ReduceMax" if kind == "Max" else "ReduceMean", step.x, axes) if axes else step.x
    if not sides_in((*bins,)) and any(side % count for side, count in zip(sides, bins, strict=True)):
        return adaptive_max_pool(step, bins)
    kernel = _numbers([side // count for side, count in zip(sides, bins, strict=True)])
    if any(side % count for side, count in zip(sides, bins, strict=True)):
        raise Unsupported("its bins do not divide the sides")
    return step.onnx(f"{kind}Pool", step.x, kernel_shape=kernel, strides=kernel)


def _resize(step: PaddleStep) -> Operand:
    is_old, _, method = step.op.kind.removesuffix("_interp").rpartition("_")
    mode = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "bicubic": "cubic"}[method]
    if len(step.shape) != (3 if method == "linear" else 4):
        raise Unsupported("it does not resize images")
    if step.attr("align_corners", default=True):
        coordinates, rounding = "align_corners", "round_prefer_ceil"
    elif mode == "nearest" or (mode == "linear" and step.attr("align_mode", default=1)):
        coordinates, rounding = "asymmetric", "floor"
    else:  # to a side of 1, it takes the first pixel
        coordinates, rounding = "pytorch_half_pixel", "floor"
    size, factors = step.sizes("size_tensor", "out_size"), (step.sizes("scale_tensor", "scale") * 2)[:2]
    if not size and not any(sides_in(factor) or factor > 0 for factor in factors):
        size = [step.attr("out_h"), step.attr("out_w")]
    elif not size and is_old:  # it steps by the ratio of the sizes, and later ones by the factor
        size = [math.floor(side * exactly(by)) for side, by in zip(step.shape[2:], factors, strict=True)]
    x = step.tensor(step.x)
    if method == "linear":  # a line is an image of one row
        x, size, factors = step.onnx("Unsqueeze", x, [2]), size and [1, size[-1]], [1, *factors[1:]]
    target = (None, size) if size else (as_sizes(factors, np.float32),)
    sampling = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    result = step.onnx("Resize", x, None, *target, **sampling)
    return step.onnx("Squeeze", result, [2]) if method == "linear" else result


_ON_IMAGES: dict[str, Read] = {
    "conv2d": _conv,
    "depthwise_conv2d": _conv,
    "conv2d_transpose": _conv_transpose,
    "depthwise_conv2d_transpose": _conv_transpose,
    "batch_norm": _batch_norm,
    "sync_batch_norm": _batch_norm,
    "group_norm": _group_norm,
    "instance_norm": _group_norm,
    "pool2d": _pool,
    "max_pool2d_with_index": _pool,
    "pool3d": _pool_of_one_slice,
    **{f"{age}{mode}_interp": _resize for age in ("", "legacy_") for mode in ("nearest", "bilinear")},
    "linear_interp": _resize,
    "bicubic_interp": _resize,
    "unfold": unfold,
    "unpool": unpool,
}
LAYERS: dict[str, Read] = {
    **{kind: channels_first(read) for kind, read in _ON_IMAGES.items()},
    "layer_norm": _layer_norm,
    "matmul": _matmul,
    "bmm": _matmul,
    "linear_v2": _linear,  # what the GPU wheel makes of nn.Linear
    "mul": _flat_matmul,
    "einsum": lambda step: step.onnx(
        "Einsum", *step.operands("x", "operands"), equation=step.attr("equation")
    ),
}
