"""ONNX's operators that only move data, as Graph nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import numpy_helper

from pdseg_quant.graph import shape_rules
from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import BATCH, Expr, UnknownSize, largest, sides_in
from pdseg_quant.importing.onnx.freeing import operands, sides_like, with_free_batch, with_free_sides
from pdseg_quant.importing.onnx.step import Step, follows_size
from pdseg_quant.importing.refusals import Unsupported

_FAR = 2**30  # exporters write the end of an axis as the largest integer


def reshape(step: Step) -> str:
    reading, shape = step.reading, step.shape
    target = [shape[axis] if side == 0 else side for axis, side in enumerate(step.sizes("shape", 1))]
    made = shape_rules.reshape([reading.at_example(shape)], {"shape": reading.at_example((*target,))}, {})
    outer = 1
    if reading.one_batch and batch_axis(shape) is not None and batch_axis((*target,)) is None:
        target, outer = with_free_batch(step, target, made)
    if reading.one_size and follows_size(shape) and not follows_size((*target,)) and -1 not in target:
        step.assumes_size()
        target = with_free_sides(step, target, made)
    result = step.draft.reshape(step.name, step.x, shape_rules.reshape([shape], {"shape": target}, {}))
    reading.outer[result] = outer
    return result


def flatten(step: Step) -> str:
    shape, axis = step.shape, step.attrs.get("axis", 1)
    return step.draft.reshape(step.name, step.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def squeeze(step: Step) -> str:
    shape, example = step.shape, step.reading.at_example(step.shape)
    axes = [axis % len(shape) for axis in step.sizes("axes", 1)] or [
        i for i, s in enumerate(example) if s == 1
    ]
    kept = [side for axis, side in enumerate(shape) if axis not in axes]
    if (batch := batch_axis(shape)) in axes:  # a file for one image may drop its batch axis, but we may not
        kept = [shape[batch] * kept[0], *kept[1:]] if kept and batch == 0 else []
    if not kept:
        raise Unsupported("it drops the batch axis")
    return step.draft.reshape(step.name, step.x, tuple(kept))


def unsqueeze(step: Step) -> str:
    axes, sides = step.sizes("axes", 1), list(step.shape)
    for axis in sorted(axis % (len(sides) + len(axes)) for axis in axes):
        sides.insert(axis, 1)
    return step.draft.reshape(step.name, step.x, tuple(sides))


def transpose(step: Step) -> str:
    return step.add("transpose", perm=tuple(step.attrs.get("perm", range(len(step.shape))[::-1])))


def concat(step: Step) -> str:
    parts = operands(step, joined=True)
    return step.add("concat", *parts, axis=max(step.axis(step.attrs["axis"], part) for part in parts))


def slice_(step: Step) -> str:
    starts, stops, x = step.sizes("starts", 1), step.sizes("ends", 2), step.x
    axes, strides = step.sizes("axes", 3) or range(len(starts)), step.sizes("steps", 4) or [1] * len(starts)
    for axis, start, stop, stride in zip(axes, starts, stops, strides, strict=True):
        side = step.shape[axis]
        if stride < 0:
            x = take(step, x, axis, lambda length, at=slice(start, stop, stride): np.arange(length)[at])  # type: ignore[misc]
            continue
        start, stop = (_position(step, bound, side) for bound in (start, stop))
        if (start, stop, stride) != (0, side, 1):
            x = step.add("slice", x, axis=step.axis(axis), start=start, stop=stop, step=stride)
    return x


def _position(step: Step, bound: Any, side: Any) -> Any:
    """A slice's start or end, counted from 0."""
    reading = step.reading
    if reading.at_example(bound) < 0:
        return (
            0
            if isinstance(bound, int) and bound < -_FAR
            else side + bound
            if sides_in(side)
            else largest(side + bound, 0)
        )
    if isinstance(bound, Expr) or not bound:
        return bound
    is_fixed = reading.one_size if follows_size(side) else reading.one_batch or not sides_in(side)
    if bound >= _FAR or (is_fixed and bound >= reading.at_example(side)):
        return side
    return bound


def split(step: Step) -> list[str]:
    axis, count = step.axis(step.attrs.get("axis", 0)), len(step.node.output)
    side = step.shape[axis]
    share = (side + count - 1) // count
    sides = step.sizes("split", 1) or [*[share] * (count - 1), side - share * (count - 1)]
    if step.reading.one_size and follows_size(side) and not follows_size((*sides,)):
        step.assumes_size()
        sides[-1] = side - sum(sides[:-1])
    bounds = pairwise(accumulate(sides, initial=0))
    return [step.add("slice", axis=axis, start=start, stop=stop, step=1) for start, stop in bounds]


def gather(step: Step) -> str:
    indices, shape = step.constant(1), step.shape
    axis = step.attrs.get("axis", 0) % len(shape)
    if axis == batch_axis(shape) == 0 and step.reading.example["batch"] == 1 and indices.shape[:1] == (1,):
        # PyTorch's default exporter writes a view of one image's values as a gather from them, flattened.
        each = step.reshape(step.x, (BATCH, step.reading.at_example(shape[0]), *shape[1:]))
        if not np.array_equal(indices.ravel(), np.arange(step.draft.shapes[each][1])):
            each = take(step, each, 1, lambda length: indices.ravel() % length)
        return step.reshape(each, (BATCH, *indices.shape[1:], *shape[1:]))
    if indices.size == 1:
        start = indices.item() if indices.item() >= 0 else shape[axis] + indices.item()
        taken = step.add("slice", axis=step.axis(axis), start=start, stop=start + 1, step=1)
    else:
        taken = take(step, step.x, axis, lambda length: indices.ravel() % length)
    return step.reshape(taken, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def gather_nd(step: Step) -> str:
    """PyTorch's default exporter writes adaptive pooling so."""
    indices, shape = step.constant(1), step.shape
    depth = indices.shape[-1]
    if step.attrs.get("batch_dims"):
        raise Unsupported("it has indices for each image")
    sides = [shape[step.axis(axis)] for axis in range(depth)]
    if sides_in((*sides,)):
        raise UnknownSize("its indices hold for one size")
    flat = np.ravel_multi_index((*indices.reshape(-1, depth).T,), sides, mode="wrap")
    taken = take(step, step.reshape(step.x, (math.prod(sides), *shape[depth:])), 0, lambda _: flat)
    return step.reshape(taken, (*indices.shape[:-1], *shape[depth:]))


def take(step: Step, x: str, axis: int, indices: Callable[[int], np.ndarray]) -> str:
    axis = step.axis(axis, x)
    if isinstance(length := step.draft.shapes[x][axis], Expr):
        raise UnknownSize("its indices hold for one size")
    return step.add(
        "gather", x, weights={"indices": indices(length).astype(np.int64)}, axis=axis, length=length
    )


def expand(step: Step) -> str:
    shape, target, example = step.shape, step.sizes("shape", 1), step.reading.at_example
    for axis in range(-min(len(shape), len(target)), 0):
        if example(shape[axis]) == example(target[axis]) > 1:
            target[axis] = shape[axis]  # it stays as it is, at any size
        elif step.reading.one_size and axis >= -2 and isinstance(target[axis], int) and target[axis] > 1:
            step.assumes_size()
            target[axis] = (sides_like(step, example((*target[-2:],))) or target)[axis]
    return step.add("expand", shape=shape_rules.broadcast([shape, (*target,)], {}, {}))


def constant_of_shape(step: Step) -> str:

    value = numpy_helper.to_array(step.attrs["value"]) if "value" in step.attrs else np.zeros(1, np.float32)
    return step.add(
        "expand", step.draft.constant(f"{step.name}.constant", value), shape=(*step.sizes("", 0),)
    )


def tile(step: Step) -> str:
    pairs = list(zip(step.sizes("repeats", 1), step.shape, strict=True))
    for axis, (count, _) in enumerate(pairs):
        if count != 1:
            step.axis(axis)
    apart = [pair for count, side in pairs for pair in [(1, count)] * (count != 1) + [(side, side)]]
    copies = step.add(
        "expand", step.reshape(step.x, tuple(a for a, _ in apart)), shape=tuple(b for _, b in apart)
    )
    return step.reshape(copies, tuple(count * side for count, side in pairs))


def pad(step: Step) -> str:
    given, rank, x = step.sizes("pads", 1), len(step.shape), step.x
    axes = [axis % rank for axis in step.sizes("axes", 3) or range(rank)]
    ends = [dict(zip(axes, half, strict=True)) for half in (given[: len(axes)], given[len(axes) :])]
    before, after = ([end.get(axis, 0) for axis in range(rank)] for end in ends)
    for axis in (axis for axis in axes if (before[axis], after[axis]) != (0, 0)):
        cuts = [-side if isinstance(side, int) and side < 0 else 0 for side in (before[axis], after[axis])]
        stop = step.shape[step.axis(axis)] - cuts[1]
        if any(cuts):
            x = step.helper("slice", x, axis=axis, start=cuts[0], stop=stop, step=1)
            before[axis], after[axis] = before[axis] + cuts[0], after[axis] + cuts[1]
    mode, attrs = step.attrs.get("mode", "constant"), {"before": (*before,), "after": (*after,)}
    value = float(np.ravel(step.setting("value", 2, 0))[0]) if mode == "constant" else 0
    padded = step.add("pad", x, mode="zeros" if mode == "constant" else mode, **attrs)
    if not value:
        return padded
    # Any other value, such as the -inf before a max-pool, is added to the border.
    sides = tuple(
        1 if (b, a) == (0, 0) else side
        for side, b, a in zip(step.draft.shapes[x], before, after, strict=True)
    )
    if sides_in((sides, attrs)):
        raise UnknownSize("it pads with a value other than zero")
    border = np.pad(np.zeros(sides), [*zip(before, after, strict=True)], constant_values=value)
    return step.helper("add", padded, step.draft.constant(f"{step.name}.border", border))


def depth_to_space(step: Step) -> str:
    (batch, channels, height, width), block = step.shape, step.attrs["blocksize"]
    depth = channels // block**2
    if step.attrs.get("mode", "DCR") == "DCR":
        sides, perm = (block, block, depth), (0, 3, 4, 1, 5, 2)
    else:
        sides, perm = (depth, block, block), (0, 1, 4, 2, 5, 3)
    moved = step.add("transpose", step.reshape(step.x, (batch, *sides, height, width)), perm=perm)
    return step.reshape(moved, (batch, depth, height * block, width * block))


def space_to_depth(step: Step) -> str:
    (batch, channels, height, width), block = step.shape, step.attrs["blocksize"]
    rows, columns = height // block, width // block
    perm = (0, 3, 5, 1, 2, 4) if step.attrs.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    moved = step.add(
        "transpose", step.reshape(step.x, (batch, channels, rows, block, columns, block)), perm=perm
    )
    return step.reshape(moved, (batch, channels * block**2, rows, columns))


# These take tensors of any type, since they compute nothing.
MOVES: dict[str, Callable[[Step], str | list[str]]] = {
    "Identity": lambda step: step.x,
    "Reshape": reshape,
    "Flatten": flatten,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
    "Transpose": transpose,
    "Concat": concat,
    "Slice": slice_,
    "Split": split,
    "Gather": gather,
    "GatherND": gather_nd,
    "Expand": expand,
    "ConstantOfShape": constant_of_shape,
    "Tile": tile,
    "Pad": pad,
    "DepthToSpace": depth_to_space,
    "SpaceToDepth": space_to_depth,
}
