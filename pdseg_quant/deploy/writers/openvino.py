"""Standard ONNX, in the forms that OpenVINO reads into its fastest kernels."""

from __future__ import annotations

from functools import cached_property

from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.graph.core import Node


class OpenVinoWriter(OnnxWriter):
    def write_quantize(self, node: Node, x: str) -> str:
        # No kernel reads the output's integers. As arithmetic, its rounding fuses into the last layer.
        if node.name in self.graph.outputs:
            return self.rounded_in_float(node, x)
        # OpenVINO skips the rounding between a conv and its residual add. That is lost among 8-bit steps,
        # but moves some values of a coarser grid by a whole step.
        reader = self.only_reader(node.name)
        if self._has_coarse_grids and reader and reader.op == "add":
            x = self.builder.rename(self.rounded_in_float(node, x), f"{node.name}:rounded")
        return super().write_quantize(node, x)

    @cached_property
    def _has_coarse_grids(self) -> bool:
        return any(node.op == "quantize" and node.attrs["bits"] < 8 for node in self.graph.nodes)
