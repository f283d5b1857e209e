"""Resizes in Paddle's old IR: by its own op where that samples rightly, and otherwise tap by tap."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from pdseg_quant.deploy.writers.paddle_builder import type_code
from pdseg_quant.graph.resampling import is_plain, sampling

_PADDLES_CUBIC = -0.75
# Each rounding as an op, and what is added before it.
_ROUNDINGS = {
    "floor": ("floor", 0.0),
    "ceil": ("ceil", 0.0),
    "round_prefer_ceil": ("floor", 0.5),
    "round_prefer_floor": ("ceil", -0.5),
}


def native_resize(attrs: Mapping[str, Any], to_one: bool) -> tuple[str, dict[str, Any]] | None:
    """Paddle's op and its attrs, if it has one for this sampling. `to_one` is whether a side shrinks to 1."""
    mode = attrs["mode"]
    is_usual = attrs.get("cubic_coefficient", _PADDLES_CUBIC) == _PADDLES_CUBIC
    if not is_usual or not is_plain({**attrs, "mode": "bilinear"}):
        return None
    if to_one and sampling(attrs)[0] == "half_pixel":  # it would take the first pixel, not the centre
        return None
    # oneDNN takes over nearest_interp_v2, and always samples at pixel centres.
    kind = "nearest_interp" if mode == "nearest" else f"{mode}_interp_v2"
    settings = {"interp_method": mode, "align_corners": attrs["align_corners"], "align_mode": 0}
    return kind, settings | {"data_layout": "NCHW"}


def resize_axis(
    op: Callable[..., str],
    size: Callable[[int], str],
    x: str,
    attrs: Mapping[str, Any],
    axis: int,
    before: str,
    after: str,
) -> str:
    """Resize the height (`axis` 0) or the width, as `graph.resampling` defines it.

    `op(kind, inputs, rank, dtype)` adds an op, and `size(number)` an int32 vector like `before` and `after`.
    """

    def unary(kind: str, vector: str, **settings: Any) -> str:
        return op(kind, {"X": vector}, 1, **settings)

    def binary(kind: str, a: str, b: str) -> str:
        return op(f"elementwise_{kind}", {"X": a, "Y": b}, 1, axis=-1)

    def affine(vector: str, scale: float = 1.0, bias: float = 0.0) -> str:
        return unary("scale", vector, scale=float(scale), bias=float(bias), bias_after_scale=True)

    def cast(vector: str, source: str, target: str) -> str:
        return op("cast", {"X": vector}, 1, target, in_dtype=type_code(source), out_dtype=type_code(target))

    count = op("range", {"Start": size(0), "End": after, "Step": size(1)}, 1, "int32")
    index, before, after = (cast(each, "int32", "float32") for each in (count, before, after))
    (coordinates, rounding), last = sampling(attrs), affine(before, bias=-1)
    centre = 0.0 if coordinates == "asymmetric" else 0.5
    if coordinates == "align_corners":
        gaps = unary("clip", affine(after, bias=-1), min=1.0, max=1e9)
        position = binary("div", binary("mul", index, last), gaps)
    else:
        centres = affine(index, bias=centre)
        if attrs.get("by_factor"):
            position = binary("div", centres, affine(after, 0, attrs["factor"][axis]))
        else:
            position = binary("div", binary("mul", centres, before), after)
        position = affine(position, bias=-centre)
    if coordinates == "pytorch_half_pixel":  # a single pixel is the first
        position = binary("mul", position, unary("clip", affine(after, bias=-1), min=0.0, max=1.0))

    def pixels(whole: str) -> str:
        inside = cast(binary("min", unary("relu", whole), last), "float32", "int32")
        return op("index_select", {"X": x, "Index": inside}, 4, dim=2 + axis)

    if attrs["mode"] == "nearest":
        kind, shift = _ROUNDINGS[rounding]
        return pixels(unary(kind, affine(position, bias=shift)))
    first = unary("floor", position)
    fraction, terms = binary("sub", position, first), []
    for offset, (highest, *lower) in _taps(attrs).items():
        share = affine(fraction, highest, lower[0])
        for coefficient in lower[1:]:
            share = affine(binary("mul", share, fraction), bias=coefficient)
        share = op("reshape2", {"X": share}, 4, shape=(1, 1, 1, -1) if axis else (1, 1, -1, 1))
        terms.append(op("elementwise_mul", {"X": pixels(affine(first, bias=offset)), "Y": share}, 4, axis=-1))
    return reduce(lambda a, b: op("elementwise_add", {"X": a, "Y": b}, 4, axis=-1), terms)


def _taps(attrs: Mapping[str, Any]) -> dict[int, tuple[float, ...]]:
    """For each neighbour, its share as a polynomial in the position's fraction, the highest power first."""
    if attrs["mode"] == "bilinear":
        return {0: (-1, 1), 1: (1, 0)}
    a = attrs["cubic_coefficient"]  # Keys (1981)
    return {-1: (a, -2 * a, a, 0), 0: (a + 2, -a - 3, 0, 1), 1: (-a - 2, 2 * a + 3, -a, 0), 2: (-a, a, 0, 0)}
