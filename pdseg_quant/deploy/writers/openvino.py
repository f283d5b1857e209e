"""Standard ONNX, in the forms that OpenVINO reads into its fastest kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers import layouts, onnx_resampling
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.onnx_builder import ints
from pdseg_quant.deploy.writers.spare_channels import with_spare_channels
from pdseg_quant.graph.activations import float_activations
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node, Weights
from pdseg_quant.graph.fusion import AFFINE_OPS
from pdseg_quant.graph.grids import MIN_RANGE
from pdseg_quant.graph.resampling import is_plain
from pdseg_quant.quant.weights_only import integers_pay, without_quantizers

_MOVING = ("reshape", "transpose", "slice", "concat")
_VECTOR = 64  # bytes, at most. A pool with a smaller result gets another kernel.
_FEW_CHANNELS = 64  # with more, a resize is as fast pixel by pixel as by rows
_CARRYING = AFFINE_OPS | {"add", "sub", "mul", "div", "concat", "relu", "avg_pool", "adaptive_avg_pool"}
_ON_FLOATS = AFFINE_OPS | {"hard_swish", "hard_sigmoid", "sigmoid", "clip", "relu6"}


class OpenVinoWriter(OnnxWriter):
    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        graph = layouts.with_tokens_as_pixels(layouts.without_idle_resizes(graph))
        if not integers_pay(graph, manifest.size):
            graph = with_spare_channels(without_quantizers(graph), this_cpu().lanes)
        else:  # plain convs are its fastest integer layers, but for transposed ones with VNNI
            graph = layouts.with_linear_layers_as_convs(graph)
            graph = graph if this_cpu().vnni else layouts.with_upsampling_as_convs(graph)
        graph = layouts.with_zero_taps(layouts.with_strides_as_pools(graph))
        super().__init__(graph, manifest)
        self._in_activations = {node.name for each in float_activations(graph) for node in each.nodes}
        self._carried = graph.behind_quantizers(_CARRYING)  # as far as OpenVINO may carry their integers

    def write(self, node: Node, *inputs: str) -> str:
        if self._must_be_float(node):
            inputs = tuple(map(self.fence, inputs))
        elif not (node.op in _ON_FLOATS or node.name in self._in_activations):
            inputs = tuple(map(self.integers.get, node.inputs, inputs))
        return super().write(node, *inputs)

    def write_quantize(self, node: Node, x: str) -> str:
        """One that OpenVINO would mishandle is plain arithmetic. Integer kernels get its integers."""
        if self.graph.grid(node).scale < MIN_RANGE:  # with a bias folded into them, its limits would meet
            x = self.fence(x)
        if not self._is_mishandled(node):
            return self._as_integers(node, x)
        rounded, other = self.rounded_in_float(node, x), replace(node, name=f"{node.name}:integers")
        self.integers[node.name] = self._as_integers(other, x if self._repeats_grid(node) else rounded)
        return rounded

    def _is_mishandled(self, quantizer: Node) -> bool:
        """By OpenVINO 2026.5, if it is written as a quantizer."""
        readers, source = (
            {each.op for each in self.readers[quantizer.name]},
            self.nodes.get(quantizer.inputs[0]),
        )
        if quantizer.name in self.graph.outputs:  # it would be a pass of its own
            return True
        if readers & {"clip", "relu6"}:  # their limits would be moved onto the grid
            return True
        if source and source.op == "concat":  # a norm would crash, and rows would get several zero points
            return bool(readers & AFFINE_OPS) or self._joins_rows(source)
        if source and source.op in ("relu", "relu6", "hard_swish"):
            source = self.nodes.get(source.inputs[0])
        # It would end a layer's kernel, which can go on through these, or be skipped before an add.
        # A gate's sigmoid would then join the product, and be computed again for each pixel.
        fused = readers in ({"hard_swish"}, {"hard_sigmoid"}, {"sigmoid"}, {"add"})
        fused |= self._in_activations.issuperset(each.name for each in self.readers[quantizer.name])
        return fused and source is not None and source.op in WEIGHTED_OPS

    def _joins_rows(self, concat: Node) -> bool:
        """Or tokens, or anything else but channels."""
        return concat.attrs["axis"] != 1 or len(self.shapes[concat.name]) == 3

    def _must_be_float(self, node: Node) -> bool:
        """Whether OpenVINO 2026.5 would get it wrong, once it has moved integers or a rescaling there."""
        carried = [name in self._carried for name in node.inputs]
        rounded = self.quantizer_after(node.name) is not None
        match node.op:
            case "avg_pool" if rounded:  # its kernel for tiny results skips the rescaling
                return math.prod(self.shapes[node.name]) < _VECTOR
            case "avg_pool" | "adaptive_avg_pool" | "reduce_mean":  # it rounds means, and shifts the padding
                return bool(self._carried) and not rounded
            case "matmul":  # it overflows without VNNI
                return all(carried)
            case "clip" | "relu6" if all(carried):  # it moves their limits onto the grid
                source = self.nodes[node.inputs[0]]
                return source.operator.within_range or source.op == "concat"
            case "relu" if self.grid_of(node.inputs[0]):  # it crashes between a concat and a quantizer
                joined = self.nodes.get(self.nodes[node.inputs[0]].inputs[0])
                return joined is not None and joined.op == "concat"
        return False

    def parameters(self, node: Node, arrays: Weights) -> list[str]:
        weight, *bias = super().parameters(node, arrays)
        if "weight_scale" in arrays and not self.grid_of(node.inputs[0]):
            # With this between, it makes float weights once, on loading, and not in each run.
            weight = self.fence(weight)
        return [weight, *bias]

    def _as_integers(self, quantizer: Node, x: str) -> str:
        """OpenVINO carries integers through a move, and would run a quantizer after it as one more pass."""
        if self._repeats_grid(quantizer):
            return self.op("Identity", x, out=quantizer.name)
        return super().write_quantize(quantizer, x)

    def _repeats_grid(self, quantizer: Node) -> bool:
        source, grid = self.nodes.get(quantizer.inputs[0]), self.graph.grid(quantizer)
        if source is None or source.op not in _MOVING:
            return False
        if source.op == "concat" and (source.attrs["axis"], len(self.shapes[source.name])) != (1, 4):
            return False  # it would get a zero point for each row, which no layer takes
        return all(self.grid_of(name) == grid for name in source.inputs)

    def write_resize(self, node: Node, x: str) -> str:
        """A resize keeps its input's layout, which behind a transpose is slow planes.

        An integer pool takes only channels last, so one of a single pixel brings that layout about.
        """
        (name,) = node.inputs
        if not (self.grid_of(name) and self.quantizer_after(node.name)):
            return super().write_resize(node, x)
        if (source := self.nodes.get(self.nodes[name].inputs[0])) and source.op in ("reshape", "transpose"):
            x = self.op("MaxPool", x, kernel_shape=(1, 1))
        (_, channels, height, _), new_height = self.shapes[name], self.shapes[node.name][2]
        bilinear = node.attrs["mode"] == "bilinear" and is_plain(node.attrs)
        if bilinear and channels <= _FEW_CHANNELS and new_height > height and this_cpu().avx512:
            shapes = self.symbolic[name], self.symbolic[node.name]
            return onnx_resampling.resize_by_rows(self.builder, self.sizes, node, x, *shapes)
        return super().write_resize(node, x)

    def resize_to_image(self, node: Node) -> Callable[..., str]:
        """With AVX-512, its own kernel is faster than the bands."""
        banded = node.attrs["mode"] == "bilinear" and not this_cpu().avx512
        return onnx_resampling.resize_by_bands if banded else super().resize_to_image(node)

    def write_gather(self, node: Node, x: str) -> str:
        """OpenVINO 2026.5 would fold a shuffle of channels into the next conv, the wrong way round."""
        axis, indices = node.attrs["axis"], self.graph.param(node, "indices")
        if axis == 1 and np.array_equal(np.sort(indices), np.arange(node.attrs["length"])):
            x = self.op("Gather", x, np.append(indices, 0), axis=axis)
            return self.op("Slice", x, ints(0), ints(-1), ints(axis), out=node.name)
        return super().write_gather(node, x)

    def write_reduce_max(self, node: Node, x: str) -> str:
        """With a quantizer in its kernel, OpenVINO 2026.5 gets the maximum of floats wrong."""
        if not self.quantizer_after(node.name):
            return super().write_reduce_max(node, x)
        return self.fence(super().write_reduce_max(replace(node, name=""), x), node.name)

    def write_hard_sigmoid(self, node: Node, x: str) -> str:
        """Spelt out, it joins the kernel of the layer before it."""
        (name,) = node.inputs
        if not self.graph.quantized or (self.grid_of(name) and name not in self.integers):
            return self.write_plain(node, x)
        slope, offset = (np.float32(node.attrs[name]) for name in ("slope", "offset"))
        ramp = self.op("Add", self.op("Mul", x, slope), offset)
        return self.op("Clip", ramp, np.float32(0), np.float32(1), out=node.name)

    def write_avg_pool(self, node: Node, x: str) -> str:
        """The integer kernel would count the padding as the integer 0, not as the zero point."""
        grid, (top, left, bottom, right) = self.grid_of(node.inputs[0]), node.attrs["pads"]
        counts_padding = any(node.attrs["pads"]) and not node.attrs["exclusive"]
        if grid and grid.zero_point and counts_padding and not self._must_be_float(node):
            x, coding = self.op("Pad", x, ints(0, 0, top, left, 0, 0, bottom, right)), self.coding(grid)
            x = self.op("DequantizeLinear", self.op("QuantizeLinear", x, *coding), *coding)
            node = replace(node, attrs={**node.attrs, "pads": (0,) * 4, "exclusive": True})
        return super().write_avg_pool(node, x)
