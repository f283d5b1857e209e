"""The Graph that an ONNX file is becoming, and what each of the file's values stands for.

A value is a tensor, which is computed from the image's pixels, or else a constant. Constants may depend on
the image's size. Rather than solve that arithmetic, we do it at several sizes, the probes, and see which
tensor's size it follows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import NodeProto, helper
from onnx.reference import ReferenceEvaluator

from pdseg_quant.graph.core import INPUT, Graph, Node, Weights
from pdseg_quant.graph.shapes import Shape, node_shape
from pdseg_quant.programs.sizes import Unsupported


@dataclass
class Probe:
    shapes: dict[str, Shape]  # by node
    constants: dict[str, np.ndarray] = field(default_factory=dict)  # by the file's name


class Values:
    def __init__(
        self, image: str, image_shapes: Sequence[Shape], constants: Mapping[str, np.ndarray], opset: int
    ) -> None:
        """The first of `image_shapes` must work. The others are dropped if the network cannot take them."""
        self.probes = [Probe({INPUT: shape}, dict(constants)) for shape in image_shapes]
        self.opset = opset
        self.tensors = {image: INPUT}  # the file's name -> the node's
        self.nodes: dict[str, Node] = {}
        self.last_layer = ""
        self._graph = Graph(image_shapes[0][1], (), ())  # collects the weights

    def graph(self, output: str) -> Graph:
        return replace(self._graph, nodes=tuple(self.nodes.values())).computing([self.tensors[output]])

    def shape(self, node: str) -> Shape:
        return self.probes[0].shapes[node]

    def tensor(self, value: str) -> str:
        if value not in self.tensors:
            raise Unsupported("it has a constant where a tensor from the image is needed")
        return self.tensors[value]

    def at_each_size(self, value: str) -> list[np.ndarray]:
        if value in self.tensors:
            raise Unsupported("it computes a weight or a setting from the image")
        return [probe.constants[value] for probe in self.probes]

    def constant(self, value: str) -> np.ndarray:
        first, *others = self.at_each_size(value)
        if not all(other is first or np.array_equal(other, first) for other in others):
            raise Unsupported("it takes a weight or a setting from the image's size")
        return first

    def sized(self, sizes: Sequence[Shape]) -> str | None:
        """The first tensor that has these heights and widths, one pair at each probe."""
        for name in self.probes[0].shapes:
            if [probe.shapes[name][2:] for probe in self.probes] == list(sizes):
                return name
        return None

    def add(
        self,
        name: str,
        op: str,
        inputs: Sequence[str],
        weights: Weights | None = None,
        like: str | None = None,
        **attrs: Any,
    ) -> str:
        stem, count = name, 1
        while name in self.probes[0].shapes:
            count += 1
            name = f"{stem}_{count}"
        self.nodes[name] = Node(name, op, tuple(inputs), attrs, like=like, scope=name)
        if weights:
            self.give(name, weights)
            self.last_layer = name

        def measure(probe: Probe) -> None:
            probe.shapes[name] = node_shape(self._graph, self.nodes[name], probe.shapes)

        self._on_each_probe(measure)
        return name

    def give(self, name: str, weights: Weights) -> None:
        keys = {role: f"{name}.{role}" for role in weights}
        self._graph.weights.update(
            {keys[role]: np.array(array, np.float32, order="C") for role, array in weights.items()}
        )
        self.nodes[name] = replace(self.nodes[name], params={**self.nodes[name].params, **keys})

    def compute(self, node: NodeProto) -> list[np.ndarray]:
        """Run a node that needs at most the shapes of tensors. Gives its first result at each probe."""
        inputs = [value for value in node.input if value]
        takes, gives = ([*map(helper.make_empty_tensor_value_info, names)] for names in (inputs, node.output))
        reference = ReferenceEvaluator(
            helper.make_graph([node], "one", takes, gives), opsets={"": self.opset}
        )

        def run(probe: Probe) -> None:
            blanks = {v: np.empty(probe.shapes[self.tensors[v]], bool) for v in inputs if v in self.tensors}
            feed = {value: blanks[value] if value in blanks else probe.constants[value] for value in inputs}
            probe.constants.update(zip(node.output, map(np.asarray, reference.run(None, feed)), strict=False))

        self._on_each_probe(run)
        return self.at_each_size(node.output[0])

    def _on_each_probe(self, step: Callable[[Probe], None]) -> None:
        step(self.probes[0])
        for probe in self.probes[1:]:
            try:
                step(probe)
            except ValueError:
                self.probes = [other for other in self.probes if other is not probe]
