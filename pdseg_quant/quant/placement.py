"""Put `quantize` nodes where an integer runtime really rounds."""

from __future__ import annotations

import difflib
from dataclasses import replace

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.fusion import fused_chains
from pdseg_quant.quant.settings import QuantSettings

# These have integer kernels with an output scale of their own.
_REQUANTIZING = frozenset({"add", "mul", "concat", "avg_pool", "adaptive_avg_pool"})
# These stay within their input's range, so they keep its grid.
_INHERITING = frozenset({"max_pool", "resize", "reshape", "transpose", "dropout"})
_NON_NEGATIVE = frozenset({"relu", "relu6", "sigmoid", "hard_sigmoid", "softmax"})
# x86 without VNNI adds two uint8 * int8 products in 16 bits: 2 * 255 * 63 fits and 2 * 255 * 127 does not.
_SATURATION_SAFE_BITS = 7


def place_quantizers(graph: Graph, settings: QuantSettings) -> Graph:
    """The quantized form of a float Graph. Its ranges are unset until it has seen a batch."""
    _check_patterns(graph, settings)
    graph = replace(graph, nodes=tuple(_marked(graph, node, settings) for node in graph.nodes))
    layers = [node for node in graph.nodes if "weight_bits" in node.attrs]
    if not layers:
        raise UserError("No layer is left to quantize. Narrow --not_quant_pattern.")
    if settings.scheme == "legacy":
        inputs = {layer.inputs[0]: layer.inputs[0] for layer in layers}
        return _with_quantizers(graph, settings, ranges=inputs, inherited=set(), unsigned=set())
    unsigned = _non_negative(graph)
    ranges, inherited = _shared_ranges(graph, _integer_tensors(graph, settings), unsigned)
    return _with_quantizers(graph, settings, ranges, inherited, unsigned)


def _matching_pattern(node: Node, settings: QuantSettings) -> str | None:
    return next((p for p in settings.not_quant_pattern if p in node.name or p in node.scope), None)


def _check_patterns(graph: Graph, settings: QuantSettings) -> None:
    layers = [node for node in graph.nodes if node.op in WEIGHTED_OPS]
    for pattern in settings.not_quant_pattern:
        if layers and not any(pattern in node.name or pattern in node.scope for node in layers):
            nearest = difflib.get_close_matches(pattern, [node.name for node in layers], n=3, cutoff=0)
            raise UserError(
                f"--not_quant_pattern {pattern!r} matches no layer. A pattern is part of a layer's name "
                f"or scope; the nearest names are {', '.join(nearest)}, and the last is {layers[-1].name}."
            )


def _marked(graph: Graph, node: Node, settings: QuantSettings) -> Node:
    """A weighted layer, with its weight's bits or the reason why it has none."""
    if node.op not in WEIGHTED_OPS:
        return node
    depthwise = node.attrs.get("groups", 1) > 1 and graph.param(node, "weight").shape[1] == 1
    legacy = settings.scheme == "legacy"
    mark: dict[str, object]
    if pattern := _matching_pattern(node, settings):
        mark = {"float_reason": f"matches not_quant_pattern {pattern!r}"}
    elif ("depthwise" if depthwise else node.op) not in settings.layer_kinds:
        mark = {"float_reason": "is not in quantize_op_types"}
    elif legacy and node.op == "conv_transpose":
        mark = {"float_reason": "the legacy scheme leaves transposed convolutions in float"}
    elif depthwise or legacy or settings.full_weight_range:
        mark = {"weight_bits": settings.weight_bits}
    else:
        mark = {"weight_bits": min(settings.weight_bits, _SATURATION_SAFE_BITS)}
    return replace(node, attrs={**node.attrs, **mark})


def _integer_tensors(graph: Graph, settings: QuantSettings) -> set[str]:
    """The tensors that an integer kernel reads or writes."""
    chains = fused_chains(graph)
    layers = {node.name for node in graph.nodes if "weight_bits" in node.attrs}
    after_a_layer, before_a_layer = set(layers), set(layers)
    for node in graph.nodes:
        if after_a_layer.intersection(node.inputs):
            after_a_layer.add(node.name)
    tensors: set[str] = set()
    for node in reversed(graph.nodes):
        if node.name in before_a_layer:
            before_a_layer.update(node.inputs)
        # Outside the quantized layers, rounding an add or a pool would cost accuracy and save nothing.
        between_layers = node.name in before_a_layer and node.name in after_a_layer
        requantizes = node.op in _REQUANTIZING and between_layers and not _matching_pattern(node, settings)
        if node.name in layers or requantizes:
            tensors.update(node.inputs, [chains.get(node.name, [node])[-1].name])
        elif node.op in _INHERITING and node.name in tensors:
            tensors.update(node.inputs)
    return tensors


def _non_negative(graph: Graph) -> set[str]:
    names: set[str] = set()
    for node in graph.nodes:
        keeps_sign = node.op in _REQUANTIZING | _INHERITING | {"matmul"} or (
            node.op == "scale" and min(node.attrs["scale"], node.attrs["bias"]) >= 0
        )
        if node.op in _NON_NEGATIVE or (keeps_sign and names.issuperset(node.inputs)):
            names.add(node.name)
    return names


def _shared_ranges(graph: Graph, tensors: set[str], unsigned: set[str]) -> tuple[dict[str, str], set[str]]:
    """For each tensor, the tensor that its range is named after; and the tensors that only inherit one."""
    ranges = {name: name for name in tensors}
    capped = {node.name for node in graph.nodes if node.op == "relu6"}
    inherited = set()
    for node in graph.nodes:
        if node.name not in tensors or not tensors.issuperset(node.inputs):
            continue
        # One grid for all of a concat makes it a copy. A ReLU or ReLU6 fuses only into a grid that clips as
        # it does, so such tensors share only with their own kind.
        kinds = {(name in unsigned, ranges[name] in capped) for name in node.inputs}
        if node.op in _INHERITING or (node.op == "concat" and len(kinds) == 1):
            joined = {node.name, *(ranges[name] for name in node.inputs)}
            first = ranges[node.inputs[0]]
            ranges = {name: first if owner in joined else owner for name, owner in ranges.items()}
            inherited.add(node.name)
    return ranges, inherited


def _with_quantizers(
    graph: Graph, settings: QuantSettings, ranges: dict[str, str], inherited: set[str], unsigned: set[str]
) -> Graph:
    legacy = settings.scheme == "legacy"
    nodes: list[Node] = []
    renamed: dict[str, str] = {}
    weights = dict(graph.weights)

    def quantize(tensor: str) -> None:
        params = {"range": f"{ranges[tensor]}.range", "seen": f"{ranges[tensor]}.range_seen"}
        weights.update({params["range"]: np.ones(1, np.float32), params["seen"]: np.zeros(1, np.float32)})
        attrs = {
            "bits": settings.activation_bits,
            "signed": tensor not in unsigned,
            "inherited": tensor in inherited,
            "moving_rate": settings.moving_rate,
            "adapts_first": legacy,
        }
        renamed[tensor] = f"{tensor}.q"
        nodes.append(Node(renamed[tensor], "quantize", (tensor,), attrs, params))

    if INPUT in ranges:
        quantize(INPUT)
    for node in graph.nodes:
        reads_integers = not legacy or "weight_bits" in node.attrs
        nodes.append(node.reading(renamed) if reads_integers else node)
        # Dropout is the identity at inference, so its input's quantizer serves its readers too.
        if node.name in ranges and (legacy or node.op != "dropout"):
            quantize(node.name)
    outputs = graph.outputs if legacy else tuple(renamed.get(name, name) for name in graph.outputs)
    return Graph(graph.channels, tuple(nodes), outputs, weights)
