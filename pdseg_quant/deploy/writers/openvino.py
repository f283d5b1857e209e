"""Standard ONNX, in the forms that OpenVINO reads into its fastest kernels."""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers import layouts
from pdseg_quant.deploy.writers.float_regions import in_float_if_faster
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.onnx_builder import ints
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.fusion import AFFINE_OPS


class OpenVinoWriter(OnnxWriter):
    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        graph = in_float_if_faster(layouts.without_idle_resizes(graph), manifest.size)
        super().__init__(layouts.with_tokens_as_pixels(graph), manifest)

    def write_quantize(self, node: Node, x: str) -> str:
        # No kernel reads the output's integers. As arithmetic, its rounding fuses into the last layer.
        if node.name in self.graph.outputs:
            return self.rounded_in_float(node, x)
        # As a quantizer, this one would end the layer's kernel, which can go on through the hard-swish.
        if self._ends_a_layer(node) and {each.op for each in self.readers[node.name]} == {"hard_swish"}:
            return self.rounded_in_float(node, x)
        # OpenVINO 2026.5 crashes on a norm that reads a concat's integers, as DenseNet's do.
        if self._follows_concat(node.name) and {each.op for each in self.readers[node.name]} <= AFFINE_OPS:
            return self.rounded_in_float(node, x)
        # Where OpenVINO fuses a layer with its residual add, it skips the rounding between them.
        summed = self._ends_a_layer(node) and (reader := self.only_reader(node.name)) and reader.op == "add"
        # Version 2026.5 would move it before a concat of tokens, and give each a zero point of its own.
        if summed or (self._follows_concat(node.name) and len(self.shapes[node.name]) == 3):
            x = self.builder.rename(self.rounded_in_float(node, x), f"{node.name}:rounded")
        return super().write_quantize(node, x)

    def write(self, node: Node, *inputs: str) -> str:
        if node.op in AFFINE_OPS and self._follows_concat(name := node.inputs[0]):
            quantizer = self.nodes[name]
            if any(each.op not in AFFINE_OPS for each in self.readers[name]):  # those keep the integers
                own = replace(quantizer, name=f"{node.name}:rounded")
                inputs = (self.rounded_in_float(own, self.values[quantizer.inputs[0]]),)
        return super().write(node, *inputs)

    def _follows_concat(self, name: str) -> bool:
        source = self.nodes.get(self.nodes[name].inputs[0]) if self.grid_of(name) else None
        return source is not None and source.op == "concat"

    def write_avg_pool(self, node: Node, x: str) -> str:
        """The integer kernel would count the padding as the integer 0, not as the zero point."""
        grid, (top, left, bottom, right) = self.grid_of(node.inputs[0]), node.attrs["pads"]
        if grid and grid.zero_point and any(node.attrs["pads"]) and not node.attrs["exclusive"]:
            x, coding = self.op("Pad", x, ints(0, 0, top, left, 0, 0, bottom, right)), self.coding(grid)
            x = self.op("DequantizeLinear", self.op("QuantizeLinear", x, *coding), *coding)
            node = replace(node, attrs={**node.attrs, "pads": (0,) * 4, "exclusive": True})
        return super().write_avg_pool(node, x)

    def _ends_a_layer(self, quantizer: Node) -> bool:
        source = self.nodes.get(quantizer.inputs[0])
        if source and source.op in ("relu", "relu6", "hard_swish"):
            source = self.nodes.get(source.inputs[0])
        return source is not None and source.op in WEIGHTED_OPS
