"""One node of an ONNX file as it is being read, and the state of the reading around it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import Shape, UnknownSize, evaluate, sides_in
from pdseg_quant.importing.onnx.constants import Constant, Sizes, Unknown, attributes
from pdseg_quant.importing.refusals import Unsupported

FLOAT = np.dtype(np.float32)
# These take a Layer's parameters as their weights. To any other operator a parameter is a tensor.
_WEIGHTED = {"Conv", "ConvTranspose", "MatMul"}
_WEIGHTED |= {f"{kind}Normalization" for kind in ("Batch", "Instance", "Group", "Layer")}


class Tensor(NamedTuple):
    """A value that is a node of the Graph. There it is float32, whatever it is in the file."""

    name: str
    dtype: np.dtype = FLOAT


@dataclass
class Reading:
    draft: Draft
    opsets: dict[str, int]
    example: dict[str, int]  # a batch, a height and a width that the file takes
    one_batch: bool  # it takes no other batch size, so its constants have this one in them
    one_size: bool  # the same for the height and width, although the draft's vary
    may_guess: bool  # whether such constants may then be taken to follow the image
    guessed: list[str] = field(default_factory=list)  # the nodes where they were
    values: dict[str, Tensor | Constant] = field(default_factory=dict)  # by the file's name
    producers: dict[str, NodeProto] = field(default_factory=dict)
    # For a tensor whose batch axis is (outer, batch, inner) joined, the first of those, if it is not 1.
    outer: dict[str, int] = field(default_factory=dict)

    def at_example(self, sizes: Any) -> Any:
        return evaluate(sizes, self.example)


class Step:
    def __init__(self, reading: Reading, node: NodeProto, name: str) -> None:
        self.reading, self.draft, self.node, self.name = reading, reading.draft, node, name
        self.kind, self.attrs, self.opset = node.op_type, attributes(node), reading.opsets[""]
        self.inputs = [reading.values[value] if value else None for value in node.input]
        self._keys: dict[str, str] = {}  # of the parameters among `weights`, by role

    @property
    def x(self) -> str:
        return self.tensor(0)

    @property
    def shape(self) -> Shape:
        """Of the first input."""
        return self.draft.shapes[self.x]

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = self.draft.add(self.name, op, inputs or [self.x], **attrs)
        for role in self._keys.keys() & attrs.get("weights", ()):
            self.draft.adopt(name, role, self._keys[role])
        return name

    def helper(self, op: str, *inputs: str, **attrs: Any) -> str:
        """A node on the way to this step's result."""
        return self.draft.add(f"{self.name}.{op}", op, inputs or [self.x], **attrs)

    def reshape(self, x: str, shape: Shape) -> str:
        return x if self.draft.shapes[x] == shape else self.draft.reshape(f"{self.name}.reshape", x, shape)

    def has(self, index: int) -> bool:
        value = self.inputs[index] if index < len(self.inputs) else None
        return value is not None and not (isinstance(value, np.ndarray) and value.size == 0)

    def is_tensor(self, index: int) -> bool:
        return isinstance(self.inputs[index], Tensor) and not self._key(index)

    def _key(self, index: int) -> str | None:
        """Of the parameter that this layer has as that input."""
        value = self.inputs[index]
        is_weight = index > 0 and self.kind in _WEIGHTED and isinstance(value, Tensor)
        return self.draft.parameter_behind(value.name) if is_weight else None  # type: ignore[union-attr]

    def tensor(self, index: int) -> str:
        """That input as a node. A constant becomes one."""
        if not isinstance(value := self.inputs[index], Tensor):
            array = self.constant(index)
            value = self.inputs[index] = Tensor(
                self.draft.constant(f"{self.name}.constant", array), array.dtype
            )
        return value.name

    def constant(self, index: int) -> np.ndarray:
        value = self.inputs[index]
        if key := self._key(index):
            return self.draft.weights[key].reshape(self.draft.shapes[self.tensor(index)])
        if isinstance(value, Sizes | Unknown):
            raise UnknownSize("it computes a weight or a setting from the image's size")
        if not isinstance(value, np.ndarray):
            raise Unsupported("it computes a weight or a setting from the image")
        return value

    def weights(self, *roles: str) -> dict[str, np.ndarray]:
        """The constant inputs that follow the first."""
        given = {role: index for index, role in enumerate(roles, 1) if self.has(index)}
        self._keys = {role: key for role, index in given.items() if (key := self._key(index))}
        return {role: self.constant(index) for role, index in given.items()}

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """An attribute in old opsets, and an input in newer ones."""
        return self.constant(index).tolist() if self.has(index) else self.attrs.get(name, default)

    def sizes(self, name: str, index: int) -> list[Any]:
        """The same for a vector that may follow the image's size. It is empty if it is not given."""
        if self.has(index) and isinstance(value := self.inputs[index], Sizes):
            return [*value.array.flat]
        return np.ravel(self.setting(name, index, [])).tolist()

    def axis(self, axis: int, x: str | None = None) -> int:
        """The axis counted from 0. The step works along it, so it must not hold the batch."""
        shape = self.draft.shapes[x or self.x]
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"it has no axis {axis}")
        if axis % len(shape) == batch_axis(shape):
            raise Unsupported("it works along the batch axis")
        return axis % len(shape)

    def assumes_size(self) -> None:
        """Note that a constant here stands for the image's size, in a file that takes one size alone."""
        if not self.reading.may_guess:
            raise UnknownSize("its constants hold for one size")
        self.reading.guessed.append(self.name)


def follows_size(sizes: Any) -> bool:
    return bool(sides_in(sizes) - {"batch"})
