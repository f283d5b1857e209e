"""ONNX's Resize and Upsample as Graph nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from pdseg_quant.graph import shape_rules
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.graph.resampling import COORDINATES, sampling_attrs
from pdseg_quant.graph.sizes import Shape, sides_in
from pdseg_quant.importing.onnx.freeing import sides_like
from pdseg_quant.importing.onnx.step import Step, follows_size
from pdseg_quant.importing.refusals import Unsupported


def resize(step: Step) -> str:
    attrs, shape, is_old = step.attrs, step.shape, step.opset < 11
    if len(shape) != 4:
        raise Unsupported("it does not resize images")
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(
        attrs.get("mode", "nearest"), attrs.get("mode", "nearest")
    )
    coordinates = attrs.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = attrs.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    if (mode, coordinates, rounding) == ("nearest", "tf_half_pixel_for_nn", "floor"):
        coordinates, rounding = "half_pixel", "round_prefer_ceil"
    if coordinates not in COORDINATES:
        raise Unsupported(f"it samples as {coordinates}")
    if (
        any(map(attrs.get, ("antialias", "exclude_outside")))
        or attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Unsupported("it antialiases, excludes the outside or keeps the aspect ratio")
    sizes = [] if is_old else step.sizes("", 3)
    given = sizes or step.sizes("scales", 1 if is_old else 2)
    by_axis = dict(zip((axis % 4 for axis in attrs.get("axes", range(4)[-len(given) :])), given, strict=True))
    example, unchanged = step.reading.at_example, shape if sizes else (1, 1, 1, 1)
    wanted = tuple(by_axis.get(axis, side) for axis, side in enumerate(unchanged))
    changed = {axis for axis in range(4) if example(wanted[axis]) != example(unchanged[axis])}
    if changed - {2, 3} and changed - {1, 2}:
        raise Unsupported("it resizes more than height and width")
    first = 1 if 1 in changed else 2  # with the channels last
    x = step.helper("transpose", perm=CHANNELS_FIRST) if first == 1 else step.x
    step.axis(2, x), step.axis(3, x)
    target = (_size if sizes else _factor)(step, step.draft.shapes[x][2:], wanted[first : first + 2])
    if coordinates == "align_corners":
        target.pop("by_factor", None)
    sides = example(shape_rules.resize([step.draft.shapes[x]], target, {})[2:])
    if coordinates == "pytorch_half_pixel" and all(
        a > 1 or b == 1 for a, b in zip(sides, example(step.draft.shapes[x][2:]), strict=True)
    ):
        coordinates = "half_pixel"  # they differ only on the way down to a side of 1
    if (
        is_old
        and mode == "nearest"
        and not all(b >= a for a, b in zip(example(shape[2:]), sides, strict=True))
    ):
        raise Unsupported("it shrinks by the rule of opset 10")
    if (
        mode == "nearest"
        and coordinates == "half_pixel"
        and rounding.startswith("round")
        and _repeats(step, x, target)
    ):
        coordinates, rounding = "asymmetric", "floor"  # the same pixels, in the way that every runtime has
    target |= sampling_attrs(mode, coordinates, rounding)
    if mode == "bicubic":
        result = step.add("cubic_resize", x, cubic_coefficient=attrs.get("cubic_coeff_a", -0.75), **target)
    else:
        result = step.add("resize", x, **target)
    return step.helper("transpose", result, perm=CHANNELS_LAST) if first == 1 else result


def _repeats(step: Step, x: str, target: dict[str, Any]) -> bool:
    """Whether the resize multiplies both sides by whole numbers."""
    before = step.draft.shapes[x]
    after = shape_rules.resize([before], target, {})
    pairs = zip(before[2:], after[2:], strict=True)
    return "by_factor" not in target and all(b == a * step.reading.at_example(b // a) for a, b in pairs)


def _size(step: Step, source: Shape, size: Shape) -> dict[str, Any]:
    if step.reading.one_size and not follows_size(size):
        step.assumes_size()
        ratios = [
            Fraction(after, before)
            for before, after in zip(step.reading.at_example(source), size, strict=True)
        ]
        scaled = tuple(math.floor(side * ratio) for side, ratio in zip(source, ratios, strict=True))
        size = sides_like(step, size) or scaled
    return {"size": size}


def _factor(step: Step, source: Shape, factors: Sequence[Any]) -> dict[str, Any]:
    if sides_in((*factors,)):  # a size divided by the input's
        return {
            "size": tuple(math.floor(side * factor) for side, factor in zip(source, factors, strict=True))
        }
    attrs = {"factor": tuple(map(float, factors))}
    made = shape_rules.resize([(1, 1, *source)], attrs, {})[2:]
    is_ratio = all(
        side * Fraction(by) == after if isinstance(side, int) else by % 1 == 0
        for side, by, after in zip(source, attrs["factor"], made, strict=True)
    )
    return attrs if is_ratio else attrs | {"by_factor": True}
