"""Which nodes an integer runtime computes in one kernel."""

from __future__ import annotations

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes

AFFINE_OPS = frozenset({"batch_norm", "scale"})


def fused_chains(graph: Graph) -> dict[str, list[Node]]:
    """For each weighted layer and each add: that node, then the nodes that its kernel absorbs."""
    readers = graph.readers()
    chains = {}
    for node in graph.nodes:
        if node.op in WEIGHTED_OPS or node.op == "add":
            chain = [node]
            while (
                chain[-1].name not in graph.outputs
                and len(following := readers[chain[-1].name]) == 1
                and _absorbs(graph, chain, following[0])
            ):
                chain += following
            chains[node.name] = chain
    return chains


def _absorbs(graph: Graph, chain: list[Node], node: Node) -> bool:
    activation = next((link.op for link in chain if link.op in ("relu", "relu6")), None)
    if node.op in ("relu", "relu6"):
        return activation is None
    if chain[0].op == "add" or node.op not in AFFINE_OPS:
        return False
    if (chain[0].op, node.op) == ("linear", "batch_norm") and _rank(graph, node) > 2:
        return False  # the layer's channels are the last axis, and the norm's are axis 1
    # A positive factor, such as legacy dropout leaves behind, passes back through a ReLU.
    passes_relu = node.op == "scale" and node.attrs["scale"] > 0 and node.attrs["bias"] == 0
    return activation is None or (activation == "relu" and passes_relu)


def _rank(graph: Graph, node: Node) -> int:
    return len(symbolic_shapes(graph.computing([node.name]))[node.name])


def folded_affine(graph: Graph, chain: list[Node]) -> tuple[np.ndarray, np.ndarray]:
    """By channel, (gain, bias): before its activation, the chain is gain * (weights applied to x) + bias."""
    layer = chain[0]
    gain = np.ones(graph.param(layer, "weight").shape[OUTPUT_CHANNEL_AXIS[layer.op]])
    bias = gain * (graph.param(layer, "bias") if "bias" in layer.params else 0)
    for node in chain[1:]:
        if node.op == "batch_norm":
            scale, offset, mean, variance = (
                graph.param(node, role).astype(float) for role in ("scale", "offset", "mean", "variance")
            )
            factor = scale / (variance + node.attrs["epsilon"]) ** 0.5
            gain, bias = factor * gain, factor * (bias - mean) + offset
        elif node.op == "scale":
            gain, bias = gain * node.attrs["scale"], bias * node.attrs["scale"] + node.attrs["bias"]
    return gain, bias
