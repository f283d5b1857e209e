"""The same Paddle program on oneDNN's integer kernels.

Paddle's own route there, `enable_onednn_int8`, derives new weight scales and guesses which tensors are
unsigned, so it runs another model than the trained one. Here the file names each kernel and its scales.
"""

from __future__ import annotations

from typing import Any

from pdseg_quant.deploy.writers.paddle import WEIGHT_PEAK, PaddleWriter, geometry
from pdseg_quant.deploy.writers.paddle_builder import Slots
from pdseg_quant.deploy.writers.paddle_operators import window
from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Node

_INT8 = {"use_onednn": True, "onednn_data_type": "int8"}


class OneDnnWriter(PaddleWriter):
    """Declares the same parameters as its parent, so that both programs read one weights file."""

    def write_quantize(self, node: Node, x: str) -> str:
        grid = self.graph.grid(node)
        self.activation_coding(node)
        if node.name not in self.integers:
            if node.attrs["bits"] < 8:
                x = self.op(
                    node,
                    "clip",
                    {"X": x},
                    step="clipped",
                    min=grid.low * grid.scale,
                    max=grid.high * grid.scale,
                )
            attrs = {"Scale": 1 / grid.scale, "is_negative_input": grid.low < 0}
            self.builder.op("quantize", {"Input": x}, {"Output": self._integers_of(node)}, **attrs)
        return self.op(
            node, "dequantize", {"Input": self.integers[node.name]}, "Output", Scale=1 / grid.scale
        )

    def dequantize_weight(self, node: Node, weight: str, coding: dict[str, str], out: str) -> None:
        """In ops that Paddle computes once, on loading. It would run dequantize_linear for every image."""
        shape, builder = self.graph.param(node, "weight").shape, self.builder
        whole, shares = (builder.variable(f"{weight}:{step}", shape) for step in ("whole", "shares"))
        self.cast(weight, "int8", whole, "float32")
        builder.op(
            "scale", {"X": whole}, {"Out": shares}, scale=1 / WEIGHT_PEAK, bias=0.0, bias_after_scale=True
        )
        axis = OUTPUT_CHANNEL_AXIS[node.op]
        builder.op("elementwise_mul", {"X": shares, "Y": coding["Scale"]}, {"Out": out}, axis=axis)

    def write_conv(self, node: Node, x: str) -> str:
        source = self.grid_of(node.inputs[0])
        if source is None or "weight_scale" not in node.params or (source.low and self._pads_wrongly(node)):
            return super().write_conv(node, x)
        inputs = {"Input": self.integers[node.inputs[0]], "Filter": self.weight(node)}
        if "bias" in node.params:
            inputs["Bias"] = self.stored(node, "bias")
        # Without VNNI, oneDNN halves the weights that meet a signed input. Doubled ones lose no bit to that.
        gain = 2 if source.low and node.attrs["weight_bits"] < 8 else 1
        scales = (gain / self.graph.param(node, "weight_scale")).tolist()
        attrs = geometry(node) | _INT8 | {"Scale_in": 1 / source.scale, "Scale_weights": scales}
        quantizer = self.quantizer_after(node.name)
        if quantizer is None or self.needs_clip(quantizer):
            # Paddle would fuse a sum into this kernel, and then refuse to run it. A copy keeps them apart.
            summed = any(reader.op == "add" for reader in self.readers[node.name])
            step = "sums" if summed else ""
            real = self.op(node, "fused_conv2d", inputs, "Output", step, force_fp32_output=True, **attrs)
            return self.op(node, "assign", {"X": real}) if summed else real
        grid = self.graph.grid(quantizer)
        attrs |= {
            "Scale_out": 1 / grid.scale,
            "fuse_activation": "" if grid.low else "relu",
        }  # ReLU means uint8
        self.builder.op("fused_conv2d", inputs, {"Output": self._integers_of(quantizer)}, **attrs)
        return node.name  # never computed: only the quantizer reads it

    def _pads_wrongly(self, conv: Node) -> bool:
        """With AVX-512, oneDNN 3.6 does so to a single signed channel that is padded at its sides alone.

        Padding below it does not help, since a stride skips that at some heights.
        """
        (top, left, _, right), channels = conv.attrs["pads"], self.graph.param(conv, "weight").shape[1]
        return channels == 1 and left + right > 0 and not top and not self.graph.is_depthwise(conv)

    def _layer(self, node: Node, kind: str, inputs: Slots, slot: str, **attrs: Any) -> str:
        """A float conv may write channels in blocks, and Paddle 3.3 fails to quantize a batch of those."""
        result = super()._layer(node, kind, inputs, slot, **attrs)
        among_integers = node.op != "linear" and any(each.op == "quantize" for each in self.graph.nodes)
        return self.helper("assign", {"X": result}, 4) if among_integers else result

    def write_max_pool(self, node: Node, x: str) -> str:
        if quantizer := self._same_grid(node):
            inputs, outputs = {"X": self.integers[node.inputs[0]]}, {"Out": self._integers_of(quantizer)}
            self.builder.op("pool2d", inputs, outputs, pooling_type="max", **window(node), **_INT8)
        return super().write_max_pool(node, x)

    def write_concat(self, node: Node, *parts: str) -> str:
        if quantizer := self._same_grid(node):
            inputs = {"X": [self.integers[name] for name in node.inputs]}
            self.builder.op(
                "concat", inputs, {"Out": self._integers_of(quantizer)}, axis=node.attrs["axis"], **_INT8
            )
        return super().write_concat(node, *parts)

    def _same_grid(self, node: Node) -> Node | None:
        """The node's quantizer, if the node can work on the integers as they are."""
        quantizer = self.quantizer_after(node.name)
        same = quantizer and all(self.grid_of(name) == self.graph.grid(quantizer) for name in node.inputs)
        return quantizer if same else None

    def _integers_of(self, quantizer: Node) -> str:
        dtype = "int8" if quantizer.attrs["signed"] else "uint8"
        name = self.builder.variable(f"{quantizer.name}:integers", self.declared(quantizer.name), dtype)
        self.integers[quantizer.name] = name
        return name
