"""Collects ONNX nodes and constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, compose, helper, numpy_helper

from pdseg_quant.graph.pieces import inputs_of

_OPSET, _INT4_OPSET = 17, 21  # no newer than a file needs, so that older runtimes load it


class OnnxBuilder:
    """Names everything after `layer`, so that a profile or a viewer leads back to the network."""

    def __init__(self) -> None:
        self.layer = "image"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names: set[str] = set()
        self._opsets = {"": _OPSET}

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

    def needs_opset(self, version: int, domain: str = "") -> None:
        self._opsets[domain] = max(version, self._opsets.get(domain, 0))

    def inline(self, piece: ModelProto, inputs: Sequence[str], out: str) -> str:
        """Add another model's nodes, which then read `inputs` and give `out`."""
        graph = compose.add_prefix_graph(piece.graph, f"{self._unique('piece')}:")
        for own, name in zip(graph.input, inputs, strict=True):
            self.op("Identity", name, out=own.name)
        self._nodes += graph.node
        self._constants += graph.initializer
        for opset in piece.opset_import:
            self.needs_opset(opset.version, opset.domain)
        return self.op("Identity", graph.output[0].name, out=out)

    def model(self, image: ValueInfoProto, *results: ValueInfoProto) -> ModelProto:
        """Leaves out the nodes that the results do not need, which ONNX Runtime would still run."""
        if any(constant.data_type == TensorProto.INT4 for constant in self._constants):
            self.needs_opset(_INT4_OPSET)
        needed, nodes = {result.name for result in results}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                self._move_axes(node)
                needed.update(inputs_of(node))
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "model", [image], results, constants)
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="pdseg-quant")

    def _move_axes(self, node: NodeProto) -> None:
        """From opset 18, a reduction's axes are an input."""
        axes = next((each for each in node.attribute if each.name == "axes"), None)
        if axes and node.op_type.startswith("Reduce") and self._opsets[""] >= 18:
            node.input.append(self.constant("axes", ints(*axes.ints)))
            node.attribute.remove(axes)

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
