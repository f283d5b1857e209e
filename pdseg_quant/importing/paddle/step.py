"""One op of a Paddle Program as it is being read. It is restated as ONNX nodes, which are read at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from pdseg_quant.graph.sizes import Dim, Shape, UnknownSize, sides_in
from pdseg_quant.importing.onnx.constants import Constant, Sizes, Unknown, as_sizes, example_of
from pdseg_quant.importing.onnx.step import Reading, Tensor
from pdseg_quant.importing.paddle.programs import PaddleOp, plain_name
from pdseg_quant.importing.refusals import Unsupported

OPSET = 21
Operand = Tensor | Constant


class Varying(NamedTuple):
    """A number in an op's attrs that differs between traces of a Layer, with its value in each."""

    values: tuple[Any, ...]


class PaddleStep:
    """A setting may be an input or an attr, and is asked for by each of the names that it has had."""

    def __init__(
        self,
        reading: Reading,
        op: PaddleOp,
        name: str,
        read_node: Callable[[NodeProto, str, Sequence[str]], None],
        size_of: Callable[[Varying], Dim],
    ) -> None:
        self.reading, self.draft, self.op, self.name = reading, reading.draft, op, name
        self._read_node, self._size_of = read_node, size_of
        self.x: Any = next(iter(self.operands("x", "input")), None)

    @property
    def shape(self) -> Shape:
        return self.shape_of(self.x)

    def shape_of(self, value: Operand) -> Shape:
        if isinstance(value, Tensor):
            return self.draft.shapes[value.name]
        return example_of(value, self.reading.example).shape

    def operands(self, *slots: str) -> list[Any]:
        """Those in the first of these slots that has any."""
        names = next(filter(None, map(self.op.inputs.get, map(plain_name, slots))), list[str]())
        return [self.reading.values[name] for name in names]

    def operand(self, *slots: str) -> Any:
        return next(iter(self.operands(*slots)), None)

    def attr(self, *names: str, default: Any = None) -> Any:
        attrs = self.op.attrs
        value = next((attrs[name] for name in map(plain_name, names) if name in attrs), default)
        if isinstance(value, list):
            return [self._size_of(each) if isinstance(each, Varying) else each for each in value]
        return self._size_of(value) if isinstance(value, Varying) else value

    def sizes(self, *names: str) -> list[Any]:
        """A vector of numbers, which may follow the image's size. It is empty if it is not given."""
        sizes: list[Any] = []
        for part in self.operands(*names):
            if isinstance(part, Tensor):
                raise Unsupported("it computes a setting from the image or from a parameter")
            if isinstance(part, Unknown):
                raise UnknownSize("it computes a setting from the image's size")
            sizes += [*part.array.flat] if isinstance(part, Sizes) else part.ravel().tolist()
        given = sizes or self.attr(*names, default=[])
        return given if isinstance(given, list) else [given]

    def number(self, *names: str, default: Any = None) -> Any:
        number = next(iter(self.sizes(*names)), default)
        if sides_in(number):
            raise UnknownSize("it computes a setting from the image's size")
        return number

    def onnx(self, kind: str, *inputs: Any, **attrs: Any) -> Any:
        """What an ONNX node gives. A list among its inputs is a vector of sizes, and None is left out."""
        values = self.reading.values
        names = ["" if each is None else f"#{len(values)}.{index}" for index, each in enumerate(inputs)]
        made = f"#{len(values)}"
        for name, each in zip(names, inputs, strict=True):
            if name:
                values[name] = as_sizes(each) if isinstance(each, list) else each
        self._read_node(helper.make_node(kind, names, [made], **attrs), self.name, [made])
        return values[made]

    def add(self, op: str, *inputs: Operand, **attrs: Any) -> Tensor:
        """A node of the Graph, for an operator that ONNX lacks."""
        names = [self.tensor(each).name for each in inputs or [self.x]]
        name = self.draft.add(self.name, op, names, **attrs)
        self.reading.outer[name] = self.reading.outer.get(names[0], 1)
        return Tensor(name)

    def tensor(self, value: Operand) -> Tensor:
        """The value as a node. A constant becomes one."""
        if isinstance(value, Sizes | Unknown):
            raise UnknownSize("it computes a tensor from the image's size")
        if isinstance(value, Tensor):
            return value
        return Tensor(self.draft.constant(f"{self.name}.constant", value), value.dtype)

    def reshape(self, x: Operand, shape: Sequence[Dim]) -> Any:
        return x if self.shape_of(x) == (*shape,) else self.onnx("Reshape", x, [*shape])

    def transpose(self, x: Operand, perm: Sequence[int]) -> Any:
        return self.onnx("Transpose", x, perm=[*perm])

    def scaled(self, x: Operand, scale: float, bias: float = 0.0) -> Any:
        if isinstance(x, Tensor):
            return self.add("scale", x, scale=float(scale), bias=float(bias))
        dtype = example_of(x, self.reading.example).dtype
        return self.onnx("Add", self.onnx("Mul", x, np.array(scale, dtype)), np.array(bias, dtype))


Read = Callable[[PaddleStep], Any]  # gives an Operand, or a list of them


def channels_first(read: Read) -> Read:
    """Lets an op that is read as NCHW take its channels last too."""

    def transposed(step: PaddleStep) -> Any:
        layout, rank = step.attr("data_format", "data_layout", default=""), len(step.shape)
        if rank < 3 or not layout.endswith("C"):
            return read(step)
        step.x = step.transpose(step.x, (0, rank - 1, *range(1, rank - 1)))
        return step.transpose(read(step), (0, *range(2, rank), 1))

    return transposed
