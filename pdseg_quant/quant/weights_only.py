"""Where integers do not pay, a network computes in float from its int8 weights."""

from __future__ import annotations

import math
from dataclasses import replace

from pdseg_quant.config.targets import FULL_BITS
from pdseg_quant.graph.activations import activations, gains_of_images
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.grids import WIDE_BITS
from pdseg_quant.graph.shapes import infer_shapes, symbolic_shapes

# On x86, a hard-swish, SiLU or gate costs as much more among integers as those save on so many FLOPs.
_FLOPS_PER_GATED_VALUE = 70
_GAIN = 0.5  # of that cost
_FEW_VALUES = 200_000  # with fewer, the difference is some microseconds
_HEADROOM = 4  # times the calibrated range, so that the report finds next to nothing clipped
_POOLS = ("max_pool", "avg_pool", "adaptive_avg_pool")


def integers_pay(graph: Graph, size: tuple[int, int]) -> bool:
    """They do not in a small network that is mostly hard-swishes, SiLUs and gates.

    No kind of its layers is then faster as integers, so the region that runs in float is all of it.
    """
    quantizers = [node for node in graph.nodes if node.op == "quantize"]
    # Fewer bits round too much to be left out, and zero points are for other CPUs.
    if any(node.attrs["bits"] < FULL_BITS or "zero_point" in node.params for node in quantizers):
        return True
    if not quantizers:
        return False
    shapes, rounded = infer_shapes(graph, size), {node.name for node in quantizers}
    gated = 0.0
    for node in graph.nodes:
        is_gate = node.op == "mul" and len({shapes[name] for name in node.inputs}) == 2  # a factor a channel
        if is_gate and rounded.issuperset(node.inputs):
            gated += math.prod(shapes[node.name])
    for each in activations(graph):
        if each.source in rounded:
            cost = (each.kind != "gelu") + _GAIN * (len(each.nodes) - len(each.own))
            gated += cost * math.prod(shapes[each.result])
    return gated < _FEW_VALUES or flops(graph, size) > _FLOPS_PER_GATED_VALUE * gated


def with_wide_activations(graph: Graph) -> Graph:
    """A calibrated Graph that simulates what its files will do: it rounds only its weights."""
    quantizers = {node.name: node for node in graph.nodes if node.op == "quantize"}
    for name, node in quantizers.items():
        attrs = {**node.without_attrs("knee").attrs, "bits": WIDE_BITS, "fixed": True}
        quantizers[name] = replace(node, attrs=attrs)
    ranges = {node.params["range"]: _HEADROOM * graph.param(node, "range") for node in quantizers.values()}
    nodes = tuple(quantizers.get(node.name, node) for node in graph.nodes)
    return replace(graph, nodes=nodes, weights=graph.weights | ranges)


def has_wide_activations(graph: Graph) -> bool:
    return any(node.is_wide_quantizer for node in graph.nodes)


def as_written(frozen: Graph) -> Graph:
    """With no wide quantizers. Its gains then move towards the layers, whose weights can take them in."""
    if not has_wide_activations(frozen):
        return frozen
    return _with_late_gains(frozen.without(node.name for node in frozen.nodes if node.is_wide_quantizer))


def gains_in_weights(graph: Graph) -> dict[str, Node]:
    """By dense conv that runs in float, the gain that it reads. A file can scale its weights instead."""
    gains, shapes = gains_of_images(graph), symbolic_shapes(graph)
    gains = {name: gain for name, gain in gains.items() if shapes[name] == shapes[gain.inputs[0]]}
    return {
        node.name: gains[node.inputs[0]]
        for node in graph.nodes
        if node.op == "conv" and "weight_scale" in node.params
        if node.attrs["groups"] == 1 and node.inputs[0] in gains
    }


def _with_late_gains(graph: Graph) -> Graph:
    """It computes the same, with the gains behind activations moved past pools and a gate's product."""
    known, shapes = graph.by_name(), symbolic_shapes(graph)
    behind = (each.behind for each in activations(graph))
    moved = [gain for gain in behind if gain and gain.name not in graph.outputs]
    # By tensor, the values of the gain that it has yet to get.
    owed = {gain.inputs[0]: graph.param(known[gain.inputs[1]], "value") for gain in moved}
    nodes, weights = [], dict(graph.weights)
    for node in graph.without(gain.name for gain in moved).nodes:
        owing = [name for name in node.inputs if name in owed]
        passes = node.op in (*_POOLS, "mul") and node.name not in graph.outputs and node.name not in owed
        if passes and len(owing) == 1 and shapes[node.name][:2] == shapes[owing[0]][:2]:
            owed[node.name] = owed[owing[0]]
        else:
            node = node.reading({name: f"{name}.gained" for name in owing})
        nodes.append(node)
        if node.name in owed:
            weights[key := f"{node.name}.late_gain"] = owed[node.name]
            nodes.append(Node(key, "constant", (), params={"value": key}))
            nodes.append(Node(f"{node.name}.gained", "mul", (node.name, key), scope=node.scope))
    return replace(graph, nodes=tuple(nodes), weights=weights).computing(graph.outputs)


def without_quantizers(graph: Graph) -> Graph:
    """For one that was trained with them. Its weights stay integers.

    Each quantizer leaves its name, by which verification finds the tensor.
    """
    same = {"scale": 1.0, "bias": 0.0}
    nodes = (Node(n.name, "scale", n.inputs, same) if n.op == "quantize" else n for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
