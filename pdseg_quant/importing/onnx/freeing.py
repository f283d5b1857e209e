"""Freeing a file of the one batch size, or the one image size, that it was exported for.

Such a file has those numbers in its constants. They are made to follow the batch, and the check against the
source then proves it. Its height and width stay constants, unless the caller needs other sizes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import BATCH, Shape
from pdseg_quant.importing.onnx.step import Step, follows_size
from pdseg_quant.importing.refusals import Unsupported

# Following the batch


def operands(step: Step, *given: str, keep_last: int = 0, joined: bool = False) -> list[str]:
    """The inputs as nodes, lined up so that they broadcast at any batch size as they do at the file's.

    `keep_last` axes do not broadcast. Inputs that are `joined` do not broadcast at all.
    """
    names = [*given] or [step.tensor(index) for index in range(len(step.inputs)) if step.has(index)]
    shapes = [step.draft.shapes[name] for name in names]
    widest = max((shape for shape in shapes if batch_axis(shape) is not None), key=len, default=None)
    if widest is None or not step.reading.one_batch:
        return names
    axis = (batch_axis(widest) or 0) - len(widest)
    lined_up = []
    for name, shape in zip(names, shapes, strict=True):
        own = batch_axis(shape)
        if own == 0 and len(shape) < len(widest) == -axis and step.reading.at_example(shape[0]) == 1:
            name = step.reshape(name, (shape[0], *[1] * (len(widest) - len(shape)), *shape[1:]))
        elif own is None and keep_last < -axis <= len(shape) and (joined or shape[axis] != 1):
            name = _for_each_image(step, name, axis % len(shape))
        lined_up.append(name)
    return lined_up


def _for_each_image(step: Step, constant: str, axis: int) -> str:
    """A constant that holds the file's batch along `axis`, with one image's share repeated for each."""
    shape, batch = step.draft.shapes[constant], step.reading.example["batch"]
    before, share, after = shape[:axis], shape[axis] // batch, shape[axis + 1 :]
    one = step.helper("slice", constant, axis=axis, start=0, stop=share, step=1)
    each = step.helper(
        "expand", step.reshape(one, (*before, 1, share, *after)), shape=(*before, BATCH, share, *after)
    )
    return step.reshape(each, (*before, BATCH * share, *after))


def with_free_batch(step: Step, target: list[Any], made: Shape) -> tuple[list[Any], int]:
    """A constant reshape, with the batch on the axis where it lands. Also gives what is outside it there."""
    reading, axis = step.reading, batch_axis(step.shape)
    batch = reading.example["batch"]
    ahead = math.prod(reading.at_example(step.shape[:axis])) * reading.outer.get(step.x, 1)
    starts = list(accumulate(made[:-1], lambda a, b: a * b, initial=1))
    fits = [
        index
        for index, (start, side) in enumerate(zip(starts, made, strict=True))
        if ahead % start == 0 and start * side % (ahead * batch) == 0
    ]
    if not fits:
        raise Unsupported("it splits the batch axis")
    # An axis that is the batch alone, or else one that starts with it. The last holds a layer's features.
    axis = min(
        fits, key=lambda i: ((starts[i], made[i]) != (ahead, batch), i == len(made) - 1, starts[i] != ahead)
    )
    if target[axis] != -1:
        target[axis] = target[axis] * BATCH / batch
    return target, ahead // starts[axis]


# Following the height and width


def sides_like(step: Step, sides: Sequence[int]) -> Shape | None:
    """Those of the first image that has this height and width in the file."""
    images = (
        shape[2:] for shape in step.draft.shapes.values() if len(shape) == 4 and follows_size(shape[2:])
    )
    return next((each for each in images if step.reading.at_example(each) == tuple(sides)), None)


def with_free_sides(step: Step, target: list[Any], made: Shape) -> list[Any]:
    """A constant reshape that joins axes, or splits pixels into the rows and columns of an earlier image."""
    source, example = list(step.shape), step.reading.at_example
    freed: list[Any] = []
    while len(freed) < len(made):
        taken, sides = list[Any](), [made[len(freed)]]
        while (size := example(math.prod(taken))) != math.prod(sides) or (
            source and example(source[0]) == 1 == size
        ):
            if source and size <= math.prod(sides):
                taken.append(source.pop(0))
            else:
                sides.append(made[len(freed) + len(sides)])
            if taken and example(math.prod(taken)) == 1 == math.prod(sides):
                break
        whole, own = math.prod(taken), target[len(freed) :][: len(sides)]
        if follows_size(whole) and -1 not in own:
            image = sides_like(step, sides) if len(sides) == 2 else None
            own = [whole] if len(sides) == 1 else [*image] if image and math.prod(image) == whole else own
        freed += own
    return freed
