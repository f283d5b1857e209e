"""Standard ONNX, in the forms that OpenVINO reads into its fastest kernels."""

from __future__ import annotations

from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.graph.core import Node


class OpenVinoWriter(OnnxWriter):
    def write_quantize(self, node: Node, x: str) -> str:
        """No kernel reads the output's integers. As arithmetic, its rounding fuses into the last layer."""
        if node.name in self.graph.outputs:
            return self.rounded_in_float(node, x)
        return super().write_quantize(node, x)
