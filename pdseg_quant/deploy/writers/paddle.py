"""A frozen Graph in Paddle operators that every device has, with quantize_linear and dequantize_linear."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers.base import LABELS, Writer
from pdseg_quant.deploy.writers.paddle_builder import ProgramBuilder, Slots, type_code
from pdseg_quant.deploy.writers.pointwise import without_linear_layers
from pdseg_quant.deploy.writers.sizes import SizeWriter
from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, Graph, Node
from pdseg_quant.graph.resampling import is_plain
from pdseg_quant.graph.sizes import SIDES, sides_in

PROBABILITIES = "predicted_probabilities"
WEIGHT_PEAK = 127


class PaddleWriter(Writer):
    title = "Paddle Inference"

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(without_linear_layers(graph, manifest.size), manifest)
        self.builder = ProgramBuilder()
        self._numbers = itertools.count()
        self.sizes = SizeWriter(
            self._side_of_image,
            lambda sizes: self.builder.parameter(f"size:{next(self._numbers)}", np.array(sizes, np.int32)),
            lambda kind, a, b: self._size_op(
                f"elementwise_{kind.replace('div', 'floordiv')}", {"X": a, "Y": b}, 1, axis=-1
            ),
            lambda parts: self._size_op("concat", {"X": parts}, len(parts), axis=0),
        )

    def program(self) -> ProgramBuilder:
        self.values[INPUT] = self._input()
        for node in self.graph.nodes:
            self.write_node(node)
        last = self.nodes[self.graph.outputs[0]]
        scores, rank = self.values[last.name], len(self.shapes[last.name])
        if self.manifest.end_to_end:
            best = self.builder.variable(f"{LABELS}:int32", [-1] * (rank - 1), "int32")
            self.builder.op("arg_max", {"X": scores}, {"Out": best}, axis=1, dtype=type_code("int32"))
            result = self.builder.variable(LABELS, [-1] * (rank - 1), "uint8")
            self.cast(best, "int32", result, "uint8")
        elif self.manifest.probabilities or self.manifest.task == "retrieval":
            result = scores
        else:  # probabilities, as legacy exports gave
            result = self.builder.variable(PROBABILITIES, self.declared(last.name))
            self.builder.op("softmax", {"X": scores}, {"Out": result}, axis=1)
        self.builder.op("fetch", {"X": result}, {"Out": "fetch"}, col=0)
        self.builder.drop_unread_ops()
        return self.builder

    def _input(self) -> str:
        builder, channels = self.builder, self.graph.channels
        sides = self.manifest.size[::-1] if self.manifest.fixed_size else (-1, -1)
        planar, packed = (-1, channels, *sides), (-1, *sides, channels)
        end_to_end = self.manifest.end_to_end
        x = builder.variable(INPUT, packed, "uint8") if end_to_end else builder.variable(INPUT, planar)
        builder.op("feed", {"X": "feed"}, {"Out": x}, col=0)
        if not end_to_end:
            return x
        self.cast(x, "uint8", builder.variable("image:real", packed), "float32")
        x = builder.variable("image:planar", planar)
        builder.op("transpose2", {"X": "image:real"}, {"Out": x}, axis=(0, 3, 1, 2))
        for kind, vector in zip(("mul", "add"), self.normalization(), strict=True):
            inputs = {"X": x, "Y": builder.parameter(f"image:{kind}_by", vector)}
            x = builder.variable(f"image:{kind}", planar)
            builder.op(f"elementwise_{kind}", inputs, {"Out": x}, axis=1)
        return x

    def cast(self, x: str, source: str, out: str, target: str) -> None:
        self.builder.op(
            "cast", {"X": x}, {"Out": out}, in_dtype=type_code(source), out_dtype=type_code(target)
        )

    def declared(self, name: str) -> list[int]:
        """The shape as the file states it: channels and classes are fixed, and any other side may vary."""
        shape = self.shapes[name]
        return [-1, shape[1], *[-1] * (len(shape) - 2)] if len(shape) in (2, 4) else [-1] * len(shape)

    def op(
        self, node: Node, kind: str, inputs: Slots, slot: str = "Out", step: str = "", **attrs: Any
    ) -> str:
        """An op whose result has the node's shape, and its name too unless it is an earlier `step`."""
        out = self.builder.variable(f"{node.name}:{step}" if step else node.name, self.declared(node.name))
        self.builder.op(kind, inputs, {slot: out}, **attrs)
        return out

    def stored(self, node: Node, role: str) -> str:
        return self.builder.parameter(f"{node.name}:{role}", self.graph.param(node, role))

    # Quantizers and layers

    def coding(self, name: str, scale: np.ndarray, high: int) -> dict[str, str]:
        """Paddle's Scale is the real value of the largest integer."""
        peak = self.builder.parameter(f"{name}:range", (scale * high).astype(np.float32))
        return {
            "Scale": peak,
            "ZeroPoint": self.builder.parameter(f"{name}:zero", np.zeros(len(scale), np.int32)),
        }

    def activation_coding(self, quantizer: Node) -> dict[str, str]:
        grid = self.graph.grid(quantizer)
        return self.coding(quantizer.name, np.array([grid.scale]), grid.high)

    def write_quantize(self, node: Node, x: str) -> str:
        grid, coding = self.graph.grid(node), self.activation_coding(node)
        attrs = {"quant_axis": -1, "bit_length": node.attrs["bits"], "qmin": grid.low, "qmax": grid.high}
        attrs |= {"round_type": 0, "is_test": True, "only_observer": False}
        integers = self.op(node, "quantize_linear", {"X": x, **coding}, "Y", "integers", **attrs)
        return self.op(node, "dequantize_linear", {"X": integers, **coding}, "Y", **attrs)

    def weight(self, node: Node) -> str:
        weight = self.stored(node, "weight")
        if "weight_scale" not in node.params:
            return weight
        coding = self.coding(weight, self.graph.param(node, "weight_scale"), WEIGHT_PEAK)
        real = self.builder.variable(f"{weight}:real", self.graph.param(node, "weight").shape)
        self.dequantize_weight(node, weight, coding, real)
        return real

    def dequantize_weight(self, node: Node, weight: str, coding: dict[str, str], out: str) -> None:
        attrs = {
            "quant_axis": OUTPUT_CHANNEL_AXIS[node.op],
            "bit_length": 8,
            "qmin": -128,
            "qmax": WEIGHT_PEAK,
        }
        attrs |= {"is_test": True, "only_observer": False}
        self.builder.op("dequantize_linear", {"X": weight, **coding}, {"Y": out}, **attrs)

    def _layer(self, node: Node, kind: str, inputs: Slots, slot: str, **attrs: Any) -> str:
        if "bias" not in node.params:
            return self.op(node, kind, inputs, slot, **attrs)
        sums = self.op(node, kind, inputs, slot, "sums", **attrs)
        axis = len(self.shapes[node.name]) - 1 if node.op == "linear" else 1
        return self.op(node, "elementwise_add", {"X": sums, "Y": self.stored(node, "bias")}, axis=axis)

    def write_conv(self, node: Node, x: str) -> str:
        depthwise = node.attrs["groups"] > 1 and self.graph.param(node, "weight").shape[1] == 1
        kind = "depthwise_conv2d" if depthwise else "conv2d"
        return self._layer(node, kind, {"Input": x, "Filter": self.weight(node)}, "Output", **geometry(node))

    def write_conv_transpose(self, node: Node, x: str) -> str:
        inputs = {"Input": x, "Filter": self.weight(node)}
        extra = {"output_padding": node.attrs["output_padding"]} if any(node.attrs["output_padding"]) else {}
        return self._layer(node, "conv2d_transpose", inputs, "Output", **geometry(node), **extra)

    def write_linear(self, node: Node, x: str) -> str:
        return self._layer(
            node, "matmul_v2", {"X": x, "Y": self.weight(node)}, "Out", trans_x=False, trans_y=False
        )

    def write_batch_norm(self, node: Node, x: str) -> str:
        roles = {"Scale": "scale", "Bias": "offset", "Mean": "mean", "Variance": "variance"}
        inputs = {slot: self.stored(node, role) for slot, role in roles.items()}
        outputs = self._norm_outputs(node, "SavedMean", "SavedVariance")
        outputs |= {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
        epsilon = float(node.attrs["epsilon"])
        self.builder.op(
            "batch_norm", {"X": x, **inputs}, outputs, epsilon=epsilon, is_test=True, data_layout="NCHW"
        )
        return node.name

    def write_group_norm(self, node: Node, x: str) -> str:
        inputs = {"X": x, "Scale": self.stored(node, "scale"), "Bias": self.stored(node, "offset")}
        attrs = {
            "epsilon": float(node.attrs["epsilon"]),
            "groups": node.attrs["groups"],
            "data_layout": "NCHW",
        }
        self.builder.op("group_norm", inputs, self._norm_outputs(node, "Mean", "Variance"), **attrs)
        return node.name

    def _norm_outputs(self, node: Node, *statistics: str) -> dict[str, str]:
        unread = {slot: self.builder.variable(f"{node.name}:{slot}", [-1]) for slot in statistics}
        return {"Y": self.builder.variable(node.name, self.declared(node.name)), **unread}

    # Activations and arithmetic

    def write_relu(self, node: Node, x: str) -> str:
        return self.op(node, "relu", {"X": x})

    def write_relu6(self, node: Node, x: str) -> str:
        return self.op(node, "relu6", {"X": x}, threshold=6.0)

    def write_hard_swish(self, node: Node, x: str) -> str:
        return self.op(node, "hard_swish", {"X": x}, threshold=6.0, scale=6.0, offset=3.0)

    def write_sigmoid(self, node: Node, x: str) -> str:
        return self.op(node, "sigmoid", {"X": x})

    def write_hard_sigmoid(self, node: Node, x: str) -> str:
        slope, offset = float(node.attrs["slope"]), float(node.attrs["offset"])
        return self.op(node, "hard_sigmoid", {"X": x}, slope=slope, offset=offset)

    def write_softmax(self, node: Node, x: str) -> str:
        return self.op(node, "softmax", {"X": x}, axis=node.attrs["axis"])

    def write_scale(self, node: Node, x: str) -> str:
        scale, bias = float(node.attrs["scale"]), float(node.attrs["bias"])
        return self.op(node, "scale", {"X": x}, scale=scale, bias=bias, bias_after_scale=True)

    def write_add(self, node: Node, x: str, y: str) -> str:
        return self.op(node, "elementwise_add", {"X": x, "Y": y}, axis=-1)

    def write_mul(self, node: Node, x: str, y: str) -> str:
        return self.op(node, "elementwise_mul", {"X": x, "Y": y}, axis=-1)

    def write_matmul(self, node: Node, x: str, y: str) -> str:
        return self.op(node, "matmul_v2", {"X": x, "Y": y}, trans_x=False, trans_y=False)

    # Shapes

    def write_concat(self, node: Node, *parts: str) -> str:
        return self.op(node, "concat", {"X": parts}, axis=node.attrs["axis"])

    def write_max_pool(self, node: Node, x: str) -> str:
        return self.op(node, "pool2d", {"X": x}, pooling_type="max", **window(node))

    def write_avg_pool(self, node: Node, x: str) -> str:
        return self.op(
            node, "pool2d", {"X": x}, pooling_type="avg", exclusive=node.attrs["exclusive"], **window(node)
        )

    def write_adaptive_avg_pool(self, node: Node, x: str) -> str:
        return self.op(node, "pool2d", {"X": x}, pooling_type="avg", ksize=node.attrs["bins"], adaptive=True)

    def write_resize(self, node: Node, x: str) -> str:
        attrs, inputs = node.attrs, {"X": x}
        settings = {"interp_method": attrs["mode"], "align_corners": attrs["align_corners"], "align_mode": 0}
        size = self.symbolic[node.name][2:]
        if not is_plain(attrs):
            raise self.refusal(node, "resize with this sampling")
        if sides_in(size):  # not the op's own `scale`, with which it samples by that factor
            inputs["OutSize"] = self.sizes.vector(*size)
        else:
            settings |= {"out_h": size[0], "out_w": size[1]}
        # oneDNN takes over nearest_interp_v2, and always samples at pixel centres.
        kind = "nearest_interp" if attrs["mode"] == "nearest" else "bilinear_interp_v2"
        return self.op(node, kind, inputs, data_layout="NCHW", **settings)

    def _side_of_image(self, side: str) -> str:
        axis = ((0, 1, 2) if self.manifest.end_to_end else (0, 2, 3))[SIDES.index(side)]
        shape = self._size_op("shape", {"Input": INPUT}, 4)
        return self._size_op(
            "slice", {"Input": shape}, 1, axes=[0], starts=[axis], ends=[axis + 1], infer_flags=[1]
        )

    def _size_op(self, kind: str, inputs: Slots, length: int, **attrs: Any) -> str:
        out = self.builder.variable(f"size:{next(self._numbers)}", [length], "int32")
        self.builder.op(kind, inputs, {"Out": out}, **attrs)
        return out

    def write_reshape(self, node: Node, x: str) -> str:
        shape = node.attrs["shape"]
        if not sides_in(shape):
            return self.op(node, "reshape2", {"X": x}, shape=shape)
        declared = tuple(0 if sides_in(side) else side for side in shape)
        return self.op(node, "reshape2", {"X": x, "Shape": self.sizes.vector(*shape)}, shape=declared)

    def write_transpose(self, node: Node, x: str) -> str:
        return self.op(node, "transpose2", {"X": x}, axis=node.attrs["perm"])


def geometry(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    spacing = {"strides": attrs["strides"], "dilations": attrs["dilations"], "paddings": _paddings(node)}
    return spacing | {
        "groups": attrs.get("groups", 1),
        "data_format": "NCHW",
        "padding_algorithm": "EXPLICIT",
        "is_test": True,
    }


def window(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    return {
        "ksize": attrs["kernel"],
        "strides": attrs["strides"],
        "paddings": _paddings(node),
        "ceil_mode": attrs["ceil_mode"],
        "is_test": True,
    }


def _paddings(node: Node) -> tuple[int, ...]:
    top, left, bottom, right = node.attrs["pads"]
    return top, bottom, left, right
