"""Standard ONNX, in the forms that ONNX Runtime's default options turn into its fastest integer kernels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.onnx_builder import ints
from pdseg_quant.graph.core import INPUT, Graph, Node, Weights

# Unless its channels are multiples of these, a dense conv gets a general kernel, several times slower.
_INPUT_CHANNELS, _OUTPUT_CHANNELS = 4, 16


class OrtWriter(OnnxWriter):
    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(graph, manifest)
        self._last_quantizer = next((node for node in graph.nodes[::-1] if node.op == "quantize"), None)
        self._widened: set[str] = set()  # quantizers whose input has spare channels

    def write_quantize(self, node: Node, x: str) -> str:
        integers = self._rounded(node, x)
        if node.name in self._widened:
            channels = ints(self.shapes[node.name][1])
            integers = self.op("Slice", integers, ints(0), channels, ints(1))
        self.integers[node.name] = integers
        return self.op("DequantizeLinear", integers, *self.coding(self.graph.grid(node)), out=node.name)

    def _rounded(self, quantizer: Node, x: str) -> str:
        grid = self.used_grid(quantizer)
        scale, zero = self.coding(grid)
        integers = self.op("QuantizeLinear", x, scale, zero)
        if not self.needs_clip(quantizer):
            return integers
        # A Clip before QuantizeLinear would leave the layer before it in float.
        return self.op("Clip", integers, np.uint8(zero.item() + grid.low), np.uint8(zero.item() + grid.high))

    def write_relu(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else self.write_plain(node, x)

    def write_relu6(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else super().write_relu6(node, x)

    def write_conv(self, node: Node, x: str) -> str:
        arrays = self.arrays(node)
        if "weight_scale" not in arrays or node.attrs["groups"] > 1:
            return super().write_conv(node, self._input_of(node, x))
        source, result = self.nodes[node.inputs[0]], self.quantizer_after(node.name)
        if result and self.is_image(source.name):
            fold = self._folded if _is_wide_stem(node, arrays["weight"]) else self._padded
            node, integers, arrays["weight"] = fold(node, source, arrays["weight"])
            x = self.op("DequantizeLinear", integers, *self.coding(self.graph.grid(source)))
        # Only for the class scores: between layers, cutting the spare channels off costs more than it saves.
        if result and result is self._last_quantizer and len(arrays["weight"]) % _OUTPUT_CHANNELS:
            arrays = _with_spare_filters(arrays)
            self._widened.add(result.name)
        return self.convolve(node, x, arrays)

    def _padded(self, stem: Node, quantizer: Node, weight: np.ndarray) -> tuple[Node, str, np.ndarray]:
        """Give the image a fourth channel, which meets zero weights."""
        missing = -weight.shape[1] % _INPUT_CHANNELS
        integers = self.integers[quantizer.name]
        if missing:
            integers = self.op("Pad", integers, ints(0, 0, 0, 0, 0, missing, 0, 0))
        return stem, integers, np.pad(weight, [(0, 0), (0, missing), (0, 0), (0, 0)])

    def _folded(self, stem: Node, quantizer: Node, weight: np.ndarray) -> tuple[Node, str, np.ndarray]:
        """Make each 2x2 block of pixels one pixel, so that 7x7 taps on 3 channels become 4x4 taps on 12."""
        odd = [side % 2 for side in self.symbolic[INPUT][2:]]
        even = self.values[INPUT]
        if odd != [0, 0]:
            even = self.op("Pad", even, self.sizes.vector(*[0] * 6, *odd))
        integers = self._rounded(quantizer, self.op("SpaceToDepth", even, blocksize=2))
        filters, channels, kernel, _ = weight.shape
        taps, ahead = kernel // 2 + 1, kernel // 2 % 2  # a zero tap ahead or behind lines the kernel up
        weight = np.pad(weight, [(0, 0), (0, 0), (ahead, 1 - ahead), (ahead, 1 - ahead)])
        blocks = weight.reshape(filters, channels, taps, 2, taps, 2).transpose(0, 3, 5, 1, 2, 4)
        before, after = taps // 2, (taps - 1) // 2
        attrs = {**stem.attrs, "strides": (1, 1), "pads": (before, before, after, after)}
        return replace(stem, attrs=attrs), integers, blocks.reshape(filters, 4 * channels, taps, taps)

    def write_conv_transpose(self, node: Node, x: str) -> str:
        return super().write_conv_transpose(node, self._input_of(node, x))

    def write_linear(self, node: Node, x: str) -> str:
        return super().write_linear(node, self._input_of(node, x))

    def _input_of(self, layer: Node, x: str) -> str:
        """The runtime would quantize a float layer between two quantizers. A copy in front prevents that."""
        in_float = "weight_scale" not in layer.params
        return self.op("Sum", x) if in_float and self.grid_of(layer.inputs[0]) else x


def _is_wide_stem(conv: Node, weight: np.ndarray) -> bool:
    kernel = weight.shape[2]
    geometry = weight.shape[3], conv.attrs["strides"], conv.attrs["dilations"], conv.attrs["pads"]
    return kernel >= 5 and kernel % 2 == 1 and geometry == (kernel, (2, 2), (1, 1), (kernel // 2,) * 4)


def _with_spare_filters(arrays: Weights) -> Weights:
    """Repeat the last filter up to a count that the fast kernel takes."""
    filters = len(arrays["weight"])
    kept = np.minimum(np.arange(filters + -filters % _OUTPUT_CHANNELS), filters - 1)
    return {role: array[kept] for role, array in arrays.items()}
