"""Where integers do not pay, a network computes in float from its int8 weights."""

from __future__ import annotations

import math
from dataclasses import replace

from pdseg_quant.config.targets import FULL_BITS
from pdseg_quant.graph.activations import activations
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.grids import WIDE_BITS
from pdseg_quant.graph.shapes import infer_shapes

# On x86, a hard-swish, SiLU or gate costs as much more among integers as those save on so many FLOPs.
_FLOPS_PER_GATED_VALUE = 70
_GAIN = 0.5  # of that cost
_FEW_VALUES = 200_000  # with fewer, the difference is some microseconds
_HEADROOM = 4  # times the calibrated range, so that the report finds next to nothing clipped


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


def without_quantizers(graph: Graph) -> Graph:
    """For one that was trained with them. Its weights stay integers.

    Each quantizer leaves its name, by which verification finds the tensor.
    """
    same = {"scale": 1.0, "bias": 0.0}
    nodes = (Node(n.name, "scale", n.inputs, same) if n.op == "quantize" else n for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
