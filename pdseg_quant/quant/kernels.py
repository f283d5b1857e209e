"""Which nodes run as integer kernels on a Target, and so which tensors are rounded."""

from __future__ import annotations

import numpy as np

from pdseg_quant.graph.activations import activations, gained_gates, gains
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.fusion import fused_chains
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.quant.layers import between, float_pattern
from pdseg_quant.quant.settings import QuantSettings

# After the last layer these stay in float on any Target: in 256 steps, most probabilities would be 0.
_PROBABILITIES = ("softmax", "sigmoid")
_TO_DIVISORS = ("scale", "sqrt", "clip", "reduce_mean", "reduce_sum")


def integer_tensors(graph: Graph, settings: QuantSettings) -> set[str]:
    """The tensors that an integer kernel reads or writes. Quantized layers have the attr `weight_bits`."""
    target, chains, shapes = settings.target, fused_chains(graph), symbolic_shapes(graph)
    layers = {node.name for node in graph.nodes if "weight_bits" in node.attrs}
    absorbed = {link.name for chain in chains.values() for link in chain[1:]}
    inner, in_float = between(graph, layers), _kept_in_float(graph)
    gated = gained_gates(graph) if target.full_integer else []
    gains = {each.gain.name for each in gated}
    for each in activations(graph):
        # Between gains, the values are too uneven to round. On a CPU, a float SiLU is one kernel.
        if each.front or each.behind or (each.kind == "silu" and not target.full_integer):
            in_float.update(node.name for node in each.own)
    # On a CPU, rounding an add or a pool outside the quantized layers costs accuracy and saves nothing.
    eligible = {
        node.name
        for node in graph.nodes
        if node.name in inner or (target.full_integer and node.op not in _PROBABILITIES)
        if node.name not in in_float and node.name not in absorbed and not float_pattern(node, settings)
    }
    tensors = _skip_connections(graph, chains, layers, eligible) if target.fuses_residuals else set()
    for node in reversed(graph.nodes):
        result = chains.get(node.name, [node])[-1].name
        if node.name in layers:
            # What reads a product of tokens is mostly a float operator, and rounded class scores often tie.
            gives_scores = node.name not in inner and chains[node.name][-1].op in (node.op, "batch_norm")
            exact_scores = gives_scores and not settings.rounds_scores
            on_tokens = shapes[node.name][:-1] != (BATCH,)
            in_floats = node.op == "linear" and target.float_products and (on_tokens or exact_scores)
            tensors.update(node.inputs)
            if target.rounds_results and not in_floats:
                tensors.add(result)
        elif node.name in gains:
            continue  # the gate's product rounds what it reads, and the gate what it writes
        elif node.op == "hard_sigmoid" and node.inputs[0] in gains and node.name in eligible:
            tensors.add(result)  # its kernel takes the gain in
        elif node.op in target.integer_ops and node.name in eligible:
            if target.rounds_results or result in tensors:
                tensors.update(node.inputs, [result])
        elif node.operator.within_range and node.name in tensors and node.name not in in_float:
            tensors.update(node.inputs)
    if target.full_integer:  # what only moves integers then also writes them, up to the output
        for node in graph.nodes:
            if node.operator.within_range and node.name in eligible and tensors.issuperset(node.inputs):
                tensors.add(node.name)
    return tensors


def _skip_connections(
    graph: Graph, chains: dict[str, list[Node]], layers: set[str], eligible: set[str]
) -> set[str]:
    """For each add that a layer's kernel can absorb, its other input. Of two layers, the deeper does."""
    readers, depths = graph.readers(), {INPUT: 0}
    for node in graph.nodes:
        depths[node.name] = max(map(depths.__getitem__, node.inputs), default=0) + (node.name in layers)
    ends = {chains[name][-1].name for name in layers if chains[name][-1].op not in ("relu", "relu6")}
    nodes, skips = graph.by_name(), set()
    for node in graph.nodes:
        if node.op == "dropout" and node.inputs[0] in ends and len(readers[node.inputs[0]]) == 1:
            ends.add(node.name)
    for add in (nodes[name] for name in eligible if nodes[name].op == "add"):
        if branches := [name for name in add.inputs if name in ends and len(readers[name]) == 1]:
            skips |= set(add.inputs) - {max(branches, key=depths.__getitem__)}
    return skips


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
    names |= _infinite(graph) | _divisors(graph)
    stream = set[str]()
    normalized = {node.inputs[0] for node in graph.nodes if node.op == "layer_norm"}
    norms_gains = normalized.intersection(gains(graph))
    for node in reversed(graph.nodes):
        passes_on = node.op == "add" or node.operator.within_range or node.name in norms_gains
        if node.op == "layer_norm" or (node.name in stream and passes_on):
            stream.update(node.inputs)
    for node in graph.nodes:
        if stream.intersection(node.inputs) and node.op in ("add", "reshape", "transpose", "dropout"):
            stream.add(node.name)
    return names | {
        node.name for node in graph.nodes if node.name in stream and not node.operator.within_range
    }


def _divisors(graph: Graph) -> set[str]:
    """The nodes that make a divisor, as in linear attention or a spelt-out norm. Rounded, it is often 0."""
    names: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op == "div":
            names.add(node.inputs[1])
        elif node.name in names and (node.operator.within_range or node.op in _TO_DIVISORS):
            names.update(node.inputs)
    return names


def _infinite(graph: Graph) -> set[str]:
    """The nodes from a mask of -inf up to the softmax that ends it. No range holds their inputs."""
    masked, readers = set[str](), set[str]()
    for node in graph.nodes:
        if node.op == "constant" and not np.isfinite(graph.param(node, "value")).all():
            masked.add(node.name)
        elif masked.intersection(node.inputs):
            readers.add(node.name)
            if node.op not in ("softmax", "exp", "max_pool", "reduce_max"):
                masked.add(node.name)
    return readers
