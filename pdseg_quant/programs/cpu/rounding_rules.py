"""Which of Paddle's quantizers and observers our kernels replace."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.paddle_api import Operation
from pdseg_quant.programs.cpu import rounding
from pdseg_quant.programs.cpu.rewriter import Replacement, Rewriter, Rule, is_image, kind_of

_TO_GRID = "fake_quantize_dequantize_moving_average_abs_max"
_BY_CHANNEL = "fake_channel_wise_quantize_dequantize_abs_max"


def _round_to_grid(op: Operation, rewriter: Rewriter) -> Replacement:
    if not _has_given_range(op):
        return None
    if op.result(0).use_empty():  # an observer has done its work
        return []
    x, peak, *_ = op.operands_source()
    bits = op.attrs()["bit_length"]
    return [rewriter.call(rounding.round_to_grid, (x, peak), x, rewriter.is_last(x), bits=bits)]


def _max(op: Operation, rewriter: Rewriter) -> Replacement:
    x, result = op.operand_source(0), op.result(0)
    if not is_image(x) or result.ndim:
        return None
    if magnitude := kind_of(x.get_defining_op()) == "abs":
        x = x.get_defining_op().operand_source(0)
    # One op for both, unless the range is computed, perhaps from this very maximum.
    for reader in filter(_has_given_range, x.all_used_ops()):
        if kind_of((peak := reader.operand_source(1)).get_defining_op()) == "data":
            options = {"bits": reader.attrs()["bit_length"], "magnitude": magnitude}
            rounded, observed = rewriter.call_for_many(
                rounding.round_and_observe, (x, peak), (x, result), rewriter.is_last(x), **options
            )
            reader.result(0).replace_all_uses_with(rounded)
            return [observed]
    return [rewriter.call(rounding.largest, [x], result, False, magnitude=magnitude)]


def _min(op: Operation, rewriter: Rewriter) -> Replacement:
    x, result = op.operand_source(0), op.result(0)
    return [rewriter.call(rounding.smallest, [x], result, False)] if is_image(x) and not result.ndim else None


def _round_channels(op: Operation, rewriter: Rewriter) -> Replacement:
    if not _rounds_as_we_do(op):
        return None
    weight, attrs = rewriter.stored(op.operand_source(0), last=False), op.attrs()
    options = {"bits": attrs["bit_length"], "axis": attrs["quant_axis"]}
    # Variables are at the Program's start. Back to back there, these small ops find their code in the cache.
    with paddle_api.inserting_after(weight):
        return [rewriter.call(rounding.round_channels, [weight], weight, False, **options)]


def _straight_through(op: Operation, rewriter: Rewriter) -> Replacement:
    return op.operands_source()


def _has_given_range(op: Operation) -> bool:
    return kind_of(op) == _TO_GRID and op.attrs()["is_test"] and _rounds_as_we_do(op)


def _rounds_as_we_do(op: Operation) -> bool:
    return paddle_api.is_float32(op.operand_source(0)) and op.attrs()["round_type"] == paddle_api.HALF_TO_EVEN


RULES: dict[str, Rule] = {
    _TO_GRID: _round_to_grid,
    _BY_CHANNEL: _round_channels,
    f"{_TO_GRID}_grad": _straight_through,
    f"{_BY_CHANNEL}_grad": _straight_through,
    "max": _max,
    "min": _min,
}
