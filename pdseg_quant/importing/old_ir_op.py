"""One op of Paddle's old IR, and the ONNX graph that it is being added to."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pdseg_quant.graph.core import Weights
from pdseg_quant.paddle_api.old_ir import program_schema as schema

TYPES = {
    schema.VarType.FP32: TensorProto.FLOAT,
    schema.VarType.INT32: TensorProto.INT32,
    schema.VarType.INT64: TensorProto.INT64,
    schema.VarType.UINT8: TensorProto.UINT8,
}
_ATTR_FIELDS = {schema.INT: "i", schema.LONG: "l", schema.FLOAT: "f", schema.FLOAT64: "float64"}
_ATTR_FIELDS |= {schema.STRING: "s", schema.BOOLEAN: "b"}
_ATTR_FIELDS |= {schema.INTS: "ints", schema.LONGS: "longs", schema.FLOATS: "floats"}
_WEIGHT_ENDING = re.compile(r"(\.w_\d+.*|[_/:](weights?|scale|gamma))$")


class Restatement:
    def __init__(self, block: Any, weights: Weights) -> None:
        stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
        self.graph, self.weights = helper.make_graph([], "paddle", [], [], stored), weights
        self.declared = {each.name: each.type.dense_tensor.tensor for each in block.vars}
        self.latest: dict[str, str] = {}  # a Paddle op may overwrite a variable; an ONNX node may not


class OldOp:
    def __init__(self, made: Restatement, message: Any) -> None:
        self._made = made
        self.kind: str = message.type
        self.slots = {slot.parameter: [*slot.arguments] for slot in message.inputs if slot.arguments}
        known = (attr for attr in message.attrs if attr.type in _ATTR_FIELDS)
        self.attrs = {attr.name: getattr(attr, _ATTR_FIELDS[attr.type]) for attr in known}

    def inputs(self, *slots: str) -> list[str]:
        return [self._made.latest.get(name, name) for slot in slots for name in self.slots.get(slot, [])]

    def input(self, *slots: str) -> str:
        """The first in these slots, or "" if they are empty."""
        return next(iter(self.inputs(*slots)), "")

    def declared(self, slot: str) -> Any:
        """The `dims` and `data_type` of an input."""
        return self._made.declared[self.slots[slot][0]]

    def node(self, kind: str, *inputs: str | np.ndarray | np.generic, **attrs: Any) -> str:
        """Add an ONNX node and name its result. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"%{len(self._made.graph.node)}"
        self._made.graph.node.append(helper.make_node(kind, names, [result], **attrs))
        return result

    def layer(self, kind: str, x: str, *slots: str, **attrs: Any) -> str:
        """A node named after the weight in the first of its slots."""
        weight = self.input(slots[0])
        name = _WEIGHT_ENDING.sub("", weight) if weight in self._made.weights else ""
        return self.node(kind, x, *map(self.input, slots), name=name, **attrs)

    def _constant(self, value: np.ndarray | np.generic) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(value)))
