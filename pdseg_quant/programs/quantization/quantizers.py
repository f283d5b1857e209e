"""The ops that simulate rounding, and those that learn ranges.

To add a quantizer, write its ops here and choose it in `quant/learning.py`. It must end as a range, which is
all that `graph/freeze.py` reads.
"""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import MIN_LEARNED_RANGE, OUTPUT_CHANNEL_AXIS, Node
from pdseg_quant.graph.grids import KNEE_SLACK, MAX_KNEE_STEPS, MIN_RANGE, Grid, steps_in_range
from pdseg_quant.paddle_api import Value, paddle


def quantize_activation(x: Value, peak: Value, quantizer: Node, zero_point: Value | None = None) -> Value:
    """The gradient reaches `x`, even outside the range unless there is a zero point, and not `peak`."""
    if zero_point is not None:
        low, high = _shares(zero_point, quantizer)
        x = paddle.clip(x, paddle_api.without_gradient(low * peak), paddle_api.without_gradient(high * peak))
    return paddle_api.round_to_grid(x, peak, _signed_bits(quantizer))


def round_onto(x: Value, grid: Grid) -> Value:
    """For a grid that is known when the Program is built."""
    steps = grid.high - grid.low
    clipped = paddle.clip(x, grid.low * grid.scale, grid.high * grid.scale)
    return paddle_api.round_to_grid(clipped, paddle.full([1], steps * grid.scale), steps.bit_length() + 1)


def learn_activation(x: Value, peak: Value, quantizer: Node, zero_point: Value | None = None) -> Value:
    """The same values, with the gradients of PACT or LSQ. The zero point stays as it was calibrated.

    Both pass a gradient to `x` inside the range and to `peak` outside. LSQ scales back after rounding, so
    there `peak` also feels the rounding error.
    """
    grid, bits = Grid.covering(1.0, quantizer.attrs["bits"], signed=True), _signed_bits(quantizer)
    ends = (grid.low / grid.high, 1.0) if zero_point is None else _shares(zero_point, quantizer)
    share = paddle.clip(x / peak, *ends)
    if quantizer.attrs["learned_by"] == "pact":
        return paddle_api.round_to_grid(share * peak, peak, bits)
    return paddle_api.round_to_grid(share, paddle.ones([1]), bits) * peak


def aligned_to_knee(peak: Value, quantizer: Node) -> tuple[Value, Value | None]:
    """The range and the zero point that `Grid.of` gives a quantizer with a knee, as ops."""
    whole = paddle.full([1], quantizer.attrs["knee"] * steps_of(quantizer))
    steps = paddle.floor(whole / peak + KNEE_SLACK)
    held = paddle.clip(steps, 1.0, float(MAX_KNEE_STEPS))
    return paddle.where(steps == 0, peak, whole / held), held if "zero_point" in quantizer.params else None


def steps_of(quantizer: Node) -> int:
    """How many steps its range spans."""
    return steps_in_range(quantizer.attrs["bits"], _is_symmetric(quantizer))


def _is_symmetric(quantizer: Node) -> bool:
    return quantizer.attrs["signed"] and "zero_point" not in quantizer.params


def _signed_bits(quantizer: Node) -> int:
    """Paddle's kernel is symmetric. With one more bit, it holds any other grid of the same scale."""
    return quantizer.attrs["bits"] + (not _is_symmetric(quantizer))


def _shares(zero_point: Value, quantizer: Node) -> tuple[Value, Value]:
    """The ends of an asymmetric grid, as shares of its range."""
    low = paddle.round(zero_point) * (-1 / steps_of(quantizer))
    return low, low + 1.0


def learn_weight(weight: Value, peaks: Value, layer: Node) -> Value:
    """LSQ, with a range for each output channel."""
    trailing = len(weight.shape) - 1 - OUTPUT_CHANNEL_AXIS[layer.op]
    peaks = peaks.reshape([-1] + [1] * trailing) if trailing else peaks
    share = paddle.clip(weight / peaks, -1.0, 1.0)
    return paddle_api.round_to_grid(share, paddle.ones([1]), layer.attrs["weight_bits"]) * peaks


def stretched(calibrated: Value, stretch: Value) -> Value:
    """`Graph.peak` as ops."""
    return paddle.clip(calibrated * stretch.abs(), min=MIN_LEARNED_RANGE)


def batch_ends(x: Value, quantizer: Node) -> list[Value]:
    """How far `x` reaches above zero, or to either side; with a zero point, then also how far below."""
    if knee := quantizer.attrs.get("knee"):
        ends = [x.max(), paddle.full([], knee)] if "zero_point" in quantizer.params else [x.max()]
    elif "zero_point" in quantizer.params:
        ends = [x.max(), -x.min()]
    else:
        ends = [(x.abs() if quantizer.attrs["signed"] else x).max()]
    return [paddle_api.without_gradient(end) for end in ends]


def moving_average(average: Value, seen: Value, peak: Value, rate: float) -> tuple[Value, Value]:
    """The next (average, seen). `seen` is the past batches' total weight, so the first batch counts fully."""
    seen = seen * rate + 1.0
    share = 1.0 / seen
    return average * (1.0 - share) + paddle.clip(peak, min=MIN_RANGE) * share, seen


def moved_range(
    state: dict[str, Value], ends: list[Value], steps: Value | int, rate: float
) -> dict[str, Value]:
    """The next range, seen and perhaps zero_point, by role, after a batch with these `batch_ends`."""
    if "zero_point" not in state:
        average, seen = moving_average(state["range"], state["seen"], ends[0], rate)
        return {"range": average, "seen": seen}
    above, below = (paddle.clip(end, min=MIN_RANGE) for end in ends)
    width, seen = moving_average(state["range"], state["seen"], above + below, rate)
    below, _ = moving_average(state["range"] * state["zero_point"] / steps, state["seen"], below, rate)
    return {"range": width, "seen": seen, "zero_point": below / width * steps}
