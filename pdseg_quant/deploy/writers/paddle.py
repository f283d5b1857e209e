"""A frozen Graph in Paddle operators that every device has, with quantize_linear and dequantize_linear."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers.base import LABELS
from pdseg_quant.deploy.writers.layouts import with_strides_as_pools
from pdseg_quant.deploy.writers.paddle_builder import ProgramBuilder, Slots, type_code
from pdseg_quant.deploy.writers.paddle_operators import PaddleOperators, paddings
from pdseg_quant.deploy.writers.pointwise import without_linear_layers
from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, Graph, Node
from pdseg_quant.graph.layout import CHANNELS_FIRST

PROBABILITIES = "predicted_probabilities"
WEIGHT_PEAK = 127


class PaddleWriter(PaddleOperators):
    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(with_strides_as_pools(without_linear_layers(graph, manifest.size)), manifest)

    def program(self) -> ProgramBuilder:
        self.values[INPUT] = self._input()
        for node in self.graph.nodes:
            self.write_node(node)
        last = self.nodes[self.graph.outputs[0]]
        scores, rank = self.values[last.name], len(self.shapes[last.name])
        ending = self.manifest.output_op
        if self.manifest.end_to_end or ending == "argmax":
            result = self.builder.variable(f"{LABELS}:int32", [-1] * (rank - 1), "int32")
            self.builder.op("arg_max", {"X": scores}, {"Out": result}, axis=1, dtype=type_code("int32"))
            if self.manifest.end_to_end:
                self.cast(result, "int32", self.builder.variable(LABELS, [-1] * (rank - 1), "uint8"), "uint8")
                result = LABELS
        elif self.manifest.probabilities or self.manifest.task == "retrieval" or ending == "none":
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
        builder.op("transpose2", {"X": "image:real"}, {"Out": x}, axis=CHANNELS_FIRST)
        for kind, vector in zip(("mul", "add"), self.normalization(), strict=True):
            inputs = {"X": x, "Y": builder.parameter(f"image:{kind}_by", vector)}
            x = builder.variable(f"image:{kind}", planar)
            builder.op(f"elementwise_{kind}", inputs, {"Out": x}, axis=1)
        return x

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

    write_grouped_conv_transpose = write_conv_transpose

    def write_linear(self, node: Node, x: str) -> str:
        inputs = {"X": self.factor(node.inputs[0], x), "Y": self.weight(node)}
        return self._layer(node, "matmul_v2", inputs, "Out", trans_x=False, trans_y=False)


def geometry(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    spacing = {"strides": attrs["strides"], "dilations": attrs["dilations"], "paddings": paddings(node)}
    return spacing | {
        "groups": attrs.get("groups", 1),
        "data_format": "NCHW",
        "padding_algorithm": "EXPLICIT",
        "is_test": True,
    }
