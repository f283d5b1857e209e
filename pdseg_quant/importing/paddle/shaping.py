"""Paddle's ops that move data, or make a tensor from its size."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from pdseg_quant.graph.sizes import UnknownSize, sides_in
from pdseg_quant.importing.onnx.assigning import grid_of
from pdseg_quant.importing.onnx.constants import as_sizes
from pdseg_quant.importing.paddle.step import Operand, PaddleStep, Read, channels_first
from pdseg_quant.importing.refusals import Unsupported

_END = 2**31 - 1
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "edge": "edge"}
_PAD_MODES |= {"circular": "wrap"}


def _axis(step: PaddleStep) -> int:
    return step.number("axis_tensor", "axis", "dim", default=0)


def _flatten(step: PaddleStep) -> Operand:
    shape = step.shape or (1,)
    start, stop = step.attr("start_axis") % len(shape), step.attr("stop_axis") % len(shape) + 1
    return step.reshape(step.x, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


def _without(step: PaddleStep, x: Operand, axes: list[int]) -> Operand:
    return step.onnx("Squeeze", x, axes) if axes else x


def _squeeze(step: PaddleStep) -> Operand:
    """It passes over an axis that is longer than 1."""
    shape = step.reading.at_example(step.shape)
    axes = step.sizes("axis", "axes") or range(len(shape))
    return _without(step, step.x, [axis for axis in axes if shape[axis] == 1])


def _unsqueeze(step: PaddleStep) -> Operand:
    shape = list(step.shape)
    for axis in step.sizes("axes_tensor", "axes_tensor_list", "axis", "axes"):
        shape.insert(axis % (len(shape) + 1), 1)
    return step.reshape(step.x, shape)


def _stack(step: PaddleStep) -> Operand:
    axis = _axis(step)
    return step.onnx("Concat", *(step.onnx("Unsqueeze", x, [axis]) for x in step.operands("x")), axis=axis)


def _bounds(step: PaddleStep) -> list[list[Any]]:
    """A slice's starts, ends, axes and steps."""
    starts, ends, strides, steps = (
        step.sizes(f"{name}_tensor", f"{name}_tensor_list", name)
        for name in ("starts", "ends", "strides", "steps")
    )
    return [starts, ends, step.attr("axes"), strides or steps or [1] * len(starts)]


def _slice(step: PaddleStep) -> Operand:
    starts, ends, axes, strides = _bounds(step)
    dropped = step.attr("decrease_axis") or []
    ends = [
        _END if (a, b) == (-1, 0) and axis in dropped else b
        for a, b, axis in zip(starts, ends, axes, strict=True)
    ]
    return _without(step, step.onnx("Slice", step.x, starts, ends, axes, strides), dropped)


def _part(step: PaddleStep, x: Operand, axis: int, start: Any, stop: Any) -> Operand:
    return step.onnx("Slice", x, [start], [stop], [axis])


def _split(step: PaddleStep) -> list[Operand]:
    axis, count = _axis(step), len(step.op.results)
    side = step.shape[axis]
    sections = step.sizes("sections_tensor_list", "sections") or [side // count] * count
    sections = [side - sum(sections) - 1 if each == -1 else each for each in sections]
    return [_part(step, step.x, axis, *bounds) for bounds in pairwise(accumulate(sections, initial=0))]


def _unbind(step: PaddleStep) -> list[Operand]:
    return [_without(step, part, [_axis(step)]) for part in _split(step)]


def _gather(step: PaddleStep) -> Operand:
    index = step.operand("index")
    flat = step.reshape(index, step.shape_of(index)[:1])
    return step.onnx("Gather", step.x, flat, axis=_axis(step))


def _roll(step: PaddleStep) -> Operand:
    x, axes = step.x, step.sizes("axis")
    if not axes:
        raise Unsupported("it has no axis")
    for axis, shift in zip(axes, step.sizes("shifts_tensor", "shifts"), strict=True):
        side = step.shape[axis]
        if cut := -shift if sides_in((side, shift)) else -shift % side:
            parts = _part(step, x, axis, cut, _END), _part(step, x, axis, 0, cut)
            x = step.onnx("Concat", *parts, axis=axis)
    return x


def _flip(step: PaddleStep) -> Operand:
    count = len(axes := step.sizes("axis"))
    return step.onnx("Slice", step.x, [-1] * count, [-_END] * count, axes, [-1] * count)


def _expand(step: PaddleStep) -> Operand:
    like = step.operand("y")
    given = ("expand_shapes_tensor", "shape", "target_shape")
    shape = step.sizes(*given) if like is None else step.shape_of(like)
    return step.onnx("Expand", step.x, [1 if side == -1 else side for side in shape])


def _tile(step: PaddleStep) -> Operand:
    repeats, shape = step.sizes("repeat_times_tensor", "repeat_times", "expand_times"), [*step.shape]
    rank = max(len(repeats), len(shape))
    shape, repeats = [1] * (rank - len(shape)) + shape, [1] * (rank - len(repeats)) + repeats
    x = step.reshape(step.x, shape)
    if all(1 in pair for pair in zip(repeats, shape, strict=True)):
        return step.onnx("Expand", x, repeats)
    return step.onnx("Tile", x, repeats)


def _padded(step: PaddleStep, x: Operand, before: list[Any], after: list[Any]) -> Operand:
    value = np.array(step.number("pad_value", "value", default=0), np.float32)
    return step.onnx("Pad", x, before + after, value, mode=_PAD_MODES[step.attr("mode", default="constant")])


def _pad(step: PaddleStep) -> Operand:
    pads = step.sizes("paddings")
    return _padded(step, step.x, pads[::2], pads[1::2])


def _pad2d(step: PaddleStep) -> Operand:
    pads = step.sizes("paddings")
    return _padded(step, step.x, [0, 0, *pads[::2]], [0, 0, *pads[1::2]])


def _pad3d(step: PaddleStep) -> Operand:
    """Paddle pads an image as a volume of depth 1. Without that axis, a convolution can take the padding."""
    pads, shape = step.sizes("paddings"), step.shape
    depth = 1 if step.attr("data_format") == "NDHWC" else 2
    before, after = ([0] * depth + pads[end::2][::-1] + [0] * (2 - depth) for end in (0, 1))
    if (shape[depth], before[depth], after[depth]) != (1, 0, 0):
        return _padded(step, step.x, before, after)
    del before[depth], after[depth]
    return step.onnx("Unsqueeze", _padded(step, _without(step, step.x, [depth]), before, after), [depth])


def _channel_shuffle(step: PaddleStep) -> Operand:
    (batch, channels, *sides), groups = step.shape, step.attr("groups", "group")
    grouped = step.reshape(step.x, (batch, groups, channels // groups, *sides))
    return step.reshape(step.transpose(grouped, (0, 2, 1, 3, 4)), step.shape)


def _cast(step: PaddleStep, x: Operand) -> Operand:
    if step.op.dtype.hasobject:
        raise Unsupported("it leaves float32")
    return step.onnx("Cast", x, to=helper.np_dtype_to_tensor_dtype(step.op.dtype))


def _filled(step: PaddleStep, shape: list[Any]) -> Operand:
    value = step.sizes("value_tensor", "value")[0]
    if text := step.attr("str_value"):  # the old IR's exact value
        value = float(text)
    if not sides_in((*shape, value)):
        return np.full(shape, value).astype(step.op.dtype)
    if not sides_in((*shape,)):
        return as_sizes(np.full(shape, value, object), step.op.dtype)
    if sides_in(value):
        raise UnknownSize("it computes a tensor from the image's size")
    return step.onnx(
        "ConstantOfShape", shape, value=numpy_helper.from_array(np.full(1, value, step.op.dtype))
    )


def _filled_for_batch(step: PaddleStep) -> Operand:
    shape = step.sizes("shape")
    shape[step.attr("output_dim_idx")] = step.shape[step.attr("input_dim_idx")]
    return _filled(step, shape)


def _listed(step: PaddleStep) -> Operand:
    values = step.sizes("value", "values") or step.sizes("fp32_values") or step.sizes("int32_values")
    values = values or step.sizes("int64_values")
    return as_sizes(np.reshape(np.array(values, object), step.attr("shape", default=-1)), step.op.dtype)


def _arange(step: PaddleStep) -> Operand:
    return _cast(
        step, step.onnx("Range", *(as_sizes(step.sizes(name)[0], float) for name in ("start", "end", "step")))
    )


def _linspace(step: PaddleStep) -> Operand:
    start, stop, count = step.number("start"), step.number("stop"), step.number("number", "num")
    return np.linspace(start, stop, count).astype(step.op.dtype)


def _meshgrid(step: PaddleStep) -> list[Operand]:
    lines = step.operands("inputs", "x")
    shape = [step.shape_of(line)[0] for line in lines]
    along = ([-1 if axis == own else 1 for axis in range(len(lines))] for own in range(len(lines)))
    return [
        step.onnx("Expand", step.onnx("Reshape", line, sides), shape)
        for line, sides in zip(lines, along, strict=True)
    ]


def _diagonal_matrix(step: PaddleStep) -> Operand:
    """Rows of a value and n zeros, read again in rows of n. A product with a mask would spoil an infinity."""
    if len(step.shape) != 1 or step.attr("offset") or step.attr("padding_value"):
        raise Unsupported("it does not just put a vector on the main diagonal")
    (side,) = step.shape
    rows = step.onnx("Pad", step.reshape(step.x, (side, 1)), [0, 0, 0, side])
    flat = step.reshape(rows, (side * (side + 1),))
    return step.reshape(_part(step, flat, 0, 0, side * side), (side, side))


def _set_value(step: PaddleStep) -> Operand:
    """`x[...] = value`. The masks of windowed attention are made so, from constants."""
    (starts, ends, axes, strides), value = _bounds(step), step.operand("values", "value_tensor")
    value = _listed(step) if value is None else value
    shape, dropped = step.shape, step.attr("decrease_axes")
    if step.attr("none_axes"):
        raise Unsupported("its index has a None")
    if "batch" in sides_in(tuple(shape[axis] for axis in axes)):
        raise Unsupported("it works along the batch axis")
    if sides_in((*starts, *ends, *(shape[axis] for axis in axes))):
        raise UnknownSize("it fills a tensor of the image's size part by part")
    lines = {
        axis: np.arange(shape[axis])[[bounds[0]] if axis in dropped else slice(*bounds)]
        for axis, *bounds in zip(axes, starts, ends, strides, strict=True)
    }
    part = [len(lines[axis]) if axis in lines else side for axis, side in enumerate(shape)]
    if 0 in part:
        return step.x
    if math.prod(step.shape_of(value)) == 1:
        value = step.reshape(value, (1,))
    kept = [side for axis, side in enumerate(part) if axis not in dropped]
    value = step.reshape(step.onnx("Expand", value, kept or [1]), part)
    perm = [*lines, *(axis for axis in range(len(shape)) if axis not in lines)]
    indices = grid_of([*lines.values()]).reshape(*map(len, lines.values()), -1)
    result = step.onnx("ScatterND", step.transpose(step.x, perm), indices, step.transpose(value, perm))
    return step.transpose(result, [*map(perm.index, range(len(perm)))])


MOVES: dict[str, Read] = {
    "assign": lambda step: step.x,
    "share_data": lambda step: step.x,  # `detach`; a Graph has no way to stop a gradient
    "diag": _diagonal_matrix,
    "cast": lambda step: _cast(step, step.x),
    "reshape": lambda step: step.onnx("Reshape", step.x, step.sizes("shape_tensor", "shape")),
    "flatten": _flatten,
    "flatten2": lambda step: step.onnx("Flatten", step.x, axis=_axis(step)),
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": lambda step: step.transpose(
        step.x, [a % len(step.shape) for a in step.attr("perm", "axis")]
    ),
    "concat": lambda step: step.onnx("Concat", *step.operands("x"), axis=_axis(step)),
    "stack": _stack,
    "slice": _slice,
    "strided_slice": _slice,
    "split": _split,
    "split_with_num": _split,
    "unbind": _unbind,
    "unstack": _unbind,
    "gather": _gather,
    "index_select": _gather,
    "gather_nd": lambda step: step.onnx("GatherND", step.x, step.operand("index")),
    "embedding": lambda step: step.onnx("Gather", step.operand("weight"), step.x),
    "roll": _roll,
    "flip": _flip,
    "expand": _expand,
    "expand_as": _expand,
    "tile": _tile,
    "pad": _pad,
    "pad2d": channels_first(_pad2d),
    "pad3d": _pad3d,
    "channel_shuffle": channels_first(_channel_shuffle),
    "pixel_shuffle": channels_first(
        lambda step: step.onnx("DepthToSpace", step.x, blocksize=step.attr("upscale_factor"), mode="CRD")
    ),
    "pixel_unshuffle": channels_first(
        lambda step: step.onnx("SpaceToDepth", step.x, blocksize=step.attr("downscale_factor"), mode="CRD")
    ),
    "shape": lambda step: _cast(step, step.onnx("Shape", step.x)),
    "shape64": lambda step: step.onnx("Shape", step.x),
    "numel": lambda step: step.onnx("Size", step.x),
    "full": lambda step: _filled(step, step.sizes("shape_tensor", "shape_tensor_list", "shape")),
    "full_with_tensor": lambda step: _filled(step, step.sizes("shape")),
    "full_like": lambda step: _filled(step, [*step.shape]),
    "full_batch_size_like": _filled_for_batch,
    "full_int_array": _listed,
    "assign_value": _listed,
    "arange": _arange,
    "linspace": _linspace,
    "meshgrid": _meshgrid,
    "set_value": _set_value,
    "set_value_with_tensor": _set_value,
}
