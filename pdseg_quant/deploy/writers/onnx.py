"""A frozen Graph in standard ONNX operators, with quantizers as QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from onnx import ModelProto, TensorProto, helper

from pdseg_quant.deploy.writers.base import LABELS, PACKED_BITS, SCORES
from pdseg_quant.deploy.writers.onnx_operators import OnnxOperators
from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, Grid, Node, Weights
from pdseg_quant.graph.grids import FLOAT_MAX
from pdseg_quant.graph.layout import CHANNELS_FIRST
from pdseg_quant.quant.weights_only import gains_in_weights

f32 = np.float32


class OnnxWriter(OnnxOperators):
    @cached_property
    def gains_in_weights(self) -> dict[str, Node]:
        return gains_in_weights(self.graph)

    def model(self) -> ModelProto:
        manifest, channels = self.manifest, self.graph.channels
        height, width = manifest.size[::-1] if manifest.fixed_size else ("height", "width")
        if manifest.end_to_end:
            image = helper.make_tensor_value_info(
                INPUT, TensorProto.UINT8, ["batch", height, width, channels]
            )
        else:
            image = helper.make_tensor_value_info(
                INPUT, TensorProto.FLOAT, ["batch", channels, height, width]
            )
        self.values[INPUT] = self.normalized() if manifest.end_to_end else INPUT
        for node in self.graph.nodes:
            self.builder.layer = node.name
            self.write_node(node)
        scores, shape = self.result(), self.shapes[self.graph.outputs[0]]
        sides = [f"output_axis{axis}" for axis in range(2, len(shape))]
        if manifest.end_to_end:
            self.op("Cast", self.op("ArgMax", scores, axis=1, keepdims=0), to=TensorProto.UINT8, out=LABELS)
            result = helper.make_tensor_value_info(LABELS, TensorProto.UINT8, ["batch", *sides])
        else:
            self.op("Identity", scores, out=SCORES)
            result = helper.make_tensor_value_info(SCORES, TensorProto.FLOAT, ["batch", shape[1], *sides])
        return self.builder.model(image, result)

    def result(self) -> str:
        return self.values[self.graph.outputs[0]]

    def normalized(self) -> str:
        factor, offset = self.normalization()
        pixels = self.op("Transpose", self.op("Cast", INPUT, to=TensorProto.FLOAT), perm=CHANNELS_FIRST)
        return self.op("Add", self.op("Mul", pixels, factor[:, None, None]), offset[:, None, None])

    # Quantizers and layers

    def write_quantize(self, node: Node, x: str) -> str:
        grid = self.graph.grid(node)
        if node.attrs["bits"] < 8:
            x = self.op("Clip", x, f32(grid.low * grid.scale), f32(grid.high * grid.scale))
        return self.op(
            "DequantizeLinear",
            self.op("QuantizeLinear", x, *self.coding(grid)),
            *self.coding(grid),
            out=node.name,
        )

    def rounded_in_float(self, node: Node, x: str) -> str:
        grid = self.graph.grid(node)
        integers = self.op("Round", self.op("Mul", x, f32(1 / grid.scale)))
        clipped = self.op("Clip", integers, f32(grid.low), f32(grid.high))
        return self.op("Mul", clipped, f32(grid.scale), out=node.name)

    def fence(self, x: str, out: str = "") -> str:
        """A copy, across which no runtime carries integers or their scales."""
        return self.op("Max", x, f32(-FLOAT_MAX), out=out)

    def coding(self, grid: Grid) -> tuple[np.generic, np.generic]:
        """The scale and the zero point. Signed grids are stored as uint8 too.

        With int8, ONNX Runtime is much slower on x86, and OpenVINO joins signed and unsigned tensors wrongly.
        """
        return f32(grid.scale), np.uint8(grid.zero_point)

    def parameters(self, node: Node, arrays: Weights) -> list[str]:
        """The layer's weight and, if it has one, its bias."""
        constant, grid = self.builder.constant, self.grid_of(node.inputs[0])
        if (scale := arrays.get("weight_scale")) is None:
            weight = constant("weight", arrays["weight"])
        else:
            integers = self._stored(arrays["weight"], node.attrs["weight_bits"])
            axis = OUTPUT_CHANNEL_AXIS[node.op]
            if grid is None:  # the layer runs in float, and runtimes compute these two once, on loading
                along = constant("weight_scale", scale.reshape(-1, *[1] * (arrays["weight"].ndim - 1 - axis)))
                weight = self.op("Mul", self.op("Cast", integers, to=TensorProto.FLOAT), along)
            else:
                coding = constant("weight_scale", scale), np.zeros(scale.shape, np.int8)
                weight = self.op("DequantizeLinear", integers, *coding, axis=axis)
        if "bias" not in arrays:
            return [weight]
        if scale is None or grid is None:
            return [weight, constant("bias", arrays["bias"])]
        step = f32(grid.scale) * scale
        steps = np.rint(arrays["bias"] / step.astype(np.float64)).astype(np.int32)
        return [weight, self.op("DequantizeLinear", constant("bias", steps), step, axis=0)]

    def _stored(self, integers: np.ndarray, bits: int) -> str:
        """Kernels read int8. Runtimes compute the Cast once, on loading, and then fuse as for any int8."""
        if bits > PACKED_BITS:
            return self.builder.constant("weight", integers)
        packed = integers.astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
        return self.op("Cast", self.builder.constant("weight", packed), to=TensorProto.INT8)

    def write_conv(self, node: Node, x: str) -> str:
        return self.convolve(node, x, self.arrays(node))

    def convolve(self, node: Node, x: str, arrays: Weights) -> str:
        attrs = {name: node.attrs[name] for name in ("strides", "pads", "dilations")}
        attrs |= {"group": node.attrs["groups"], "kernel_shape": arrays["weight"].shape[2:]}
        weight, *bias = self.parameters(node, arrays)
        if gain := self.gains_in_weights.get(node.name):  # runtimes compute this product once, on loading
            x, factors = map(self.values.__getitem__, gain.inputs)
            weight = self.op("Mul", weight, factors)
        return self.op("Conv", x, weight, *bias, out=node.name, **attrs)

    def write_conv_transpose(self, node: Node, x: str) -> str:
        arrays = self.arrays(node)
        attrs = {name: node.attrs[name] for name in ("strides", "pads", "dilations", "output_padding")}
        attrs |= {"group": node.attrs.get("groups", 1), "kernel_shape": arrays["weight"].shape[2:]}
        return self.op("ConvTranspose", x, *self.parameters(node, arrays), out=node.name, **attrs)

    def write_grouped_conv_transpose(self, node: Node, x: str) -> str:
        return self.write_conv_transpose(node, x)

    def write_linear(self, node: Node, x: str) -> str:
        weight, *bias = self.parameters(node, self.arrays(node))
        if not bias:
            return self.op("MatMul", x, weight, out=node.name)
        if len(self.shapes[node.name]) == 2:
            return self.op("Gemm", x, weight, *bias, out=node.name)
        return self.op("Add", self.op("MatMul", x, weight), *bias, out=node.name)
