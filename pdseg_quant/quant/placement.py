"""Put `quantize` nodes where an integer runtime really rounds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.fusion import fused_chains
from pdseg_quant.graph.operators import sign_of
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.quant.layers import FULL_BITS, between, float_pattern, float_reasons, layer_widths
from pdseg_quant.quant.learning import with_learned_ranges
from pdseg_quant.quant.narrowing import with_narrow_inputs
from pdseg_quant.quant.settings import QuantSettings

# These have integer kernels with an output scale of their own.
_REQUANTIZING = frozenset({"add", "mul", "concat", "avg_pool", "adaptive_avg_pool"})


def place_quantizers(graph: Graph, settings: QuantSettings) -> Graph:
    """The quantized form of a float Graph. Its ranges are unset until it has seen a batch."""
    reasons = float_reasons(graph, settings)
    widths = {name: bits for name, bits in layer_widths(graph, settings).items() if name not in reasons}
    marks: dict[str, dict[str, object]] = {name: {"float_reason": why} for name, why in reasons.items()}
    marks |= {name: {"weight_bits": bits.weight} for name, bits in widths.items()}
    nodes = tuple(replace(node, attrs={**node.attrs, **marks.get(node.name, {})}) for node in graph.nodes)
    graph = _with_full_width_quantizers(replace(graph, nodes=nodes), settings)
    graph = with_narrow_inputs(graph, {name: bits.activation for name, bits in widths.items()})
    return with_learned_ranges(_with_fixed_gates(graph), settings)


def _with_fixed_gates(graph: Graph) -> Graph:
    """Give each sigmoid that only multiplies a grid of 254ths, which holds both a half and one.

    Its peak is often exactly 1, and in 255ths its commonest value, a half, is a tie. Runtimes break that tie
    in different ways, and a whole channel then differs from training.
    """
    readers = graph.readers()
    gates = {node.name for node in graph.nodes if node.op in ("sigmoid", "hard_sigmoid")}
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if (
            node.op == "quantize"
            and node.inputs[0] in gates
            and {each.op for each in readers[node.name]} == {"mul"}
        ):
            node = replace(node, attrs={**node.attrs, "fixed": True})
            weights[node.params["range"]] = np.full(1, 255 / 254, np.float32)
            weights[node.params["seen"]] = np.ones(1, np.float32)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def _with_full_width_quantizers(graph: Graph, settings: QuantSettings) -> Graph:
    if settings.scheme == "legacy":
        inputs = {node.inputs[0]: node.inputs[0] for node in graph.nodes if "weight_bits" in node.attrs}
        return _with_quantizers(graph, settings, ranges=inputs, inherited=set(), unsigned=set())
    unsigned = _non_negative(graph)
    ranges, inherited = _shared_ranges(graph, _integer_tensors(graph, settings), unsigned)
    return _with_quantizers(graph, settings, ranges, inherited, unsigned)


def _integer_tensors(graph: Graph, settings: QuantSettings) -> set[str]:
    """The tensors that an integer kernel reads or writes."""
    chains = fused_chains(graph)
    layers = {node.name for node in graph.nodes if "weight_bits" in node.attrs}
    # Outside the quantized layers, rounding an add or a pool would cost accuracy and save nothing.
    inner, in_float, shapes = between(graph, layers), _kept_in_float(graph), symbolic_shapes(graph)
    tensors: set[str] = set()
    for node in reversed(graph.nodes):
        requantizes = node.op in _REQUANTIZING and node.name in inner and not float_pattern(node, settings)
        if node.name in layers and node.op == "linear" and shapes[node.name][:-1] != (BATCH,):
            # On tokens, a matrix product can write floats. What reads it next is mostly a float operator.
            tensors.update(node.inputs)
        elif node.name in layers or (requantizes and node.name not in in_float):
            tensors.update(node.inputs, [chains.get(node.name, [node])[-1].name])
        elif _inherits(node) and node.name in tensors and node.name not in in_float:
            tensors.update(node.inputs)
    return tensors


def _inherits(node: Node) -> bool:
    return node.operator.within_range


def _kept_in_float(graph: Graph) -> set[str]:
    """The nodes that would lose much by rounding their inputs, though they have integer kernels.

    A constant, such as an attention mask, has a range of its own. The residual stream of a transformer, which
    layer norms read, has a few channels that are far larger than the others (Bondarenko et al., 2021).
    """
    names: set[str] = set()
    for node in graph.nodes:
        if node.op == "constant" or (node.inputs and names.issuperset(node.inputs)):
            names.add(node.name)
    names |= {node.name for node in graph.nodes if names.intersection(node.inputs)}
    stream: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op == "layer_norm" or (node.name in stream and (node.op == "add" or _inherits(node))):
            stream.update(node.inputs)
    for node in graph.nodes:
        if stream.intersection(node.inputs) and node.op in ("add", "reshape", "transpose", "dropout"):
            stream.add(node.name)
    return names | {node.name for node in graph.nodes if node.op in _REQUANTIZING and node.name in stream}


def _non_negative(graph: Graph) -> set[str]:
    names: set[str] = set()
    for node in graph.nodes:
        sign = sign_of(node.op, node.attrs)
        if sign == "non_negative" or (sign == "kept" and names.issuperset(node.inputs)):
            names.add(node.name)
    return names


def _shared_ranges(graph: Graph, tensors: set[str], unsigned: set[str]) -> tuple[dict[str, str], set[str]]:
    """For each tensor, the tensor that its range is named after; and the tensors that only inherit one."""
    ranges = {name: name for name in tensors}
    capped = {node.name for node in graph.nodes if node.op == "relu6"}
    inherited = set()
    for node in graph.nodes:
        if node.name not in tensors or not node.inputs or not tensors.issuperset(node.inputs):
            continue
        # One grid for all of a concat makes it a copy. A ReLU or ReLU6 fuses only into a grid that clips as
        # it does, so such tensors share only with their own kind.
        kinds = {(name in unsigned, ranges[name] in capped) for name in node.inputs}
        if _inherits(node) or (node.op == "concat" and len(kinds) == 1):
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
            "bits": FULL_BITS,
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
    return replace(graph, nodes=tuple(nodes), outputs=outputs, weights=weights)
