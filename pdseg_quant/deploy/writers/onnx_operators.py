"""The operators that have no weights to quantize, in standard ONNX."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from onnx import TensorProto

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers import onnx_resampling
from pdseg_quant.deploy.writers.base import Writer
from pdseg_quant.deploy.writers.onnx_builder import OnnxBuilder, ints
from pdseg_quant.deploy.writers.sizes import SizeWriter
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.pieces import piece_of
from pdseg_quant.graph.resampling import is_plain
from pdseg_quant.graph.sizes import SIDES

f32 = np.float32


class OnnxOperators(Writer):
    title = "ONNX"
    refused = frozenset({"input"})
    # ONNX's operator, and its name for each attr.
    plain: ClassVar[dict[str, tuple[str, dict[str, str]]]] = {
        "relu": ("Relu", {}),
        "hard_swish": ("HardSwish", {}),
        "sigmoid": ("Sigmoid", {}),
        "hard_sigmoid": ("HardSigmoid", {"slope": "alpha", "offset": "beta"}),
        "leaky_relu": ("LeakyRelu", {"slope": "alpha"}),
        "elu": ("Elu", {"alpha": "alpha"}),
        "softplus": ("Softplus", {}),
        "tanh": ("Tanh", {}),
        "erf": ("Erf", {}),
        "exp": ("Exp", {}),
        "log": ("Log", {}),
        "sqrt": ("Sqrt", {}),
        "abs": ("Abs", {}),
        "add": ("Add", {}),
        "sub": ("Sub", {}),
        "mul": ("Mul", {}),
        "div": ("Div", {}),
        "maximum": ("Max", {}),
        "minimum": ("Min", {}),
        "matmul": ("MatMul", {}),
        "softmax": ("Softmax", {"axis": "axis"}),
        "log_softmax": ("LogSoftmax", {"axis": "axis"}),
        "concat": ("Concat", {"axis": "axis"}),
        "transpose": ("Transpose", {"perm": "perm"}),
    }

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(graph, manifest)
        self.builder = OnnxBuilder()
        self.op = self.builder.op
        self.sizes = SizeWriter(
            self._side_of_image,
            lambda sizes: self.builder.constant("size", ints(*sizes)),
            lambda kind, a, b: self.op(kind.capitalize(), a, b),
            lambda parts: self.op("Concat", *parts, axis=0),
        )

    def _side_of_image(self, side: str) -> str:
        axis = ((0, 1, 2) if self.manifest.end_to_end else (0, 2, 3))[SIDES.index(side)]
        return self.op("Shape", INPUT, start=axis, end=axis + 1)

    def write_plain(self, node: Node, *inputs: str) -> str:
        kind, names = self.plain[node.op]
        number: Any = float if node.operator.formula else lambda value: value
        attrs = {theirs: number(node.attrs[ours]) for ours, theirs in names.items()}
        return self.op(kind, *inputs, out=node.name, **attrs)

    def write_constant(self, node: Node) -> str:
        return self.builder.constant("value", self.graph.param(node, "value"))

    def write_opaque(self, node: Node, *inputs: str) -> str:
        sizes = (self.sizes.vector(*each) for each in node.attrs.get("sizes", ()))
        return self.builder.inline(piece_of(self.graph, node), [*inputs, *sizes], node.name)

    # Norms

    def write_batch_norm(self, node: Node, x: str) -> str:
        vectors = (self.graph.param(node, role) for role in ("scale", "offset", "mean", "variance"))
        return self.op("BatchNormalization", x, *vectors, epsilon=float(node.attrs["epsilon"]), out=node.name)

    def write_group_norm(self, node: Node, x: str) -> str:
        groups, shape = node.attrs["groups"], self.symbolic[node.name]
        grouped = self.op("Reshape", x, ints(0, groups, -1))
        unit = np.ones(groups, f32), np.zeros(groups, f32)
        normal = self.op("InstanceNormalization", grouped, *unit, epsilon=float(node.attrs["epsilon"]))
        normal = self.op("Reshape", normal, self.sizes.vector(*shape))
        scale, offset = (
            self.graph.param(node, r).reshape(-1, *[1] * (len(shape) - 2)) for r in ("scale", "offset")
        )
        return self.op("Add", self.op("Mul", normal, scale), offset, out=node.name)

    def write_layer_norm(self, node: Node, x: str) -> str:
        params = (self.graph.param(node, role) for role in ("scale", "offset"))
        axis, epsilon = node.attrs["axis"] - len(self.shapes[node.name]), float(node.attrs["epsilon"])
        return self.op("LayerNormalization", x, *params, axis=axis, epsilon=epsilon, out=node.name)

    # Activations and arithmetic

    def write_relu6(self, node: Node, x: str) -> str:
        return self.op("Clip", x, f32(0), f32(6), out=node.name)

    def write_clip(self, node: Node, x: str) -> str:
        return self.op("Clip", x, f32(node.attrs["low"]), f32(node.attrs["high"]), out=node.name)

    def write_power(self, node: Node, x: str) -> str:
        return self.op("Pow", x, f32(node.attrs["exponent"]), out=node.name)

    def write_gelu(self, node: Node, x: str) -> str:
        """Spelt out, since Gelu needs opset 20. Runtimes fuse it again."""
        op = self.op
        if node.attrs["approximate"]:
            inner = op("Add", x, op("Mul", op("Pow", x, f32(3)), f32(0.044715)))
            gate = op("Tanh", op("Mul", inner, f32(math.sqrt(2 / math.pi))))
        else:
            gate = op("Erf", op("Div", x, f32(math.sqrt(2))))
        return op("Mul", op("Mul", x, f32(0.5)), op("Add", gate, f32(1)), out=node.name)

    def write_scale(self, node: Node, x: str) -> str:
        scale, bias = f32(node.attrs["scale"]), f32(node.attrs["bias"])
        if (scale, bias) == (1, 0):
            return self.op("Identity", x, out=node.name)
        if not bias:
            return self.op("Mul", x, scale, out=node.name)
        return self.op("Add", x if scale == 1 else self.op("Mul", x, scale), bias, out=node.name)

    # Pools and reductions

    def write_max_pool(self, node: Node, x: str) -> str:
        return self._pool("MaxPool", node, x)

    def write_avg_pool(self, node: Node, x: str) -> str:
        """OpenVINO 2026.5 joins a Pad to the pool after it, and would leave its zeros out of the count."""
        exclusive = node.attrs["exclusive"] and (any(node.attrs["pads"]) or node.attrs["ceil_mode"])
        return self._pool("AveragePool", node, x, count_include_pad=int(not exclusive))

    def _pool(self, kind: str, node: Node, x: str, **more: int) -> str:
        attrs = node.attrs
        window = {"kernel_shape": attrs["kernel"], "strides": attrs["strides"], "pads": attrs["pads"]}
        return self.op(kind, x, ceil_mode=int(attrs["ceil_mode"]), out=node.name, **window, **more)

    def write_adaptive_avg_pool(self, node: Node, x: str) -> str:
        if node.attrs["bins"] == (1, 1):
            return self.op("GlobalAveragePool", x, out=node.name)
        sides = map(self.sizes.vector, self.symbolic[node.inputs[0]][2:])
        return onnx_resampling.adaptive_average(self.builder, node, x, *sides)

    def write_reduce_sum(self, node: Node, x: str) -> str:
        return self.op("ReduceSum", x, ints(*node.attrs["axes"]), out=node.name)

    def write_reduce_mean(self, node: Node, x: str) -> str:
        return self.op("ReduceMean", x, axes=node.attrs["axes"], out=node.name)

    def write_reduce_max(self, node: Node, x: str) -> str:
        return self.op("ReduceMax", x, axes=node.attrs["axes"], out=node.name)

    def write_argmax(self, node: Node, x: str) -> str:
        return self.op(
            "Cast", self.op("ArgMax", x, axis=node.attrs["axis"]), to=TensorProto.FLOAT, out=node.name
        )

    # Moving data

    def write_resize(self, node: Node, x: str) -> str:
        to_image = "size" in node.attrs and self.symbolic[node.name][2:] == self.symbolic[INPUT][2:]
        if to_image and is_plain(node.attrs) and not self.quantizer_after(node.name):
            shapes = self.symbolic[node.inputs[0]], self.symbolic[node.name]
            return self.resize_to_image(node)(self.builder, self.sizes, node, x, *shapes)
        return self.write_cubic_resize(node, x)

    def resize_to_image(self, node: Node) -> Callable[..., str]:
        """The form in which this runtime computes it fastest."""
        return onnx_resampling.resize_by_axis

    def write_cubic_resize(self, node: Node, x: str) -> str:
        return onnx_resampling.resize(self.builder, self.sizes, node, x, self.symbolic[node.name])

    def write_reshape(self, node: Node, x: str) -> str:
        return self.op("Reshape", x, self.sizes.vector(*node.attrs["shape"]), out=node.name)

    def write_expand(self, node: Node, x: str) -> str:
        return self.op("Expand", x, self.sizes.vector(*node.attrs["shape"]), out=node.name)

    def write_slice(self, node: Node, x: str) -> str:
        settings = (self.sizes.vector(node.attrs[name]) for name in ("start", "stop", "axis", "step"))
        return self.op("Slice", x, *settings, out=node.name)

    def write_gather(self, node: Node, x: str) -> str:
        return self.op("Gather", x, self.graph.param(node, "indices"), axis=node.attrs["axis"], out=node.name)

    def write_pad(self, node: Node, x: str, *zero: np.generic) -> str:
        mode, pads = node.attrs["mode"], self.sizes.vector(*node.attrs["before"], *node.attrs["after"])
        if mode == "wrap":
            return self._wrapped(node, x)
        return self.op("Pad", x, pads, *zero, mode="constant" if mode == "zeros" else mode, out=node.name)

    def _wrapped(self, pad: Node, x: str) -> str:
        """As slices, since OpenVINO and MNN lack this mode."""
        sides, vector = self.symbolic[pad.inputs[0]], self.sizes.vector
        for axis, (side, before, after) in enumerate(
            zip(sides, pad.attrs["before"], pad.attrs["after"], strict=True)
        ):
            head = [self.op("Slice", x, vector(side - before), vector(side), ints(axis))] if before else []
            tail = [self.op("Slice", x, ints(0), vector(after), ints(axis))] if after else []
            x = self.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
        return self.op("Identity", x, out=pad.name)
