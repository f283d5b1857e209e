"""The ops that simulate rounding, and those that learn activation ranges."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Node
from pdseg_quant.paddle_api import Value, paddle

MIN_RANGE = 1e-6  # a tensor that is always zero still needs a usable scale


def quantize_activation(x: Value, peak: Value, quantizer: Node) -> Value:
    # Paddle's kernel is signed. With one more bit, its upper half is the unsigned grid.
    return paddle_api.round_to_grid(x, peak, quantizer.attrs["bits"] + (not quantizer.attrs["signed"]))


def batch_peak(x: Value, quantizer: Node) -> Value:
    return paddle_api.without_gradient((x.abs() if quantizer.attrs["signed"] else x).max())


def moving_average(average: Value, seen: Value, peak: Value, rate: float) -> tuple[Value, Value]:
    """The next (average, seen). `seen` is the past batches' total weight, so the first batch counts fully."""
    seen = seen * rate + 1.0
    share = 1.0 / seen
    return average * (1.0 - share) + paddle.clip(peak, min=MIN_RANGE) * share, seen
