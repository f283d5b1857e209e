"""Standard ONNX, in the forms that OpenVINO reads into its fastest kernels."""

from __future__ import annotations

from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.graph.core import WEIGHTED_OPS, Node


class OpenVinoWriter(OnnxWriter):
    def write_quantize(self, node: Node, x: str) -> str:
        # No kernel reads the output's integers. As arithmetic, its rounding fuses into the last layer.
        if node.name in self.graph.outputs:
            return self.rounded_in_float(node, x)
        # Where OpenVINO fuses a layer with its residual add, it skips the rounding between them.
        if self._ends_a_layer(node) and (reader := self.only_reader(node.name)) and reader.op == "add":
            x = self.builder.rename(self.rounded_in_float(node, x), f"{node.name}:rounded")
        return super().write_quantize(node, x)

    def _ends_a_layer(self, quantizer: Node) -> bool:
        source = self.nodes.get(quantizer.inputs[0])
        if source and source.op in ("relu", "relu6", "hard_swish"):
            source = self.nodes.get(source.inputs[0])
        return source is not None and source.op in WEIGHTED_OPS
