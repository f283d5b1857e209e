"""Which layers are quantized, and to how many bits."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from pdseg_quant.config.layer_bits import FLOAT_BITS, LayerBits
from pdseg_quant.config.targets import FULL_BITS as FULL_BITS
from pdseg_quant.config.targets import SATURATION_SAFE_BITS as SATURATION_SAFE_BITS
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.quant.settings import QuantSettings


class Widths(NamedTuple):
    weight: int
    activation: int  # of the layer's input


def float_reasons(graph: Graph, settings: QuantSettings) -> dict[str, str]:
    """The layers that stay in float, and why."""
    layers, widths = _layers(graph), layer_widths(graph, settings)
    for pattern in settings.not_quant_pattern:
        _matching(layers, pattern, "--not_quant_pattern")
    reasons = {}
    for layer in layers:
        if matched := float_pattern(layer, settings):
            reasons[layer.name] = f"matches not_quant_pattern {matched!r}"
        elif widths[layer.name].weight == FLOAT_BITS:
            reasons[layer.name] = "is float in QUANT.LAYER_BITS"
        elif _kind(graph, layer) not in settings.layer_kinds:
            reasons[layer.name] = "is not in quantize_op_types"
        elif layer.op not in settings.target.layers:
            reasons[layer.name] = f"the {settings.target.name} scheme leaves transposed convolutions in float"
    if len(reasons) == len(layers):
        raise UserError("No layer is left to quantize. Narrow --not_quant_pattern or QUANT.LAYER_BITS.")
    return reasons


def float_pattern(node: Node, settings: QuantSettings) -> str | None:
    return next((pattern for pattern in settings.not_quant_pattern if _matches(node, pattern)), None)


def layer_widths(graph: Graph, settings: QuantSettings) -> dict[str, Widths]:
    """The bits that the settings give each layer, whether or not a pattern then leaves it in float."""
    layers = _layers(graph)
    inner = between(graph, (layer.name for layer in layers))
    usual, full = Widths(settings.weight_bits, settings.activation_bits), Widths(FULL_BITS, FULL_BITS)
    widths = {layer.name: usual if layer.name in inner else full for layer in layers}
    for pattern, weight, activation in map(LayerBits.parse, settings.layer_bits):
        # A whole name means that layer alone, or `conv1` could not be told from `conv10`.
        for name in [pattern] if pattern in widths else _matching(layers, pattern, "QUANT.LAYER_BITS"):
            widths[name] = Widths(weight or widths[name].weight, activation or widths[name].activation)
    if not settings.full_weight_range:
        for layer in layers:
            if widths[layer.name].weight == FULL_BITS and not graph.is_depthwise(layer):
                widths[layer.name] = widths[layer.name]._replace(weight=settings.target.dense_weight_bits)
    return widths


def between(graph: Graph, names: Iterable[str]) -> set[str]:
    """The nodes that have one of the named nodes somewhere before them, and one after."""
    names = set(names)
    after: set[str] = set()
    before: set[str] = set()
    for node in graph.nodes:
        if any(name in names or name in after for name in node.inputs):
            after.add(node.name)
    for node in reversed(graph.nodes):
        if node.name in names or node.name in before:
            before.update(node.inputs)
    return before & after


def _layers(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op in WEIGHTED_OPS]


def _kind(graph: Graph, layer: Node) -> str:
    """For `quantize_op_types`. To Paddle, a depthwise conv may have several filters for each channel."""
    depthwise = layer.attrs.get("groups", 1) > 1 and graph.param(layer, "weight").shape[1] == 1
    return "depthwise" if depthwise else layer.op


def _matches(node: Node, pattern: str) -> bool:
    return pattern in node.name or pattern in node.scope


def _matching(layers: list[Node], pattern: str, option: str) -> list[str]:
    names = [layer.name for layer in layers if _matches(layer, pattern)]
    if layers and not names:
        nearest = difflib.get_close_matches(pattern, [layer.name for layer in layers], n=3, cutoff=0)
        raise UserError(
            f"{option} {pattern!r} matches no layer. A pattern is part of a layer's name or scope; the "
            f"nearest names are {', '.join(nearest)}, and the last is {layers[-1].name}."
        )
    return names
