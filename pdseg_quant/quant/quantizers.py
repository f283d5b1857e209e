"""The ops that simulate rounding, and those that learn ranges."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import MIN_LEARNED_RANGE, OUTPUT_CHANNEL_AXIS, Grid, Node
from pdseg_quant.paddle_api import Value, paddle

MIN_RANGE = 1e-6  # a tensor that is always zero still needs a usable scale


def quantize_activation(x: Value, peak: Value, quantizer: Node) -> Value:
    """The gradient reaches all of `x`, even outside the range, and not `peak`."""
    # Paddle's kernel is signed. With one more bit, its upper half is the unsigned grid.
    return paddle_api.round_to_grid(x, peak, quantizer.attrs["bits"] + (not quantizer.attrs["signed"]))


def learn_activation(x: Value, peak: Value, quantizer: Node) -> Value:
    """The same values, with the gradients of PACT or LSQ.

    Both pass a gradient to `x` inside the range and to `peak` outside. LSQ scales back after rounding, so
    there `peak` also feels the rounding error.
    """
    grid = Grid.covering(1.0, quantizer.attrs["bits"], signed=True)
    share = paddle.clip(x / peak, grid.low / grid.high, 1.0)
    if quantizer.attrs["learned_by"] == "pact":
        return quantize_activation(share * peak, peak, quantizer)
    return quantize_activation(share, paddle.ones([1]), quantizer) * peak


def learn_weight(weight: Value, peaks: Value, layer: Node) -> Value:
    """LSQ, with a range for each output channel."""
    trailing = len(weight.shape) - 1 - OUTPUT_CHANNEL_AXIS[layer.op]
    peaks = peaks.reshape([-1] + [1] * trailing) if trailing else peaks
    share = paddle.clip(weight / peaks, -1.0, 1.0)
    return paddle_api.round_to_grid(share, paddle.ones([1]), layer.attrs["weight_bits"]) * peaks


def stretched(calibrated: Value, stretch: Value) -> Value:
    """`Graph.peak` as ops."""
    return paddle.clip(calibrated * stretch.abs(), min=MIN_LEARNED_RANGE)


def batch_peak(x: Value, quantizer: Node) -> Value:
    return paddle_api.without_gradient((x.abs() if quantizer.attrs["signed"] else x).max())


def moving_average(average: Value, seen: Value, peak: Value, rate: float) -> tuple[Value, Value]:
    """The next (average, seen). `seen` is the past batches' total weight, so the first batch counts fully."""
    seen = seen * rate + 1.0
    share = 1.0 / seen
    return average * (1.0 - share) + paddle.clip(peak, min=MIN_RANGE) * share, seen
