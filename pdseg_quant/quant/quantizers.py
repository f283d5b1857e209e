"""The ops that simulate rounding, and those that learn activation ranges."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Node
from pdseg_quant.graph.freeze import MAX_BIAS_STEPS
from pdseg_quant.paddle_api import Value, paddle

MIN_RANGE = 1e-6  # a tensor that is always zero still needs a usable scale


def quantize_activation(x: Value, peak: Value, quantizer: Node) -> Value:
    # Paddle's kernel is signed. With one more bit, its upper half is the unsigned grid.
    return paddle_api.round_to_grid(x, peak, quantizer.attrs["bits"] + (not quantizer.attrs["signed"]))


def batch_peak(x: Value, quantizer: Node) -> Value:
    peak = paddle_api.without_gradient(x.max())
    if quantizer.attrs["signed"]:
        peak = paddle.maximum(peak, -paddle_api.without_gradient(x.min()))
    return paddle.clip(peak.reshape([1]), min=MIN_RANGE)


def moving_average(average: Value, seen: Value, peak: Value, rate: float) -> tuple[Value, Value]:
    """The next (average, seen). `seen` is the past batches' total weight, so the first batch counts fully."""
    seen = seen * rate + 1.0
    share = 1.0 / seen
    return average * (1.0 - share) + peak * share, seen


def training_range(average: Value, seen: Value, peak: Value, quantizer: Node) -> Value:
    """The range that a training step rounds with.

    It is the one from before this batch, which all ranks and all members of a concat have in common.
    The legacy scheme first moves it towards the batch, as PaddleSlim does.
    """
    if quantizer.attrs["adapts_first"]:
        return moving_average(average, seen, peak, quantizer.attrs["moving_rate"])[0]
    return paddle.where(seen > 0, average, peak)


def bias_rounding(gain: Value, bias: Value, step: Value) -> Value:
    """What to add to a layer's output, ahead of its norm, so that the folded bias is a whole number of steps."""
    steps = bias / (step * gain)
    # A dead channel gives a huge number or none at all. Freezing rescales it, and nothing is lost.
    error = paddle.where(steps.abs() < MAX_BIAS_STEPS, steps.round() - steps, paddle.zeros_like(steps))
    return (error * step).astype("float32")
