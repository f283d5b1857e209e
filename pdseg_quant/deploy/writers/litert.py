"""A frozen Graph as a .tflite file for one image of one size, in the forms that XNNPACK takes.

A node between quantizers is one int8 kernel, after LiteRT's 8-bit quantization specification. Any other runs
in float between casts, as it did in training.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, TensorType

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.metadata import file_metadata
from pdseg_quant.deploy.writers import litert_layers as layers
from pdseg_quant.deploy.writers import litert_resampling as resampling
from pdseg_quant.deploy.writers.base import LABELS, SCORES, Writer
from pdseg_quant.deploy.writers.litert_builder import NHWC, LiteRtBuilder, Quantization, Tensor
from pdseg_quant.graph.activations import gained_gates
from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.grids import MAX_KNEE_STEPS

# These kernels write integers on one grid only.
_FIXED = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
_ONLY_FLOAT = {"ABS", "DIV", "EXP", "LOG", "LOG_SOFTMAX", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "SQRT"}
# XNNPACK takes these only in float. LiteRT's own int8 kernels for them take most of a transformer's time.
_FASTER_IN_FLOAT = {"BATCH_MATMUL", "SOFTMAX"}
_LARGEST_RESCALE = 255  # XNNPACK refuses a layer whose sums are multiplied by 256 or more
_SCALING = {*WEIGHTED_OPS, "scale", "batch_norm", "mul", "matmul"}  # other factors count in theirs
_ROOT_OF_6 = math.sqrt(6)


class LiteRtWriter(Writer):
    title = "LiteRT"
    refused = frozenset({"input", "opaque", "erf"})
    # LiteRT's operator, and its name for each attr.
    plain: ClassVar[dict[str, tuple[str, dict[str, str]]]] = {
        "sigmoid": ("LOGISTIC", {}),
        "tanh": ("TANH", {}),
        "gelu": ("GELU", {"approximate": "approximate"}),
        "leaky_relu": ("LEAKY_RELU", {"slope": "alpha"}),
        **{op: (op.upper(), {}) for op in ("exp", "log", "sqrt", "abs")},
        **{op: (op.upper(), {}) for op in ("add", "sub", "mul", "div", "maximum", "minimum")},
    }

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(graph, manifest)
        self.builder = LiteRtBuilder()
        self.op, self.real = self.builder.op, self.builder.real
        self.values: dict[str, Any]  # Tensors
        # An NPU needs a file of integers alone. One with these norms cannot be that, so speed decides.
        is_mixed = any(node.op in ("layer_norm", "group_norm") for node in graph.nodes)
        self._in_float = _ONLY_FLOAT | _FASTER_IN_FLOAT if is_mixed else _ONLY_FLOAT
        # By the gain of each gate that reads integers, its constant.
        gains = (self.nodes[each.gain.name] for each in gained_gates(graph))
        self._gains = {gain.name: gain.inputs[1] for gain in gains if self.grid_of(gain.inputs[0])}

    def model(self, output_names: Sequence[str] = ()) -> bytes:
        """With names, the file has all of the Graph's outputs as they are. Without, it has NHWC scores."""
        builder, image = self.builder, self._input()
        for node in self.graph.nodes:
            builder.layer = node.name
            self.write_node(node)
        outputs = [self.values[name] for name in self.graph.outputs]
        if output_names:
            results = {
                name: builder.laid(x, range(len(x.shape)))
                for name, x in zip(output_names, outputs, strict=True)
            }
        elif self.manifest.end_to_end:
            labels = self._argmax(outputs[0], 1)
            results = {LABELS: self.op("CAST", labels, labels, dtype="uint8")}
        else:
            results = {SCORES: builder.laid(outputs[0], (0, *range(2, len(outputs[0].shape)), 1))}
        return builder.model(image, results, file_metadata(self.manifest))

    def _input(self) -> Tensor:
        quantizer = self.quantizer_after(INPUT)
        rounded = Quantization.of(self.graph.grid(quantizer)) if quantizer else None
        like = Tensor(-1, self.shapes[INPUT], NHWC, rounded)
        if not self.manifest.end_to_end:
            self.values[INPUT] = self.builder.variable(like)
            return self.values[INPUT]
        pixels = self.builder.variable(like.on(Quantization(1, 0)), "uint8")
        signed = self.op("QUANTIZE", like.on(Quantization(1, -128)), pixels)
        self.values[INPUT] = self._affine(signed, *self.normalization(), rounded)
        return pixels

    def _result(self, node: Node, *inputs: Tensor, kind: str = "") -> Quantization | None:
        """That of the node's result, if it is an integer kernel."""
        quantizer = self.quantizer_after(node.name)
        if not quantizer or kind in self._in_float or not all(x.quantization for x in inputs):
            return None
        result = Quantization.of(self.graph.grid(quantizer))
        if node.op not in _SCALING and not all(_can_rescale(x, result) for x in inputs):
            return None
        return result if _FIXED.get(kind, result) == result else None

    def _elementwise(
        self, kind: str, *inputs: Tensor | float, result: Quantization | None = None, **options: Any
    ) -> Tensor:
        """Without a `result` it runs in float. The inputs are broadcast, in the order of the largest."""
        builder = self.builder
        tensors = [x if isinstance(x, Tensor) else builder.floats([x]) for x in inputs]
        shape = np.broadcast_shapes(*(x.shape for x in tensors))
        ranked = [
            builder.reshaped(x, (1,) * (len(shape) - len(x.shape)) + x.shape) if x.shape != (1,) else x
            for x in (tensors if result else map(self.real, tensors))
        ]
        order = max(ranked, key=lambda x: (len(x.shape), math.prod(x.shape))).order
        laid = [builder.laid(x, order) if x.shape != (1,) else x for x in ranked]
        return self.op(kind, Tensor(-1, shape, order, result), *laid, **options)

    def write_plain(self, node: Node, *inputs: Any) -> Any:
        kind, names = self.plain[node.op]
        options = {theirs: node.attrs[ours] for ours, theirs in names.items()}
        return self._elementwise(kind, *inputs, result=self._result(node, *inputs, kind=kind), **options)

    def write_constant(self, node: Node) -> Tensor | None:
        is_filter = node.name in self._gains.values()
        return None if is_filter else self.builder.floats(self.graph.param(node, "value"))

    def write_mul(self, node: Node, x: Tensor, other: Tensor) -> Tensor:
        if node.name not in self._gains:
            return self.write_plain(node, x, other)
        if self.readers[node.name][0].op == "hard_sigmoid":  # which takes the gain in
            return x
        return self._affine(x, self._gain(node.name), 0, self._result(node, x))

    def _gain(self, name: str) -> np.ndarray:
        return self.graph.param(self.nodes[self._gains[name]], "value").ravel().astype(float)

    # Quantizers

    def write_quantize(self, node: Node, x: Tensor) -> Tensor:
        grid = self.used_grid(node)
        if not self._feeds_hard_swish(node):
            x = self._requantized(x, Quantization.of(self.graph.grid(node)))
        assert x.quantization
        zero = x.quantization.zero_point
        return self._clipped(x, zero + grid.low, zero + grid.high)

    def _requantized(self, x: Tensor, result: Quantization) -> Tensor:
        """Between two grids, XNNPACK's QUANTIZE rounds the ratio of the scales to 256ths."""
        if not _can_rescale(x, result):
            return self.op("QUANTIZE", x.on(result), self.real(x))
        return x if x.quantization == result else layers.affine(self.builder, x, 1, 0, result)

    def _clipped(self, x: Tensor, low: int, high: int) -> Tensor:
        for kind, limit, end in (("MAXIMUM", low, -128), ("MINIMUM", high, 127)):
            if limit != end:
                x = self.op(
                    kind, x, x, self.builder.constant(np.array([limit], np.int8), *x.quantization or ())
                )
        return x

    # Layers

    def _layer(self, node: Node, x: Tensor) -> tuple[Tensor, Tensor, layers.Filters]:
        """The layer's input, the description of its NHWC result, and its parameters."""
        arrays, result = self.arrays(node), self._result(node, x)
        weight = np.moveaxis(arrays["weight"], OUTPUT_CHANNEL_AXIS.get(node.op, 1), 0)
        filters = layers.Filters(
            weight, arrays.get("weight_scale"), arrays.get("bias", np.zeros(len(weight)))
        )
        like = Tensor(-1, self.shapes[node.name], NHWC, None)
        if not (result and x.quantization and self._is_integer_layer(node)):
            return self.real(x), like, filters.in_float()
        if self._feeds_hard_swish(self.quantizer_after(node.name)):
            result = result._replace(scale=result.scale / _ROOT_OF_6)
            filters = layers.Filters(weight, arrays["weight_scale"] / _ROOT_OF_6, filters.bias / _ROOT_OF_6)
        return x, like.on(result), filters

    def _is_integer_layer(self, node: Node) -> bool:
        """One whose result was always 0 in calibration has too fine a grid for that."""
        grid, result = self.grid_of(node.inputs[0]), self.quantizer_after(node.name)
        if not (node.op in WEIGHTED_OPS and "weight_scale" in node.params and grid and result):
            return False
        step = grid.scale * self.graph.param(node, "weight_scale").max()
        return step < _LARGEST_RESCALE * self.graph.grid(result).scale

    def write_conv(self, node: Node, x: Tensor) -> Tensor:
        return layers.convolve(self.builder, *self._layer(node, x), node.attrs)

    def write_conv_transpose(self, node: Node, x: Tensor) -> Tensor:
        return layers.convolve_transposed(self.builder, *self._layer(node, x), node.attrs)

    def write_grouped_conv_transpose(self, node: Node, x: Tensor) -> Tensor:
        """As a dense one, with zeros between the groups."""
        x, like, filters = self._layer(node, x)
        groups, channels = node.attrs["groups"], x.shape[1]
        own = np.arange(groups)[:, None] == np.arange(channels) // (channels // groups)
        weight = (own[:, None, :, None, None] * filters.weight).reshape(-1, *filters.weight.shape[1:])
        dense = layers.Filters(weight, None, np.resize(filters.bias, len(weight)))
        return layers.convolve_transposed(self.builder, x, like, dense, node.attrs)

    def write_linear(self, node: Node, x: Tensor) -> Tensor:
        x, like, filters = self._layer(node, x)
        return layers.fully_connected(self.builder, x, filters, like.quantization)

    def write_matmul(self, node: Node, *inputs: Tensor) -> Tensor:
        result, shape = self._result(node, *inputs, kind="BATCH_MATMUL"), self.shapes[node.name]
        laid = (self.builder.laid(x if result else self.real(x), range(len(x.shape))) for x in inputs)
        return self.op("BATCH_MATMUL", Tensor(-1, shape, tuple(range(len(shape))), result), *laid)

    # Norms

    def _affine(self, x: Tensor, gain: Any, bias: Any, result: Quantization | None) -> Tensor:
        """Vectors are along axis 1."""
        if result and _can_rescale(x, result, np.abs(gain).max() / 127):
            return layers.affine(self.builder, x, gain, bias, result)
        for kind, values, neutral in (("MUL", gain, 1), ("ADD", bias, 0)):
            if np.any(values != neutral):
                shape = (-1, *[1] * (len(x.shape) - 2)) if np.ndim(values) else (1,)
                x = self._elementwise(kind, x, self.builder.floats(np.reshape(values, shape)))
        return x

    def write_batch_norm(self, node: Node, x: Tensor) -> Tensor:
        arrays = self.arrays(node)
        gain = arrays["scale"] / np.sqrt(arrays["variance"].astype(float) + node.attrs["epsilon"])
        return self._affine(x, gain, arrays["offset"] - gain * arrays["mean"], self._result(node, x))

    def write_group_norm(self, node: Node, x: Tensor) -> Tensor:
        groups, arrays = node.attrs["groups"], self.arrays(node)
        shape = (x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))
        normal = self._standardized(self.builder.reshaped(x, shape), (2, 3), node.attrs["epsilon"])
        return self._affine(self.builder.reshaped(normal, x.shape), arrays["scale"], arrays["offset"], None)

    def write_layer_norm(self, node: Node, x: Tensor) -> Tensor:
        x = self._standardized(x, range(len(x.shape))[node.attrs["axis"] :], node.attrs["epsilon"])
        scale, offset = (self.builder.floats(self.graph.param(node, role)) for role in ("scale", "offset"))
        return self._elementwise("ADD", self._elementwise("MUL", x, scale), offset)

    def _standardized(self, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
        each = self._elementwise
        centred = each("SUB", x, self._reduced("MEAN", x, axes))
        variance = self._reduced("MEAN", each("MUL", centred, centred), axes)
        return each("MUL", centred, each("RSQRT", each("ADD", variance, epsilon)))

    def write_softmax(self, node: Node, x: Tensor) -> Tensor:
        x = self.builder.ending_in(x, node.attrs["axis"])
        return self._elementwise("SOFTMAX", x, result=self._result(node, x, kind="SOFTMAX"), beta=1.0)

    def write_log_softmax(self, node: Node, x: Tensor) -> Tensor:
        return self._elementwise("LOG_SOFTMAX", self.builder.ending_in(x, node.attrs["axis"]))

    # Activations

    def write_relu(self, node: Node, x: Tensor) -> Tensor:
        if self.is_implied(node):
            return x
        return self._elementwise(node.op.upper(), x, result=self._result(node, x))

    write_relu6 = write_relu

    def write_scale(self, node: Node, x: Tensor) -> Tensor:
        return self._affine(x, node.attrs["scale"], node.attrs["bias"], self._result(node, x))

    def write_clip(self, node: Node, x: Tensor) -> Tensor:
        low, high = node.attrs["low"], node.attrs["high"]
        if result := self._result(node, x):
            return self._clipped(self._requantized(x, result), result.integer(low), result.integer(high))
        return self._elementwise("MINIMUM", self._elementwise("MAXIMUM", x, low), high)

    def write_hard_sigmoid(self, node: Node, x: Tensor) -> Tensor:
        slope, offset, result = node.attrs["slope"], node.attrs["offset"], self._result(node, x)
        if node.inputs[0] in self._gains:
            slope = slope * self._gain(node.inputs[0])
        if result and result.zero_point == -128:
            return self._gate(x, slope, offset, result)
        ramp = self._affine(x, slope, offset, None)
        return self._elementwise("MINIMUM", self._elementwise("RELU", ramp), 1.0)

    def _gate(self, x: Tensor, slope: Any, offset: float, result: Quantization) -> Tensor:
        """The kernel clips at 1, and its unsigned grid at 0."""
        clip = ActivationFunctionType.RELU_N1_TO_1
        return layers.affine(self.builder, x, slope, offset, result, fusedActivationFunction=clip)

    def write_hard_swish(self, node: Node, x: Tensor) -> Tensor:
        """As a gate and a product, which are exact. LiteRT 2.4's int8 HARD_SWISH is not XNNPACK's."""
        source, result = self.nodes.get(node.inputs[0]), self._result(node, x)
        if result and x.quantization and x.quantization.scale >= 3:  # only 0 lies between the knees: a ReLU
            return self._clipped(self._requantized(x, result), result.zero_point, 127)
        if not (result and x.quantization and (knee := self._knee(source))):
            return self._elementwise("HARD_SWISH", x, result=result)
        scale = x.quantization.scale
        if self._feeds_hard_swish(source):
            # x / √6 times clip(x + 3, 0, 6) / √6. The gate's largest integer is its upper end.
            three = self.builder.constant(np.array([knee], np.int8), scale)
            like, relu = x.on(Quantization(scale, 127 - 2 * knee)), ActivationFunctionType.RELU
            gate = self.op("ADD", like, x, three, fusedActivationFunction=relu)
        else:
            gate = self._gate(x, 1 / 6, 0.5, Quantization(scale / 6, -128))
        return self.op("MUL", x.on(result), x, gate)

    def _knee(self, quantizer: Node | None) -> int:
        """How many of its steps make 3, or 0 if that is no whole number whose double fits a byte."""
        if not (quantizer and quantizer.attrs.get("knee")):
            return 0
        steps = quantizer.attrs["knee"] / self.graph.grid(quantizer).scale
        return round(steps) if abs(steps - round(steps)) < 1e-3 and round(steps) <= MAX_KNEE_STEPS else 0

    def _feeds_hard_swish(self, quantizer: Node | None) -> bool:
        """Whether it lies between an integer layer and an integer hard-swish. It then stands for x / √6."""
        if not (quantizer and self._knee(quantizer) and quantizer.inputs[0] != INPUT):
            return False
        layer, reader = self.nodes[quantizer.inputs[0]], self.only_reader(quantizer.name)
        swishes = reader and reader.op == "hard_swish" and self.quantizer_after(reader.name)
        return bool(swishes) and self._is_integer_layer(layer)

    def write_elu(self, node: Node, x: Tensor) -> Tensor:
        each, alpha = self._elementwise, node.attrs["alpha"]
        if alpha == 1:
            return each("ELU", x, result=self._result(node, x))
        return each("ADD", each("RELU", x), each("MUL", each("ELU", each("MINIMUM", x, 0.0)), alpha))

    def write_softplus(self, node: Node, x: Tensor) -> Tensor:
        each = self._elementwise
        decay = each("EXP", each("MUL", each("ABS", x), -1.0))
        return each("ADD", each("RELU", x), each("LOG", each("ADD", decay, 1.0)))

    def write_power(self, node: Node, x: Tensor) -> Tensor:
        return self._elementwise("POW", x, node.attrs["exponent"])

    # Pools and reductions

    def write_max_pool(self, node: Node, x: Tensor) -> Tensor:
        x, (height, width) = self.builder.laid(x, NHWC), node.attrs["kernel"]
        like, (down, across) = replace(x, shape=self.shapes[node.name]), node.attrs["strides"]
        if x.quantization:
            signed = x.quantization.zero_point > -128
        else:
            signed = node.inputs[0] == INPUT or self.nodes[node.inputs[0]].operator.sign != "non_negative"
        x, padding = layers.padded(self.builder, x, like, (height, width), node.attrs, lowest=signed)
        window: dict[str, Any] = {"filterHeight": height, "filterWidth": width, "padding": padding}
        return self.op("MAX_POOL_2D", like, x, strideH=down, strideW=across, **window)

    def write_avg_pool(self, node: Node, x: Tensor) -> Tensor:
        sides, result = zip(x.shape[2:], self.shapes[node.name][2:], strict=True), self._result(node, x)
        rows, columns = (
            resampling.bin_windows(*pair)
            if "bins" in node.attrs
            else resampling.pool_windows(*pair, node.attrs, axis)
            for axis, pair in enumerate(sides)
        )
        return resampling.averaged(self.builder, x if result else self.real(x), rows, columns, result)

    write_adaptive_avg_pool = write_avg_pool

    def _reduced(
        self, kind: str, x: Tensor, axes: Sequence[int], result: Quantization | None = None
    ) -> Tensor:
        like = x.resized(dict.fromkeys(axes, 1)).on(result)
        places = self.builder.ints(*sorted(map(x.order.index, axes)))
        return self.op(kind, like, x if result else self.real(x), places, keepDims=True)

    def write_reduce_mean(self, node: Node, x: Tensor) -> Tensor:
        kind = {"reduce_mean": "MEAN", "reduce_sum": "SUM", "reduce_max": "REDUCE_MAX"}[node.op]
        return self._reduced(kind, x, node.attrs["axes"], self._result(node, x, kind=kind))

    write_reduce_sum = write_reduce_max = write_reduce_mean

    def _argmax(self, x: Tensor, axis: int) -> Tensor:
        """As int32, and without the axis."""
        x = self.builder.laid(x, (*(other for other in range(len(x.shape)) if other != axis), axis))
        like = Tensor(-1, x.stored_shape[:-1], tuple(range(len(x.shape) - 1)), None)
        last = self.builder.ints(len(like.shape))
        return self.op("ARG_MAX", like, x, last, dtype="int32", outputType=TensorType.INT32)

    def write_argmax(self, node: Node, x: Tensor) -> Tensor:
        places = self._argmax(x, node.attrs["axis"] % len(x.shape))
        return self.builder.reshaped(self.op("CAST", places, places), self.shapes[node.name])

    # Moving data

    def write_resize(self, node: Node, x: Tensor) -> Tensor:
        may_round = self._result(node, x) == x.quantization
        return resampling.resized(self.builder, x, self.shapes[node.name][2:], node.attrs, may_round)

    write_cubic_resize = write_resize

    def write_reshape(self, node: Node, x: Tensor) -> Tensor:
        return self.builder.reshaped(x, self.shapes[node.name])

    def write_transpose(self, node: Node, x: Tensor) -> Tensor:
        return x.transposed(node.attrs["perm"])

    def write_slice(self, node: Node, x: Tensor) -> Tensor:
        attrs = node.attrs_at(self.shapes[INPUT])
        axis = attrs["axis"]
        places = range(x.shape[axis])[attrs["start"] : attrs["stop"] : attrs["step"]]
        if places.step == 1:
            return layers.cropped(self.builder, x, {axis: (places.start, places.stop)})
        return resampling.taken(self.builder, x, np.array(places), axis)

    def write_gather(self, node: Node, x: Tensor) -> Tensor:
        return resampling.taken(self.builder, x, self.graph.param(node, "indices"), node.attrs["axis"])

    def write_expand(self, node: Node, x: Tensor) -> Tensor:
        shape = self.shapes[node.name]
        x = self.builder.reshaped(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
        for axis, side in enumerate(shape):
            if side != x.shape[axis]:
                x = resampling.taken(self.builder, x, np.zeros(side, int), axis)
        return x

    def write_pad(self, node: Node, x: Tensor) -> Tensor:
        attrs = node.attrs_at(self.shapes[INPUT])
        pairs = list(zip(attrs["before"], attrs["after"], strict=True))
        if attrs["mode"] == "zeros":
            margins = self.builder.ints(*(pairs[axis] for axis in x.order))
            return self.op("PAD", replace(x, shape=self.shapes[node.name]), x, margins)
        for axis, pair in enumerate(pairs):
            x = resampling.taken(self.builder, x, np.pad(np.arange(x.shape[axis]), pair, attrs["mode"]), axis)
        return x

    def write_concat(self, node: Node, *inputs: Tensor) -> Tensor:
        result, order = self._result(node, *inputs), max(inputs, key=lambda x: math.prod(x.shape)).order
        parts = [self._requantized(x, result) if result else self.real(x) for x in inputs]
        laid = [self.builder.laid(x, order) for x in parts]
        return layers.joined(self.builder, laid, node.attrs["axis"] % len(order))


def _can_rescale(x: Tensor, result: Quantization, factor: float = 1) -> bool:
    """Whether XNNPACK can take `factor` times these integers to that grid. A dead tensor's is too fine."""
    return x.quantization is not None and factor * x.quantization.scale < _LARGEST_RESCALE * result.scale
