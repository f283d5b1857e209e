"""The shape of each kind of operator's result. A rule raises ValueError for inputs that do not fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from pdseg_quant.graph.sizes import Dim, Expr, Shape, differ, exactly, smallest

Inputs = Sequence[Shape]
Attrs = Mapping[str, Any]
Params = Mapping[str, Shape]


def same(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return inputs[0]


def stated(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return attrs["shape"]


def constant(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return params["value"]


def normalized(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    axis, x = attrs.get("axis", 1), inputs[0]
    _agreed(x[axis : axis + len(params["scale"])], params["scale"])
    return x


def broadcast(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    columns = zip_longest(*(shape[::-1] for shape in inputs), fillvalue=1)
    try:
        return tuple(_common([side for side in sides if side != 1] or [1]) for sides in columns)[::-1]
    except ValueError:
        raise ValueError(f"tensors of shapes {list(inputs)} do not match") from None


def expand(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return broadcast([inputs[0], attrs["shape"]], attrs, params)


def conv(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,), (filters, channels, *kernel) = inputs, params["weight"]
    if differ(x[1], channels * attrs["groups"]):
        raise ValueError(f"{x[1]} channels arrive where {channels * attrs['groups']} are expected")
    return (x[0], filters, *_windows(x, kernel, attrs))


def conv_transpose(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,), (_, filters, *kernel) = inputs, params["weight"]
    sides = (
        (x[2 + axis] - 1) * attrs["strides"][axis]
        - _slack(kernel, attrs, axis)
        + attrs["output_padding"][axis]
        for axis in (0, 1)
    )
    return (x[0], filters * attrs.get("groups", 1), *sides)


def linear(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,), (features, results) = inputs, params["weight"]
    if differ(x[-1], features):
        raise ValueError(f"{x[-1]} features arrive where {features} are expected")
    return (*x[:-1], results)


def matmul(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    x, y = inputs
    if differ(x[-1], y[-2]):
        raise ValueError(f"matrices of shapes {x} and {y} cannot be multiplied")
    return (*broadcast([x[:-2], y[:-2]], attrs, params), x[-2], y[-1])


def pool(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return (*inputs[0][:2], *_windows(inputs[0], attrs["kernel"], attrs))


def adaptive_pool(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return (*inputs[0][:2], *attrs["bins"])


def resize(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,) = inputs
    if "size" in attrs:
        return (*x[:2], *attrs["size"])
    return (
        *x[:2],
        *(math.floor(side * exactly(by)) for side, by in zip(x[2:], attrs["factor"], strict=True)),
    )


def reduce(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return tuple(1 if axis in attrs["axes"] else side for axis, side in enumerate(inputs[0]))


def argmax(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return _with_side(inputs[0], attrs["axis"], 1)


def reshape(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,), target = inputs, attrs["shape"]
    sides = [x[axis] if side == 0 else side for axis, side in enumerate(target)]
    if -1 in sides:
        sides[sides.index(-1)] = math.prod(x) // -math.prod(sides)
    if differ(math.prod(sides), math.prod(x)):
        raise ValueError(f"a tensor of shape {x} cannot be reshaped to {target}")
    return tuple(sides)


def transpose(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return tuple(inputs[0][axis] for axis in attrs["perm"])


def concat(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    axis = attrs["axis"]
    try:
        others = _agreed(*(_with_side(shape, axis, 1) for shape in inputs))
    except ValueError:
        raise ValueError(f"tensors of shapes {list(inputs)} cannot be joined") from None
    return _with_side(others, axis, sum(shape[axis] for shape in inputs))


def slice_(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    """A stop that follows the image is taken to lie within the axis, as it does in a crop."""
    (x,), axis, stop, step = inputs, attrs["axis"], attrs["stop"], attrs["step"]
    stop = stop if isinstance(stop, Expr) else smallest(stop, x[axis])
    return _with_side(x, axis, (stop - attrs["start"] + step - 1) // step)


def gather(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    (x,), axis = inputs, attrs["axis"]
    if differ(x[axis], attrs["length"]):
        raise ValueError(f"an axis of {x[axis]} arrives where one of {attrs['length']} is expected")
    return _with_side(x, axis, params["indices"][0])


def pad(inputs: Inputs, attrs: Attrs, params: Params) -> Shape:
    return tuple(map(sum, zip(inputs[0], attrs["before"], attrs["after"], strict=True)))


def _windows(x: Shape, kernel: Sequence[int], attrs: Attrs) -> Shape:
    return tuple(
        (x[2 + axis] + _slack(kernel, attrs, axis) + (stride - 1) * attrs.get("ceil_mode", 0)) // stride + 1
        for axis, stride in enumerate(attrs["strides"])
    )


def _slack(kernel: Sequence[int], attrs: Attrs, axis: int) -> int:
    """The padding on one axis, less the length of a dilated kernel."""
    length = attrs.get("dilations", (1, 1))[axis] * (kernel[axis] - 1) + 1
    return attrs["pads"][axis] + attrs["pads"][axis + 2] - length


def _with_side(shape: Shape, axis: int, side: Dim) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], side, *shape[axis + 1 :])


def _agreed(*shapes: Shape) -> Shape:
    return tuple(map(_common, zip(*shapes, strict=True)))


def _common(sides: Sequence[Dim]) -> Dim:
    """Sides that have to be equal. Whether expressions are shows only once the image's size is known."""
    if any(differ(side, sides[0]) for side in sides):
        raise ValueError(f"sides of {' and '.join(map(str, sides))} meet")
    return min(sides, key=lambda side: isinstance(side, Expr))
