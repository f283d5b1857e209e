"""Assignments to a part of a tensor, such as `x[:, :4] = y`, as a concat of the old parts and the new.

Exporters write them as scatters.
"""

from __future__ import annotations

import math

import numpy as np

from pdseg_quant.graph.sizes import UnknownSize, sides_in
from pdseg_quant.importing.onnx.constants import Unknown, example_of
from pdseg_quant.importing.onnx.freeing import operands
from pdseg_quant.importing.onnx.shaping import take
from pdseg_quant.importing.onnx.step import Step, Tensor, follows_size
from pdseg_quant.importing.refusals import Unsupported

Positions = dict[int, np.ndarray]  # by axis. Each combination of them is assigned to.


def scatter_nd(step: Step) -> str:
    indices = _indices(step)
    rows = indices.reshape(-1, indices.shape[-1])
    lines = [column[np.sort(np.unique(column, return_index=True)[1])] for column in rows.T]
    if math.prod(map(len, lines)) != len(rows) or not np.array_equal(rows, grid_of(lines)):
        raise Unsupported("it assigns to scattered values, not to slices")
    return _assigned(step, dict(enumerate(lines)))


def scatter_elements(step: Step) -> str:
    indices, axis = _indices(step), step.attrs.get("axis", 0) % len(step.shape)
    lines = np.moveaxis(indices, axis, -1).reshape(-1, indices.shape[axis])
    if (lines != lines[0]).any():
        raise Unsupported("it assigns to scattered values, not to slices")
    return _assigned(step, dict(enumerate(map(np.arange, indices.shape))) | {axis: lines[0]})


def grid_of(lines: list[np.ndarray]) -> np.ndarray:
    """ScatterND's indices for every combination of these positions."""
    return np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(lines))


def _indices(step: Step) -> np.ndarray:
    """For the example image."""
    indices = step.inputs[1]
    if indices is None or isinstance(indices, Tensor):
        raise Unsupported("it computes its indices from the image")
    if step.attrs.get("reduction", "none") != "none":
        raise Unsupported("it combines the new values with the old")
    return example_of(indices, step.reading.example)


def _assigned(step: Step, given: Positions) -> str:
    shapes, x, values = step.draft.shapes, step.x, step.tensor(2)
    if not sides_in(shapes[values]):  # so that a constant has a place for the batch
        sides = enumerate(step.reading.at_example(shapes[x]))
        values = step.reshape(
            values, tuple(len(given[axis]) if axis in given else side for axis, side in sides)
        )
    if len(shapes[x]) == len(shapes[values]):
        x, values = operands(step, x, values, joined=True)
    shape, positions = shapes[x], {}
    may_follow_size = step.reading.one_size or isinstance(step.inputs[1], Unknown)
    for axis, line in given.items():
        side = step.reading.at_example(shape[axis])
        if np.array_equal(line, np.arange(side)):
            continue
        if follows_size(shape[axis]) and (may_follow_size or (line < 0).any()):
            raise UnknownSize("it assigns to a part of the image's height or width")
        if len(np.unique(line % side)) < len(line):
            raise Unsupported("it assigns to one place twice")
        positions[step.axis(axis, x)] = line % side
    part = tuple(len(positions[axis]) if axis in positions else side for axis, side in enumerate(shape))
    if math.prod(part) != math.prod(shapes[values]):
        if follows_size((part, shapes[values])):
            raise UnknownSize("its indices hold for one size")
        raise Unsupported("its indices hold for one batch size")
    values, source = step.reshape(values, part), step.draft.nodes.get(x)
    if not source or source.op != "transpose":
        return _replaced(step, x, values, positions)
    # PyTorch's default exporter moves the axis to the front and back. Written so, those transposes cancel.
    perm = source.attrs["perm"]
    values = step.helper("transpose", values, perm=tuple(map(perm.index, range(len(perm)))))
    result = _replaced(step, source.inputs[0], values, {perm[axis]: line for axis, line in positions.items()})
    return step.helper("transpose", result, perm=perm)


def _replaced(step: Step, x: str, values: str, positions: Positions) -> str:
    """Axis by axis: the first one's part of `x` gets the values, and then takes that part's place."""
    if not positions:
        return values
    (axis, line), *others = positions.items()
    side, start, stop = step.draft.shapes[x][axis], int(line[0]), int(line[0]) + len(line)

    def cut(start: int, stop: int) -> str:
        return step.helper("slice", x, axis=axis, start=start, stop=stop, step=1)

    if np.array_equal(line, np.arange(start, stop)):
        values = _replaced(step, cut(start, stop), values, dict(others))
        before, after = [cut(0, start)] if start else [], [cut(stop, side)] if stop != side else []
        return step.add("concat", *before, values, *after, axis=axis)
    values = _replaced(step, take(step, x, axis, lambda _: line), values, dict(others))
    order = np.arange(side)
    order[line] = side + np.arange(len(line))
    return take(step, step.helper("concat", x, values, axis=axis), axis, lambda _: order)
