"""Which of Paddle's convolutions, norms, pools and losses our kernels replace."""

from __future__ import annotations

from typing import Any

from pdseg_quant.paddle_api import Operation, Value
from pdseg_quant.programs.cpu import convolution, layers, losses
from pdseg_quant.programs.cpu.convolution import Sides, Window
from pdseg_quant.programs.cpu.rewriter import Replacement, Rewriter, Rule, constant, is_image, size_of


def _conv(op: Operation, rewriter: Rewriter) -> Replacement:
    (x, weight), y = op.operands_source(), op.result(0)
    if not _is_plain(op):
        return None
    inputs = rewriter.stored(x), rewriter.stored(weight, last=False)
    return [rewriter.call(convolution.conv, inputs, y, **_conv_options(op))]


def _conv_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    (x, weight, dy), (dx, dweight) = op.operands_source(), op.results()
    if not _is_plain(op):
        return None
    dy, options, results = rewriter.stored(dy), _conv_options(op), [None, None]
    if not dweight.use_empty():
        inputs, shape = (rewriter.stored(x), dy), tuple(weight.shape)
        results[1] = rewriter.call(
            convolution.conv_weight_gradient, inputs, weight, False, **options, shape=shape
        )
    if not dx.use_empty():
        inputs = rewriter.stored(weight, last=False), dy
        results[0] = rewriter.call(convolution.conv_input_gradient, inputs, x, **options, size=size_of(x))
    return results


def _conv_options(op: Operation) -> dict[str, Any]:
    attrs = op.attrs()
    gaps = tuple(dilation - 1 for dilation in attrs["dilations"])
    return {"window": Window(tuple(attrs["strides"]), gaps, *_pads(attrs)), "groups": attrs["groups"]}


def _batch_norm(op: Operation, rewriter: Rewriter) -> Replacement:
    (x, *params), attrs = op.operands_source(), op.attrs()
    if not _is_wide_norm(op):
        return None
    options = {
        "epsilon": attrs["epsilon"],
        "momentum": None if _has_fixed_statistics(op) else attrs["momentum"],
    }
    inputs, like = (rewriter.stored(x), *params), (x, *params[:2])
    y, *used = rewriter.call_for_many(layers.batch_norm, inputs, like, **options)
    return [y, *params[:2], *used]


def _batch_norm_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    x, scale, _, _, _, mean, variance, _, dy = op.operands_source()
    if not _is_wide_norm(op):
        return None
    inputs = rewriter.stored(x), scale, mean, variance, rewriter.stored(dy)
    options = {"epsilon": op.attrs()["epsilon"], "fixed": _has_fixed_statistics(op)}
    return rewriter.call_for_many(layers.batch_norm_gradients, inputs, (x, scale, scale), **options)


def _is_wide_norm(op: Operation) -> bool:
    """Paddle passes a batch of one single pixel through unchanged, so maps of that size stay with it."""
    return _is_plain(op) and size_of(op.operand_source(0)) != (1, 1)


def _has_fixed_statistics(op: Operation) -> bool:
    attrs = op.attrs()
    return attrs["use_global_stats"] or (attrs["is_test"] and not attrs["trainable_statistics"])


def _pool(op: Operation, rewriter: Rewriter) -> Replacement:
    (x, kernel), y = op.operands_source(), op.result(0)
    if _is_global_average(op, y):
        return [rewriter.call(layers.global_pool, [rewriter.stored(x)], y)]
    if options := _max_pool_options(op, y, kernel):
        inputs = [rewriter.stored(x)]
        y, places = rewriter.call_for_many(layers.max_pool, inputs, (y, y), **options)
        rewriter.pool_records[y.id] = places
        return [y]
    return None


def _pool_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    x, y, dy, kernel = op.operands_source()
    if _is_global_average(op, y):
        return [rewriter.call(layers.global_pool_gradient, [dy], x, size=size_of(x))]
    if options := _max_pool_options(op, y, kernel):
        inputs = rewriter.pool_records[y.id], rewriter.stored(dy)
        return [rewriter.call(layers.max_pool_gradient, inputs, x, **options, size=size_of(x))]
    return None


def _is_global_average(op: Operation, y: Value) -> bool:
    attrs = op.attrs()
    return _is_plain(op) and attrs["pooling_type"] == "avg" and attrs["adaptive"] and size_of(y) == (1, 1)


def _max_pool_options(op: Operation, y: Value, kernel: Value) -> dict[str, Any] | None:
    attrs = op.attrs()
    if not _is_plain(op) or attrs["pooling_type"] != "max" or attrs["adaptive"] or attrs["global_pooling"]:
        return None
    sides, strides, (before, _) = tuple(constant(kernel)), tuple(attrs["strides"]), _pads(attrs)
    # oneDNN has no ceil_mode, so the padding is made to reach the end of the last window.
    axes = zip(size_of(op.operand_source(0)), size_of(y), sides, strides, before, strict=True)
    after = tuple(max((out - 1) * stride + side - pad - size, 0) for size, out, side, stride, pad in axes)
    if any(pad >= side for pad, side in zip(before + after, sides * 2, strict=True)):
        return None  # a window that holds nothing but padding
    return {"window": Window(strides, (0, 0), before, after), "sides": sides}


def _cross_entropy(op: Operation, rewriter: Rewriter) -> Replacement:
    scores, label = op.operands_source()
    if not _is_pixel_loss(op, scores):
        return None
    inputs, ignored = (rewriter.stored(scores, last=False), label), op.attrs()["ignore_index"]
    return rewriter.call_for_many(losses.cross_entropy, inputs, op.results(), False, ignored=ignored)


def _cross_entropy_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    _, softmax, _ = op.operands_source()
    if not _is_pixel_loss(op, softmax):
        return None
    inputs, ignored = (
        [rewriter.stored(x, last=False) for x in op.operands_source()],
        op.attrs()["ignore_index"],
    )
    return [rewriter.call(losses.cross_entropy_gradient, inputs, softmax, False, ignored=ignored)]


def _is_pixel_loss(op: Operation, scores: Value) -> bool:
    attrs = op.attrs()
    return is_image(scores) and attrs["axis"] == 1 and attrs["use_softmax"] and not attrs["soft_label"]


def _is_plain(op: Operation) -> bool:
    x, attrs = op.operand_source(0), op.attrs()
    explicit = attrs.get("padding_algorithm", "EXPLICIT") == "EXPLICIT"
    return is_image(x) and min(x.shape[1:]) > 0 and attrs["data_format"] == "NCHW" and explicit


def _pads(attrs: dict[str, Any]) -> tuple[Sides, Sides]:
    pads = tuple(attrs["paddings"])
    return (pads, pads) if len(pads) == 2 else (pads[::2], pads[1::2])


RULES: dict[str, Rule] = {
    "conv2d": _conv,
    "conv2d_grad": _conv_grad,
    "depthwise_conv2d": _conv,
    "depthwise_conv2d_grad": _conv_grad,
    "batch_norm_": _batch_norm,
    "batch_norm_grad": _batch_norm_grad,
    "cross_entropy_with_softmax": _cross_entropy,
    "cross_entropy_with_softmax_grad": _cross_entropy_grad,
    "pool2d": _pool,
    "pool2d_grad": _pool_grad,
}
