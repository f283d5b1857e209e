"""Collects ONNX nodes and constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_OPSET = 17
_IR_VERSION = 8  # the oldest that has this opset, so that older runtimes load the file


class OnnxBuilder:
    """Names everything after `layer`, so that a profile or a viewer leads back to the network."""

    def __init__(self) -> None:
        self.layer = ""
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names: set[str] = set()
        self._sides: dict[tuple[str, int, int], str] = {}

    def op(self, kind: str, *inputs: str | np.ndarray | np.generic, out: str = "", **attrs: Any) -> str:
        """Add a node and return its result's name. An input that is not a name becomes a constant."""
        out = out or self._unique(kind)
        names = [value if isinstance(value, str) else self.constant("constant", value) for value in inputs]
        self._nodes.append(helper.make_node(kind, names, [out], name=out, **attrs))
        return out

    def rename(self, old: str, new: str) -> str:
        for node in self._nodes:
            if node.output[0] == old:
                node.output[0] = node.name = new
            node.input[:] = [new if name == old else name for name in node.input]
        return new

    def constant(self, role: str, value: np.ndarray | np.generic) -> str:
        name = self._unique(role)
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def sides(self, x: str, start: int, end: int) -> str:
        if (x, start, end) not in self._sides:
            self._sides[x, start, end] = self.op("Shape", x, start=start, end=end)
        return self._sides[x, start, end]

    def join(self, *parts: str | Sequence[int]) -> str:
        """A shape made of computed and constant parts."""
        return self.op("Concat", *(part if isinstance(part, str) else ints(*part) for part in parts), axis=0)

    def model(self, image: ValueInfoProto, result: ValueInfoProto) -> ModelProto:
        graph = helper.make_graph(self._nodes, "model", [image], [result], self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="pdseg-quant"
        )

    def _unique(self, role: str) -> str:
        name = stem = f"{self.layer}:{role}"
        count = 1
        while name in self._names:
            count += 1
            name = f"{stem}{count}"
        self._names.add(name)
        return name


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
