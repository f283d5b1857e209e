"""Standard ONNX, in the forms that ONNX Runtime's default options turn into its fastest integer kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers import layouts, onnx_resampling
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.onnx_builder import ints
from pdseg_quant.deploy.writers.spare_channels import with_spare_channels
from pdseg_quant.graph.activations import Activation, float_activations
from pdseg_quant.graph.core import INPUT, Graph, Grid, Node
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.quant.weights_only import integers_pay, without_quantizers

f32 = np.float32
INTEGERS = ":integers"  # after a quantizer's name; a file may have these and not their real values
# Unless its channels are multiples of these, a conv gets a general kernel, several times slower.
_INPUT_CHANNELS, _OUTPUT_CHANNELS = 4, 16
_SHORT_LINE = 128  # a Mul pays for each line that it broadcasts over, so fewer channels go by whole rows
_FINEST_MEAN = 255  # steps of a global pool's result in one step of its input
_MOVING = ("reshape", "transpose", "slice", "gather", "expand", "pad", "max_pool")


class OrtWriter(OnnxWriter):
    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        graph = layouts.without_idle_resizes(graph)
        if integers_pay(graph, manifest.size):
            multiple = _OUTPUT_CHANNELS
        else:
            graph, multiple = without_quantizers(graph), this_cpu().lanes
        graph = with_spare_channels(layouts.with_tokens_as_pixels(graph), multiple)
        folds = partial(_folds, narrow=manifest.target == "x86" and this_cpu().vnni and this_cpu().avx512)
        graph = layouts.with_folded_rows(layouts.with_upsampling_as_convs(graph), folds)
        super().__init__(graph, manifest)
        self._activations = {each.result: each for each in float_activations(graph)}
        self._on_grids = graph.behind_quantizers(())  # the runtime takes a quantizer past a move

    def normalized(self) -> str:
        """By whole rows, since a Mul pays for each pixel whose channels it broadcasts over."""
        batch, channels, height, width = self.symbolic[INPUT]
        factor, offset = (self.op("Tile", each, self.sizes.vector(width)) for each in self.normalization())
        rows = self.op("Cast", self.op("Flatten", INPUT, axis=2), to=TensorProto.FLOAT)
        rows = self.op("Add", self.op("Mul", rows, factor), offset)
        pixels = self.op("Reshape", rows, self.sizes.vector(batch, height, width, channels))
        return self.op("Transpose", pixels, perm=CHANNELS_FIRST)

    # Integers

    def write_node(self, node: Node) -> None:
        """What only moves integers is written on them. The runtime would leave some between casts."""
        moves = node.op in _MOVING or (node.op == "resize" and node.attrs["mode"] == "nearest")
        grid, result = self.grid_of(node.inputs[0]) if moves else None, self.only_reader(node.name)
        if not (grid and result and self.grid_of(result.name) == grid):
            return super().write_node(node)
        x, out = self.integers[node.inputs[0]], result.name + INTEGERS
        if node.op == "reshape" and self.symbolic[node.inputs[0]][2:] == (1, 1):
            # This moves nothing, but lets the pools before it keep their channels last.
            x = self.op("Transpose", x, perm=CHANNELS_LAST)
        if node.op == "resize":
            self.op("Transpose", self._repeated(node, x), perm=CHANNELS_FIRST, out=out)
        else:
            zero = [np.uint8(grid.zero_point)] if node.op == "pad" else []
            self.write(replace(node, name=out), x, *zero)
        self.values[node.name] = self.integers[result.name] = out

    def _repeated(self, resize: Node, x: str) -> str:
        """A nearest resize as copies of whole pixels and rows. The runtime's own goes value by value."""
        x = self.op("Transpose", x, perm=CHANNELS_LAST)
        for axis in (3, 2):
            sides = (self.symbolic[name][axis] for name in (resize.inputs[0], resize.name))
            indices = onnx_resampling.positions(self.builder, self.sizes, resize, axis, *sides)
            x = self.op("Gather", x, self.op("Cast", indices, to=TensorProto.INT64), axis=axis - 1)
        return x

    def write_quantize(self, node: Node, x: str) -> str:
        activation = self._activations.get(node.inputs[0])
        if activation and len(self.shapes[node.name]) == 4 and not self.needs_clip(node):
            self._map_integers(activation.source, node, partial(self._activated, activation, node))
        if node.name not in self.integers:
            grid, out = self.used_grid(node), node.name + INTEGERS
            if self.needs_clip(node):  # a Clip before QuantizeLinear would leave the layer before it in float
                unclipped = self.op("QuantizeLinear", x, *self.coding(grid))
                self._clipped(unclipped, grid, grid.low, grid.high, out)
            else:
                self.op("QuantizeLinear", x, *self.coding(grid), out=out)
            self.integers[node.name] = out
        coding = self.coding(self.graph.grid(node))
        return self.op("DequantizeLinear", self.integers[node.name], *coding, out=node.name)

    def _clipped(self, integers: str, grid: Grid, low: int, high: int, out: str = "") -> str:
        return self.op("Clip", integers, *(np.uint8(grid.zero_point + end) for end in (low, high)), out=out)

    def resize_to_image(self, node: Node) -> Callable[..., str]:
        """A float file keeps the usual form, in which the resize can be read back for training."""
        fast = self.graph.quantized and node.attrs["mode"] == "bilinear"
        return onnx_resampling.resize_into_output if fast else super().resize_to_image(node)

    def write_adaptive_avg_pool(self, node: Node, x: str) -> str:
        """The integer kernel refuses means that are far smaller than its input's steps, as behind a norm."""
        source, result = self.grid_of(node.inputs[0]), self.quantizer_after(node.name)
        if source and result and source.scale > _FINEST_MEAN * self.graph.grid(result).scale:
            x = self.op("Sum", x)
        return super().write_adaptive_avg_pool(node, x)

    # Activations

    def write_relu(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else self.write_plain(node, x)

    def write_relu6(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else super().write_relu6(node, x)

    def write_hard_swish(self, node: Node, x: str) -> str:
        """Its gate is the input's own integers, clipped at the knees and read on another grid."""
        grid, steps = self.grid_of(node.inputs[0]), self.steps_to_knee(node)
        if not (grid and steps and self.quantizer_after(node.name)):
            return self.write_plain(node, x)
        gate = self._clipped(self.integers[node.inputs[0]], grid, -steps, steps)
        gate = self.op("DequantizeLinear", gate, f32(0.5 / steps), np.uint8(grid.zero_point - steps))
        return self.op("Mul", x, gate, out=node.name)

    def write_scale(self, node: Node, x: str) -> str:
        """Between quantizers and after a hard-swish, one table of 256 integers replaces six float passes."""
        swish, result = self.nodes.get(node.inputs[0]), self.only_reader(node.name)
        source = swish and swish.op == "hard_swish" and self.grid_of(swish.inputs[0])
        if swish and source and result and result.op == "quantize" and len(self.shapes[node.name]) == 4:
            values, grid = (np.arange(256) - source.zero_point) * source.scale, self.graph.grid(result)
            for each in (swish, node):
                assert each.operator.formula
                values = each.operator.formula(values, **each.attrs)
            table = np.rint(grid.rounded(values) / grid.scale) + grid.zero_point

            def look_up(pixels: str) -> str:
                indices = self.op("Cast", self.op("Reshape", pixels, ints(-1)), to=TensorProto.INT32)
                return self.op("GatherElements", table.astype(np.uint8), indices)

            self._map_integers(swish.inputs[0], result, look_up)
        return super().write_scale(node, x)

    def _activated(self, activation: Activation, result: Node, pixels: str) -> str:
        # Without Flatten, each of a SiLU's nodes would get a cast of its own, and they would not be fused.
        source = self.graph.grid(self.nodes[activation.source])
        _, channels, _, width = self.symbolic[result.name]
        by_rows = channels < _SHORT_LINE and self.shapes[activation.source][1] == channels
        x = self.op("Flatten", self.op("DequantizeLinear", pixels, *self.coding(source)), axis=3 - by_rows)
        values = {activation.source: x}
        for node in activation.nodes:
            for gain in (self.nodes[name] for name in node.inputs if name not in values):
                factors = self.builder.constant("gain", self.graph.param(gain, "value").ravel())
                values[gain.name] = self.op("Tile", factors, self.sizes.vector(width)) if by_rows else factors
            x = self.write_plain(replace(node, name=""), *map(values.__getitem__, node.inputs))
            values[node.name] = x
        return self.op("QuantizeLinear", x, *self.coding(self.graph.grid(result)))

    def _map_integers(self, source: str, result: Node, function: Callable[[str], str]) -> None:
        """`function` makes the integers of `result`, in any shape, from those of `source` as NHWC.

        Left to itself, the runtime would transpose in front of such nodes and behind them.
        """
        shape = self.sizes.vector(*(self.symbolic[result.name][axis] for axis in CHANNELS_LAST))
        pixels = self.op("Transpose", self.integers[source], perm=CHANNELS_LAST)
        found, out = self.op("Reshape", function(pixels), shape), result.name + INTEGERS
        self.integers[result.name] = self.op("Transpose", found, perm=CHANNELS_FIRST, out=out)

    def write_gelu(self, node: Node, x: str) -> str:
        """Among quantizers, the runtime does not find GELU in its parts."""
        if not self.integers:
            return super().write_gelu(node, x)
        self.builder.needs_opset(20)
        return self.op("Gelu", x, approximate="tanh" if node.attrs["approximate"] else "none", out=node.name)

    # Layers

    def write_conv(self, node: Node, x: str) -> str:
        arrays, grid = self.arrays(node), self.grid_of(node.inputs[0])
        missing = -arrays["weight"].shape[1] % _INPUT_CHANNELS
        dense = "weight_scale" in arrays and node.attrs["groups"] == 1
        if not (grid and missing and dense and self.is_image(node.inputs[0])):
            return super().write_conv(node, self._input_of(node, x))
        # An image whose rows are not folded gets a fourth channel, which meets zero weights.
        padded = self.op("Pad", self.integers[node.inputs[0]], ints(0, 0, 0, 0, 0, missing, 0, 0))
        arrays["weight"] = np.pad(arrays["weight"], [(0, 0), (0, missing), (0, 0), (0, 0)])
        return self.convolve(node, self.op("DequantizeLinear", padded, *self.coding(grid)), arrays)

    def write_conv_transpose(self, node: Node, x: str) -> str:
        return super().write_conv_transpose(node, self._input_of(node, x))

    def write_linear(self, node: Node, x: str) -> str:
        """On tokens it is a Gemm, whose integer kernel adds the bias, and writes integers or floats."""
        grid, shape = self.grid_of(node.inputs[0]), self.symbolic[node.name]
        if not (grid and "weight_scale" in node.params and "bias" in node.params and len(shape) > 2):
            return super().write_linear(node, self._input_of(node, x))
        rows = self.op("Reshape", self.integers[node.inputs[0]], ints(-1, self.shapes[node.inputs[0]][-1]))
        rows = self.op("DequantizeLinear", rows, *self.coding(grid))
        product = self.op("Gemm", rows, *self.parameters(node, self.arrays(node)))
        result = self.quantizer_after(node.name)
        if result is None or self.needs_clip(result):
            return self.op("Reshape", product, self.sizes.vector(*shape), out=node.name)
        integers = self.op("QuantizeLinear", product, *self.coding(self.graph.grid(result)))
        out = result.name + INTEGERS
        self.integers[result.name] = self.op("Reshape", integers, self.sizes.vector(*shape), out=out)
        return product

    def write_opaque(self, node: Node, *inputs: str) -> str:
        """It stays in float too, even if the runtime has an integer kernel for it, as for a 3D conv."""
        return super().write_opaque(node, *(self._input_of(node, x) for x in inputs[:1]), *inputs[1:])

    def _input_of(self, layer: Node, x: str) -> str:
        """The runtime would quantize a float layer between two quantizers. A copy in front prevents that."""
        in_float = "weight_scale" not in layer.params
        return self.op("Sum", x) if in_float and layer.inputs[0] in self._on_grids else x


def _folds(conv: Node, shape: tuple[int, ...], narrow: bool) -> tuple[int, int] | None:
    """An image's few channels are folded to a multiple of 4.

    With `narrow`, filters that fill only one vector take pixels in pairs. That costs a third more products
    and saves two thirds of the taps, so it pays only where products are cheapest. Fours do not pay.
    """
    (filters, channels, _, taps), stride = shape, conv.attrs["strides"][1]
    if taps == 1 or conv.attrs["dilations"][1] > 1:
        return None
    if channels < _INPUT_CHANNELS:
        read = math.lcm(_INPUT_CHANNELS, stride)
        return read, read // stride
    return (2, 2) if narrow and filters <= _OUTPUT_CHANNELS and stride == 1 and taps % 2 else None
