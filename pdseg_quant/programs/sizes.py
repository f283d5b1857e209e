"""Evaluate the small integer tensors that tell a Paddle op its sizes."""

from __future__ import annotations

from typing import NamedTuple

from pdseg_quant.paddle_api import Value

# They read a tensor's size or group tensors, and make no node of their own.
SIZE_OPS = frozenset({"pd_op.shape", "pd_op.shape64", "builtin.combine"})


class Unsupported(Exception):
    """An op, or a use of one, that a Graph cannot express."""


class Side(NamedTuple):
    """The length of one axis of a tensor, known only when the Program runs."""

    tensor: Value
    axis: int


def evaluate(value: Value) -> list[float | Side]:
    op = value.get_defining_op()
    operands = op.operands_source()
    match op.name().partition(".")[2]:
        case "full":
            return [op.attrs()["value"]]
        case "full_int_array":
            return list(op.attrs()["value"])
        case "shape" | "shape64":
            return [Side(operands[0], axis) for axis in range(operands[0].ndim)]
        case "combine":
            return [item for operand in operands for item in evaluate(operand)]
        case "cast" | "stack" | "concat" | "reshape" | "assign" | "unsqueeze":
            return evaluate(operands[0])
        case "slice":
            return evaluate(operands[0])[integers(operands[1])[0] : integers(operands[2])[0]]
    raise Unsupported("it computes a size; use a constant, a scale factor or paddle.shape(tensor)[2:]")


def constants(value: Value) -> list[float]:
    items = evaluate(value)
    if any(isinstance(item, Side) for item in items):
        raise Unsupported("it takes a setting from a tensor's size")
    return [item for item in items if not isinstance(item, Side)]


def integers(value: Value) -> tuple[int, ...]:
    return tuple(map(int, constants(value)))
