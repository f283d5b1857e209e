"""Traces of a Layer, and what the constants in them stand for.

In a trace, `x.shape[2]` and a literal 8 look the same. A constant follows the image only if it differs
between traces at several sizes, and then as an expression that gives its value in every one.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.sizes import BATCH, Dim, Expr, Shape, UnknownSize, evaluate, image_sides, sides_in
from pdseg_quant.importing.onnx.step import Reading, Tensor
from pdseg_quant.importing.paddle.programs import PaddleOp, list_program
from pdseg_quant.importing.paddle.reader import PaddleReader
from pdseg_quant.importing.paddle.step import OPSET, Operand, Varying
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.paddle_api.tracing import EagerTensor, Layer, tensors_as_values

_BOOKKEEPING = ("opcallstack", "structname", "stopgradient", "place")
_LONGEST_STRIDE = 64
_RATIOS = sorted({Fraction(a, b) for b in (2, 3, 4, 5, 8, 10) for a in range(2, 2 * b)})


@dataclass
class Trace:
    image: Shape
    ops: list[PaddleOp]  # those that the outputs need
    outputs: list[str]
    tensors: dict[str, EagerTensor]  # by variable. Those of the Layer's state have their keys as names.
    results: dict[str, list[str | None]]  # by sublayer, what each of its calls returned

    @property
    def size(self) -> tuple[int, int]:
        return self.image[3], self.image[2]

    @property
    def length(self) -> int:
        """Its ops, and the axes that they work along."""
        return sum(1 + len(op.attrs.get("axes", ())) for op in self.ops)


def trace(model: Layer, image: Shape, restore_shapes: bool = False) -> Trace:
    """Run `forward` on a placeholder of this NCHW shape. Raises whatever it raises.

    Paddle forgets a shape that was made from `paddle.shape`. With `restore_shapes`, each sublayer is told it.
    """
    program = paddle_api.new_program()
    keys = {id(tensor): key for key, tensor in reversed(model.state_dict().items())}
    tensors: dict[str, EagerTensor] = {}
    values: dict[int, Value] = {}
    results: dict[str, list[Any]] = {}
    changes: list[tuple[int, str]] = [(0, "")]  # (the newest op's id, the layer that runs from then on)
    stack = [""]

    def value_of(tensor: EagerTensor) -> Value:
        if id(tensor) not in values:
            name = keys.get(id(tensor), f"%constant{len(tensors)}")
            tensors[name], values[id(tensor)] = (
                tensor,
                paddle_api.variable(name, tensor.shape, tensor.dtype.name.lower()),
            )
        return values[id(tensor)]

    def enter(path: str, _layer: Layer, inputs: Any) -> None:
        for each in paddle.utils.flatten(inputs) if restore_shapes else ():
            if isinstance(each, paddle.pir.Value) and -1 in each.shape:
                made = worked_out(each)
                if isinstance(made, Tensor):
                    paddle_api.declare_shape(each, so_far()[1].draft.shapes[made.name])
        stack.append(path)
        changes.append((program.global_block().back().id(), path))

    def leave(path: str, _layer: Layer, _inputs: Any, result: Any) -> None:
        stack.pop()
        changes.append((program.global_block().back().id(), stack[-1]))
        results.setdefault(path, []).append(result)

    @cache
    def so_far() -> tuple[PaddleReader, Reading]:
        return reader_of([Trace(image, [], [], tensors, {})], image)

    def worked_out(value: Value) -> Operand | None:
        """Reads the ops behind it that have not been read yet."""
        (reader, reading), listing = so_far(), list_program(program)
        name, known = listing.name_of(value) or "", reading.values
        known |= {key: tensor.numpy() for key, tensor in tensors.items() if key not in known}
        reader.read_ops(op for op in listing.needed_for([name]) if op.results[0] not in known)
        return known.get(name)

    def values_of(value: Value) -> np.ndarray:
        """Of a size, for code that branches on one."""
        if not isinstance(array := worked_out(value), np.ndarray):
            raise TypeError("The values of a tensor are not known yet.")
        return array

    with (
        paddle_api.building(program),
        tensors_as_values(model, value_of, values_of),
    ):
        for path, layer in model.named_sublayers():
            layer.register_forward_pre_hook(partial(enter, path))
            layer.register_forward_post_hook(partial(leave, path))
        heads = heads_of(model(paddle.static.data(INPUT, image)))
    listing = list_program(program)
    for op in listing.ops:
        op.scope = changes[bisect.bisect_left(changes, op.source.id(), key=lambda change: change[0]) - 1][1]

    def name_of(result: Any) -> str | None:
        return listing.name_of(result) if isinstance(result, paddle.pir.Value) else None

    outputs = [name for name in map(name_of, heads) if name]
    named = {path: [*map(name_of, each)] for path, each in results.items()}
    return Trace(image, listing.needed_for(outputs), outputs, tensors, named)


def reader_of(traces: Sequence[Trace], image: Shape) -> tuple[PaddleReader, Reading]:
    """For the first trace's ops. The Layer's float parameters and buffers keep their keys."""
    arrays = {name: tensor.numpy() for name, tensor in traces[0].tensors.items()}
    own = {key: each for key, each in arrays.items() if each.dtype == np.float32 and key[0] != "%"}
    draft, example = Draft(image, own.keys()), image_sides(traces[0].image)
    reading = Reading(
        draft, {"": OPSET}, example, False, False, False, values={**arrays, INPUT: Tensor(INPUT)}
    )
    reader = PaddleReader(reading, size_of=SizeFinder(draft, traces))
    for key, array in own.items():
        reader.add_parameter(key, array)
    return reader, reading


def heads_of(result: Any) -> list[Any]:
    """What `forward` returned, as a list."""
    if isinstance(result, Mapping):
        return [*result.values()]
    return [*result] if isinstance(result, list | tuple) else [result]


class Diverges(Exception):
    """Two traces differ in more than numbers. It holds the scope where they first do."""


def merged(traces: Sequence[Trace]) -> list[PaddleOp]:
    """The first trace's ops, with a `Varying` for each number that differs in the others."""
    ops = []
    for index, op in enumerate(traces[0].ops):
        twins = [each.ops[index] for each in traces if index < len(each.ops)]
        if len(twins) < len(traces) or any(
            (op.kind, op.inputs) != (each.kind, each.inputs) for each in twins
        ):
            raise Diverges(op.scope)
        names = (name for name in op.attrs if name not in _BOOKKEEPING)
        attrs = {name: _merged([each.attrs.get(name) for each in twins], op.scope) for name in names}
        ops.append(replace(op, attrs=attrs))
    for each in traces:
        others = (name for name in each.tensors if name.startswith("%") and each is not traces[0])
        if each.outputs != traces[0].outputs or not all(
            name in traces[0].tensors and np.array_equal(each.tensors[name], traces[0].tensors[name])
            for name in others
        ):
            raise Diverges("")
    return ops


def _merged(values: list[Any], scope: str) -> Any:
    first = values[0]
    if values.count(first) == len(values):
        return first
    if all(isinstance(each, list) and len(each) == len(first) for each in values):
        return [_merged([*column], scope) for column in zip(*values, strict=True)]
    if all(type(each) in (int, float) for each in values):
        return Varying((*values,))
    raise Diverges(scope)


def varying(ops: Sequence[PaddleOp]) -> set[Varying]:
    lists = (value if isinstance(value, list) else [value] for op in ops for value in op.attrs.values())
    return {number for each in lists for number in each if isinstance(number, Varying)}


class SizeFinder:
    """Finds the expression for a `Varying`, from the sides of the tensors that have been read so far."""

    def __init__(self, draft: Draft, traces: Sequence[Trace]) -> None:
        self._draft, self._images = draft, [image_sides(each.image) for each in traces]
        self._sides: dict[tuple[int, ...], Expr] = {}  # the first side that has these values in the traces
        self._met: set[Expr] = set()
        self._found: dict[Varying, Dim] = {}

    def __call__(self, number: Varying) -> Dim:
        if number not in self._found:
            self._found[number] = self._search(number.values)
        return self._found[number]

    def _search(self, values: tuple[Any, ...]) -> Dim:
        for side in (side for shape in self._draft.shapes.values() for side in shape):
            if isinstance(side, Expr) and side not in self._met:
                self._met.add(side)
                self._sides.setdefault(tuple(evaluate(side, image) for image in self._images), side)
        if values in self._sides:
            return self._sides[values]
        if all(math.isfinite(value) and value % 1 == 0 for value in values):
            values = tuple(map(int, values))
            for formula, operands in self._candidates(values):
                if all(formula(*column) == value for value, *column in zip(values, *operands, strict=True)):
                    return self._sides.setdefault(values, formula(*map(self._sides.get, operands)))
        raise UnknownSize("a number follows the image's size by no formula that we know; use paddle.shape")

    def _candidates(self, values: tuple[int, ...]) -> Iterator[tuple[Callable[..., Any], Sequence[Any]]]:
        """Formulas with the sides that they take, the simplest and the latest first."""
        sides = [side for side in reversed(self._sides) if all(side)]
        batch, heights, widths = (
            [side for side in sides if sides_in(self._sides[side]) == {kind}]
            for kind in ("batch", "height", "width")
        )
        batch = [side for side in batch if self._sides[side] == BATCH]
        for factors in (
            *zip(sides),
            *product(heights, widths),
            *product(batch, sides),
            *product(batch, heights, widths),
        ):
            times, rest = divmod(values[0], math.prod(side[0] for side in factors))
            if not rest:
                yield (lambda *each, times=times: times * math.prod(each)), factors
        for side in sides:
            yield (lambda x, more=values[0] - side[0]: x + more), [side]
        for side, by in product(sides, range(2, _LONGEST_STRIDE + 1)):
            for formula in (_rounded_down, _rounded_up, _next_multiple, _shortfall):
                yield partial(formula, by=by), [side]
        for pair in (pair for group in (heights, widths) for pair in product(group, group)):
            for formula in (lambda x, y: y - x, lambda x, y: (y - x) // 2, lambda x, y: (y - x + 1) // 2):
                yield formula, pair
        for side, ratio in product(sides, _RATIOS):
            yield (lambda x, ratio=ratio: math.floor(x * ratio)), [side]


def _rounded_down(side: Dim, by: int) -> Dim:
    return side // by


def _rounded_up(side: Dim, by: int) -> Dim:
    return (side + by - 1) // by


def _next_multiple(side: Dim, by: int) -> Dim:
    return _rounded_up(side, by) * by


def _shortfall(side: Dim, by: int) -> Dim:
    return _next_multiple(side, by) - side
