"""SOLVER.GRADIENT_CLIP, as `paddle.nn`'s classes of the same names do it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from pdseg_quant.config.components import Component
from pdseg_quant.paddle_api import Value


def clipped(
    gradients: Mapping[str, Value], spec: Component | None, total: Callable[[list[Value]], Value]
) -> Mapping[str, Value]:
    """`total` takes a number for each of these gradients, and gives the sum over all that there are."""
    if not spec:
        return gradients
    if spec["name"] == "ClipGradByValue":
        low = -spec["max"] if spec["min"] is None else spec["min"]
        return {key: gradient.clip(low, spec["max"]) for key, gradient in gradients.items()}

    def factor(square: Value) -> Value:
        return spec["clip_norm"] / square.sqrt().clip(min=spec["clip_norm"])

    squares = {key: gradient.square().sum() for key, gradient in gradients.items()}
    if spec["name"] == "ClipGradByNorm":
        return {key: gradient * factor(squares[key]) for key, gradient in gradients.items()}
    shared = factor(total([*squares.values()]))
    return {key: gradient * shared for key, gradient in gradients.items()}
