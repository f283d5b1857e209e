"""From the Graph that trains to the Graph that ships."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph, Node, Weights, weight_limit
from pdseg_quant.graph.fusion import AFFINE_OPS, folded_affine, fused_chains

UNFITTED_BITS = 16  # of weights that are to be fitted after training: as good as unrounded
_MAX_BIAS_STEPS = 2**28  # leaves the rest of an int32 accumulator to the products
_MIN_WEIGHT_SCALE = 1e-15  # times any input scale, still a normal float32


def freeze(graph: Graph, all_outputs: bool = False) -> Graph:
    """Keep the first head, drop dropout, fold norms, and turn quantized weights into integers."""
    if is_unfitted(graph):
        raise UserError(
            "This checkpoint's weights are not rounded yet: it is from the training of a run with "
            "QUANT.FIT_AFTER_TRAINING. Use that run's own best_model or final, or fit this one with "
            "train_quant, as TRAIN.PRETRAINED_MODEL_DIR with QUANT.NUM_EPOCHS 0."
        )
    graph = graph.computing(graph.outputs if all_outputs else graph.outputs[:1])
    chains, weights, input_scales = fused_chains(graph), dict(graph.weights), _input_scales(graph)
    nodes, absorbed = [], [node.name for node in graph.nodes if not node.operator.at_inference]
    for node in graph.nodes:
        if node.op in WEIGHTED_OPS:
            arrays = _folded(graph, chains[node.name], input_scales.get(node.name))
            absorbed += [link.name for link in chains[node.name] if link.op in AFFINE_OPS]
            # Keyed by node, since two nodes that share a weight fold different norms into it.
            node = replace(node, params={role: f"{node.name}.{role}" for role in arrays})
            weights |= {node.params[role]: array for role, array in arrays.items()}
        elif node.op == "quantize":
            weights[node.params["range"]] = graph.peak(node)
            node = _without_params(node.without_attrs("learned_by"), "seen", "stretch")
        nodes.append(node)
    frozen = replace(graph, nodes=tuple(nodes), weights=weights).without(absorbed)
    return frozen.computing(frozen.outputs)


def with_rounded_biases(graph: Graph) -> Graph:
    """A trained Graph, still unfolded, with each quantized bias moved as far as freezing will move it."""
    chains, input_scales = fused_chains(graph), _input_scales(graph)
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if node.name in input_scales:
            gain, bias = folded_affine(graph, chains[node.name])
            step = input_scales[node.name] * graph.peak(node).astype(float) / weight_limit(node)
            # A dead channel has no such step. Freezing rescales it, and nothing is lost.
            alive = np.abs(bias) < np.abs(step * gain) * _MAX_BIAS_STEPS
            steps = np.divide(bias, step * gain, out=np.zeros_like(bias), where=alive)
            own = graph.param(node, "bias") if "bias" in node.params else 0
            node = replace(node, params={**node.params, "bias": f"{node.name}.rounded_bias"})
            weights[node.params["bias"]] = (own + (np.rint(steps) - steps) * step).astype(np.float32)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def rounded_weights(graph: Graph) -> Weights:
    """The weights of a trained Graph's quantized layers, as its forward pass rounds them."""
    weights = {}
    for layer in (node for node in graph.nodes if "weight_bits" in node.attrs):
        integers, scale = _integers(graph, layer)
        weights[layer.params["weight"]] = (integers * _along(layer, scale)).astype(np.float32)
    return weights


def is_unfitted(graph: Graph) -> bool:
    return any(node.attrs.get("weight_bits") == UNFITTED_BITS for node in graph.nodes)


def with_weight_bits(graph: Graph, bits: int) -> Graph:
    """The same Graph, with these bits in each quantized layer."""
    nodes = (
        replace(node, attrs={**node.attrs, "weight_bits": bits}) if "weight_bits" in node.attrs else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def with_float_layers(graph: Graph) -> Graph:
    """A trained Graph whose layers use their weights unrounded. Its quantizers stay."""
    return replace(graph, nodes=tuple(node.without_attrs("weight_bits") for node in graph.nodes))


def dequantized(graph: Graph) -> Graph:
    """The same network with no quantizers. A trained Graph keeps its unrounded weights."""
    graph = with_real_weights(graph).without(node.name for node in graph.nodes if node.op == "quantize")
    nodes = tuple(
        _without_params(node.without_attrs("weight_bits", "float_reason", "fixed"), "range", "stretch")
        for node in graph.nodes
    )
    return replace(graph, nodes=nodes).computing(graph.outputs)


def with_real_weights(graph: Graph) -> Graph:
    """Replace a frozen Graph's integer weights by the real numbers that they stand for."""
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if "weight_scale" in node.params:
            integers = graph.param(node, "weight")
            weights[node.params["weight"]] = integers * _along(node, graph.param(node, "weight_scale"))
            node = _without_params(node.without_attrs("weight_bits"), "weight_scale")
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def _input_scales(graph: Graph) -> dict[str, float]:
    """For each quantized layer, the scale of what it reads at inference."""
    nodes = graph.at_inference().by_name()
    layers = [node for node in nodes.values() if "weight_bits" in node.attrs]
    return {layer.name: graph.grid(nodes[layer.inputs[0]]).scale for layer in layers}


def _folded(graph: Graph, chain: list[Node], input_scale: float | None) -> Weights:
    layer = chain[0]
    weight = graph.param(layer, "weight")
    gain, bias = folded_affine(graph, chain)
    if input_scale is None:
        arrays = {"weight": (weight * _along(layer, gain)).astype(np.float32)}
    else:
        integers, scale = _integers(graph, layer)
        # Folding leaves the integers as trained, but for their sign. Only a dead channel, whose bias would
        # overflow at its own tiny scale, moves to a coarser one.
        floor = np.maximum(np.abs(bias) / (input_scale * _MAX_BIAS_STEPS), _MIN_WEIGHT_SCALE)
        folded_scale = np.maximum(scale * np.abs(gain), floor).astype(np.float32)
        integers = np.rint(integers * _along(layer, scale * gain / folded_scale))
        step = input_scale * folded_scale.astype(float)
        bias = np.rint(bias / step) * step
        arrays = {"weight": integers.astype(np.int8), "weight_scale": folded_scale}
    if bias.any():
        arrays["bias"] = bias.astype(np.float32)
    return arrays


def _integers(graph: Graph, layer: Node) -> tuple[np.ndarray, np.ndarray]:
    """The integers and scales of training's quantizer, by the same float32 steps so that ties fall alike."""
    weight, limit, peak = graph.param(layer, "weight"), weight_limit(layer), graph.peak(layer)
    if "stretch" in layer.params:
        steps = limit * (weight / _along(layer, peak)).clip(-1, 1)
    else:
        steps = _along(layer, limit * (1 / np.where(peak <= 1e-30, np.float32(1e-6), peak))) * weight
    return np.rint(steps), peak.astype(float) / limit


def _along(layer: Node, per_channel: np.ndarray) -> np.ndarray:
    """Shape one value for each output channel so that it broadcasts over the layer's weight."""
    rank = 2 if layer.op == "linear" else 4
    return per_channel.reshape([-1 if axis == OUTPUT_CHANNEL_AXIS[layer.op] else 1 for axis in range(rank)])


def _without_params(node: Node, *roles: str) -> Node:
    return replace(node, params={role: key for role, key in node.params.items() if role not in roles})
