"""Which of Paddle's activations, sums, products and concats our kernels replace."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from pdseg_quant.paddle_api import Operation, Value
from pdseg_quant.programs.cpu import pointwise
from pdseg_quant.programs.cpu.rewriter import Replacement, Rewriter, Rule, constant, is_image, kind_of


def _activation(op: Operation, rewriter: Rewriter) -> Replacement:
    if not is_image(x := op.operand_source(0)):
        return None
    return [rewriter.call(pointwise.activation, [rewriter.stored(x)], x, name=kind_of(op))]


def _activation_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    if not is_image(x := op.operand_source(0)):
        return None
    inputs, name = _all_last(op.operands_source(), rewriter), kind_of(op).removesuffix("_grad")
    return [rewriter.call(pointwise.activation_gradient, inputs, x, name=name)]


def _arithmetic(op: Operation, rewriter: Rewriter) -> Replacement:
    operands = _listed(op) if kind_of(op) == "add_n" else op.operands_source()
    if not any(map(rewriter.is_last, operands)) or not is_image(op.result(0)):
        return None
    kernel = pointwise.multiply if kind_of(op) == "multiply" else pointwise.add
    return [rewriter.call(kernel, _all_last(operands, rewriter), op.result(0))]


def _arithmetic_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    *operands, dy = op.operands_source()
    if not any(map(rewriter.is_last, op.operands_source())) or not is_image(dy):
        return None

    def gradient(x: Value, other: Value) -> Value:
        factors = _all_last([dy, other] if kind_of(op) == "multiply_grad" else [dy], rewriter)
        if x.shape != dy.shape:
            return rewriter.call(
                pointwise.broadcast_gradient, factors, x, rewriter.is_last(x), shape=tuple(x.shape)
            )
        return rewriter.call(pointwise.multiply, factors, x) if factors[1:] else factors[0]

    pairs = zip(op.results(), operands, reversed(operands), strict=True)
    return [None if result.use_empty() else gradient(x, other) for result, x, other in pairs]


def _concat(op: Operation, rewriter: Rewriter) -> Replacement:
    if not _joins_channels(op):
        return None
    return [rewriter.call(pointwise.concat, _all_last(_listed(op), rewriter), op.result(0))]


def _concat_grad(op: Operation, rewriter: Rewriter) -> Replacement:
    if not _joins_channels(op):
        return None
    dy, parts = op.operand_source(1), _listed(op)
    bounds = pairwise(accumulate((x.shape[1] for x in parts), initial=0))
    for x, gradient, (start, stop) in zip(
        parts, op.result(0).first_use().owner().results(), bounds, strict=True
    ):
        if not gradient.use_empty():
            gradient.replace_all_uses_with(
                rewriter.call(pointwise.take_channels, [dy], x, start=start, stop=stop)
            )
    return []


def _joins_channels(op: Operation) -> bool:
    return is_image(_listed(op)[0]) and constant(op.operands_source()[-1]) == 1


def _listed(op: Operation) -> list[Value]:
    return op.operand_source(0).get_defining_op().operands_source()


def _all_last(values: Sequence[Value], rewriter: Rewriter) -> list[Value]:
    return [rewriter.stored(x) if is_image(x) else x for x in values]


RULES: dict[str, Rule] = {
    **dict.fromkeys(pointwise.ACTIVATIONS, _activation),
    **{f"{name}_grad": _activation_grad for name in pointwise.ACTIVATIONS},
    **dict.fromkeys(("add", "add_n", "multiply"), _arithmetic),
    **dict.fromkeys(("add_grad", "multiply_grad"), _arithmetic_grad),
    "concat": _concat,
    "concat_grad": _concat_grad,
}
