"""From the Graph that trains to the Graph that ships."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph, Node, Weights
from pdseg_quant.graph.fusion import AFFINE_OPS, folded_affine, fused_chains

MAX_BIAS_STEPS = 2**28  # leaves the rest of an int32 accumulator to the products
_MIN_WEIGHT_SCALE = 1e-15  # times any input scale, still a normal float32


def freeze(graph: Graph) -> Graph:
    """Keep the first head, drop dropout, fold norms, and turn quantized weights into integers."""
    graph = graph.computing(graph.outputs[:1])
    chains, weights = fused_chains(graph), dict(graph.weights)
    inference = graph.without(node.name for node in graph.nodes if node.op == "dropout").by_name()
    nodes, absorbed = [], [node.name for node in graph.nodes if node.op == "dropout"]
    for node in graph.nodes:
        if node.op in WEIGHTED_OPS:
            source = inference.get(inference[node.name].inputs[0])
            arrays = _folded(graph, chains[node.name], source)
            absorbed += [link.name for link in chains[node.name] if link.op in AFFINE_OPS]
            # Keyed by node, since two nodes that share a weight fold different norms into it.
            node = replace(node, params={role: f"{node.name}.{role}" for role in arrays})
            weights |= {node.params[role]: array for role, array in arrays.items()}
        elif node.op == "quantize":
            node = replace(node, params={"range": node.params["range"]})
        nodes.append(node)
    frozen = replace(graph, nodes=tuple(nodes), weights=weights).without(absorbed)
    return frozen.computing(frozen.outputs)


def dequantized(graph: Graph) -> Graph:
    """The same network with no quantizers. A trained Graph keeps its unrounded weights."""
    graph = with_real_weights(graph).without(node.name for node in graph.nodes if node.op == "quantize")
    nodes = tuple(_without_attrs(node, "weight_bits", "float_reason") for node in graph.nodes)
    return replace(graph, nodes=nodes).computing(graph.outputs)


def with_real_weights(graph: Graph) -> Graph:
    """Replace a frozen Graph's integer weights by the real numbers that they stand for."""
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if "weight_scale" in node.params:
            integers = graph.param(node, "weight")
            weights[node.params["weight"]] = integers * _along(node, graph.param(node, "weight_scale"))
            params = {role: key for role, key in node.params.items() if role != "weight_scale"}
            node = replace(_without_attrs(node, "weight_bits"), params=params)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def _folded(graph: Graph, chain: list[Node], source: Node | None) -> Weights:
    layer = chain[0]
    weight = graph.param(layer, "weight")
    ones = np.ones(weight.shape[OUTPUT_CHANNEL_AXIS[layer.op]])
    gain, bias = (ones * term for term in folded_affine(chain, lambda key: graph.weights[key].astype(float)))
    if "weight_bits" not in layer.attrs:
        arrays = {"weight": (weight * _along(layer, gain)).astype(np.float32)}
    else:
        assert source is not None
        input_scale = graph.grid(source).scale
        integers, scale = _integers(layer, weight)
        # Folding leaves the integers as trained, but for their sign. Only a dead channel, whose bias would
        # overflow at its own tiny scale, moves to a coarser one.
        floor = np.maximum(np.abs(bias) / (input_scale * MAX_BIAS_STEPS), _MIN_WEIGHT_SCALE)
        folded_scale = np.maximum(scale * np.abs(gain), floor).astype(np.float32)
        integers = np.rint(integers * _along(layer, scale * gain / folded_scale))
        step = input_scale * folded_scale.astype(float)
        bias = np.rint(bias / step) * step
        arrays = {"weight": integers.astype(np.int8), "weight_scale": folded_scale}
    if bias.any():
        arrays["bias"] = bias.astype(np.float32)
    return arrays


def _integers(layer: Node, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The integers and scales of training's quantizer, by the same float32 steps so that ties fall alike."""
    limit = np.float32(2 ** (layer.attrs["weight_bits"] - 1) - 1)
    others = tuple(axis for axis in range(weight.ndim) if axis != OUTPUT_CHANNEL_AXIS[layer.op])
    peak = np.abs(weight).max(axis=others)
    inverse = 1 / np.where(peak <= 1e-30, np.float32(1e-6), peak)
    return np.rint(_along(layer, limit * inverse) * weight), peak.astype(float) / limit


def _along(layer: Node, per_channel: np.ndarray) -> np.ndarray:
    """Shape one value for each output channel so that it broadcasts over the layer's weight."""
    rank = 2 if layer.op == "linear" else 4
    return per_channel.reshape([-1 if axis == OUTPUT_CHANNEL_AXIS[layer.op] else 1 for axis in range(rank)])


def _without_attrs(node: Node, *names: str) -> Node:
    return replace(node, attrs={name: value for name, value in node.attrs.items() if name not in names})
