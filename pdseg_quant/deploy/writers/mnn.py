"""What MNN's converter takes: a float ONNX model, and a table of the trained scales."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers.base import PACKED_BITS
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.pointwise import without_linear_layers
from pdseg_quant.graph.core import INPUT, Graph, Grid, Node, Weights, channel_peaks, weight_limit
from pdseg_quant.graph.freeze import with_real_weights
from pdseg_quant.graph.resampling import is_plain, sampling

_KEPT_IN_FLOAT = {"max_pool", "avg_pool", "adaptive_avg_pool", "resize", "reshape", "transpose"}
_KEPT_IN_FLOAT |= {"maximum", "minimum", "batch_norm", "leaky_relu", "matmul", "clip"}
_INVERSES = {"sub": ("Neg", "add"), "div": ("Reciprocal", "mul")}


class MnnWriter(OnnxWriter):
    """MNN has no quantize op. A tensor is rounded if the table lists it, and the table lists only convs."""

    title = "MNN"
    refused = OnnxWriter.refused | {"opaque", "cubic_resize"}  # MNN 3.6 computes another cubic

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(without_linear_layers(graph, manifest.size), manifest)
        self._in_float = with_real_weights(self.graph)
        self.gains_in_weights = {}  # the converter would round the product anew

    def is_integer(self, node: Node) -> bool:
        return self._has_int8_weights(node) and bool(self.quantizer_after(node.name))

    def _has_int8_weights(self, node: Node) -> bool:
        """With no quantizer after it, such a layer runs in float."""
        return self._keeps_scales(node) and bool(self.grid_of(node.inputs[0]))

    def _has_only_int8_weights(self, node: Node) -> bool:
        """The converter rounds such weights anew, which changes none if each channel reaches its limit."""
        if not self._keeps_scales(node) or self.grid_of(node.inputs[0]):
            return False
        peaks = channel_peaks(node, self.graph.param(node, "weight"))
        return bool(np.isin(peaks, (0, int(weight_limit(node)))).all())

    def _keeps_scales(self, node: Node) -> bool:
        if node.op != "conv" or "weight_scale" not in node.params:
            return False
        return node.attrs["groups"] == 1 or self.graph.is_depthwise(node)  # the converter splits other groups

    @cached_property
    def _tabled(self) -> set[str]:
        layers = [node for node in self.graph.nodes if self.is_integer(node)]
        results = {quantizer.name for node in layers if (quantizer := self.quantizer_after(node.name))}
        return results | {node.inputs[0] for node in layers}

    def _writes_integers(self, name: str) -> bool:
        node, quantizer = self.nodes.get(name), self.quantizer_after(name)
        if node is None or quantizer is None:
            return False
        in_table = self._tabled.issuperset([*node.inputs, quantizer.name])
        return self.is_integer(node) or (node.op == "add" and in_table and not self.needs_clip(quantizer))

    def parameters(self, node: Node, arrays: Weights) -> list[str]:
        real = {role: self._in_float.param(node, role) for role in arrays if role != "weight_scale"}
        return super().parameters(node, real)

    def write_plain(self, node: Node, *inputs: str) -> str:
        """A constant goes second. As the first operand, it makes MNN 3.6 mistake the result's layout."""
        first = self.nodes.get(node.inputs[0])
        if not (first and first.op == "constant" and node.operator.formula and len(inputs) == 2):
            return super().write_plain(node, *inputs)
        constant, x = inputs
        if inverse := _INVERSES.get(node.op):
            x, node = self.op(inverse[0], x), replace(node, op=inverse[1])
        return super().write_plain(node, x, constant)

    def write_resize(self, node: Node, x: str) -> str:
        if node.attrs["mode"] == "nearest" and not is_plain(node.attrs):  # MNN would take other pixels
            raise self.refusal(
                node, "a nearest resize with {} coordinates and {}".format(*sampling(node.attrs))
            )
        return self.write_cubic_resize(node, x)

    def write_quantize(self, node: Node, x: str) -> str:
        (source,) = node.inputs
        if source != INPUT and self.is_implied(self.nodes[source]):
            (source,) = self.nodes[source].inputs
        # The table rounds a float tensor only on its way into an integer kernel.
        for_kernels = all(self._writes_integers(reader.name) for reader in self.readers[node.name])
        by_table = node.name in self._tabled and for_kernels
        rounded_later = node.attrs["bits"] == 8 and (by_table or node.attrs["inherited"])
        if rounded_later and self.is_image(node.name):
            return x
        if (rounded_later or self._writes_integers(source)) and self.only_reader(node.inputs[0]):
            return self.builder.rename(x, node.name)
        return self.rounded_in_float(node, x)

    def write_relu(self, node: Node, x: str) -> str:
        if self.is_implied(node) and self._writes_integers(node.inputs[0]):
            return x
        if self.graph.quantized:  # fused into an int8 sum, a Relu would clip at the integer 0, not at zero
            return self.op("Max", x, np.float32(0), out=node.name)
        return self.write_plain(node, x)

    def write_relu6(self, node: Node, x: str) -> str:
        absorbed = self.is_implied(node) and self._writes_integers(node.inputs[0])
        return x if absorbed else super().write_relu6(node, x)

    def write_softplus(self, node: Node, x: str) -> str:
        """MNN's own stops growing where its exponential would overflow."""
        return self.op("Max", self.op("Softplus", x), x, out=node.name)

    def write_node(self, node: Node) -> None:
        """Keep some operators in float. MNN would spread the scales to them, and on x86 its int8 max-pool,
        maximum and minimum compare wrongly, while its int8 resize truncates, or crashes. A norm would be
        folded into the conv before it, past the rounding, and a leaky ReLU's input clipped as its result.
        A clip's limits would be rounded, and a product of matrices would crash once the image's size changes.
        """
        if not (self.graph.quantized and node.op in _KEPT_IN_FLOAT):
            return super().write_node(node)
        result = self.write(node, *(self.fence(self.values[name]) for name in node.inputs))
        if self.readers[node.name]:
            result = self.fence(self.builder.rename(result, f"{node.name}:unfenced"), node.name)
        self.values[node.name] = result

    def result(self) -> str:
        """Renamed as the output, a tensor would no longer be found in the table."""
        result = super().result()
        return self.fence(result) if self.graph.outputs[0] in self._tabled else result

    def narrow_weights(self) -> list[np.ndarray]:
        """The integer weights that could be stored packed."""
        layers = filter(self.is_integer, self.graph.nodes)
        return [self.graph.param(n, "weight") for n in layers if n.attrs["weight_bits"] <= PACKED_BITS]

    def scale_table(self) -> dict[str, Any]:
        """A listed layer with no quantizer after it differs a little from the trained one. That is allowed
        only in a classifier's last layer, whose weights are much of the file."""
        convs = [node for node in self.graph.nodes if self._has_int8_weights(node)]
        last = [node for node in convs[-1:] if self.shapes[node.name][2:] == (1, 1)]
        layers = [self._layer_entry(node) for node in convs if self.is_integer(node) or node in last]
        for node in filter(self._has_only_int8_weights, self.graph.nodes):
            weight = {"name": node.name, "bits": node.attrs["weight_bits"], "asymmetric": False}
            layers.append({"opName": node.name, "input": [], "output": [], "weight": [weight]})
        return {"version": "0.0.0", "algo": [{"type": "QUANTIZE", "quantParams": {"layer": layers}}]}

    def _layer_entry(self, node: Node) -> dict[str, Any]:
        source, result = self.nodes[node.inputs[0]], self.quantizer_after(node.name)
        scales = self.graph.param(node, "weight_scale").tolist()
        return {
            "opName": result.name if result else node.name,
            "input": [_activation_entry(source.name, self.used_grid(source))],
            "output": [_activation_entry(result.name, self.used_grid(result))] if result else [],
            "weight": [{"name": node.name, "bits": 8, "scales": scales, "clampMin": -127, "clampMax": 127}],
        }


def _activation_entry(name: str, grid: Grid) -> dict[str, Any]:
    zero = (
        0 if grid.low >= -128 and grid.high < 128 else grid.zero_point - 128
    )  # MNN's integers are all signed
    limits = {"zeroPoint": zero, "clampMin": zero + grid.low, "clampMax": zero + grid.high}
    return {"name": name, "bits": 8, "scales": [grid.scale], **limits}
