"""Each tensor's height and width in ONNX, as arithmetic on the image's.

A Shape op on an inner tensor would be shorter, but a second reader keeps the kernels around it from fusing.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from pdseg_quant.deploy.writers.onnx_builder import OnnxBuilder, ints
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.shapes import Shape


class Sizes:
    def __init__(
        self, builder: OnnxBuilder, graph: Graph, shapes: dict[str, Shape], channels_last: bool
    ) -> None:
        self._builder, self._graph, self._shapes = builder, graph, shapes
        first = 1 if channels_last else 2
        self.batch = builder.op("Shape", INPUT, start=0, end=1)
        self._sides = {INPUT: builder.op("Shape", INPUT, start=first, end=first + 2)}

    def __getitem__(self, name: str) -> str:
        """The vector [height, width]."""
        if name not in self._sides:
            self._sides[name] = self._builder.op("Shape", name, start=2)
        return self._sides[name]

    def apart(self, name: str) -> tuple[str, str]:
        height, width = (self._builder.op("Gather", self[name], ints(axis)) for axis in (0, 1))
        return height, width

    def planes(self, name: str) -> str:
        """The vector [batch, channels]."""
        per_image, channels = self._shapes[name][:2]
        batch = self.batch if per_image == 1 else self._builder.op("Mul", self.batch, ints(per_image))
        return self._builder.join(batch, [channels])

    def follow(self, node: Node) -> None:
        """Work out the node's size, where a rule gives it. Sizes that nothing reads are not written."""
        attrs, op = node.attrs, self._builder.op
        if node.like:
            self._sides[node.name] = self[node.like]
        elif fixed := attrs.get("size") or attrs.get("bins"):
            self._sides[node.name] = self._builder.constant("size", ints(*fixed))
        elif "factor" in attrs:
            sides = op("Cast", self[node.inputs[0]], to=TensorProto.FLOAT)
            scaled = op("Floor", op("Mul", sides, np.array(attrs["factor"], np.float32)))
            self._sides[node.name] = op("Cast", scaled, to=TensorProto.INT64)
        elif "strides" in attrs:
            self._sides[node.name] = self._windows(node)
        elif node.op not in ("reshape", "transpose", "matmul", "linear"):
            alike = [name for name in node.inputs if self._shapes[name][2:] == self._shapes[node.name][2:]]
            if alike and alike[0] in self._sides:
                self._sides[node.name] = self._sides[alike[0]]

    def _windows(self, node: Node) -> str:
        attrs, op, sides = node.attrs, self._builder.op, self[node.inputs[0]]
        kernel = attrs.get("kernel") or self._graph.param(node, "weight").shape[2:]
        reach = ints(*attrs.get("dilations", (1, 1))) * (ints(*kernel) - 1) + 1
        strides, pads = ints(*attrs["strides"]), ints(*attrs["pads"][:2]) + attrs["pads"][2:]
        if node.op == "conv_transpose":
            return op("Add", op("Mul", sides, strides), reach - strides - pads + attrs["output_padding"])
        offset = pads - reach + strides + (strides - 1) * attrs.get("ceil_mode", False)
        return op("Div", op("Add", sides, offset), strides) if offset.any() or strides.max() > 1 else sides
