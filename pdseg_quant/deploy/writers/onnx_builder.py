"""Collects ONNX nodes and constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_OPSET, _INT4_OPSET = 17, 21  # no newer than a file needs, so that older runtimes load it


class OnnxBuilder:
    """Names everything after `layer`, so that a profile or a viewer leads back to the network."""

    def __init__(self) -> None:
        self.layer = "image"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names: set[str] = set()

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

    def join(self, *parts: str | Sequence[int]) -> str:
        """A shape made of computed and constant parts."""
        return self.op("Concat", *(part if isinstance(part, str) else ints(*part) for part in parts), axis=0)

    def model(self, image: ValueInfoProto, result: ValueInfoProto) -> ModelProto:
        """Leaves out the nodes that the result does not need, which ONNX Runtime would still run."""
        needed, nodes = {result.name}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "model", [image], [result], constants)
        packed = any(constant.data_type == TensorProto.INT4 for constant in constants)
        opsets = [helper.make_opsetid("", _INT4_OPSET if packed else _OPSET)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="pdseg-quant")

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
