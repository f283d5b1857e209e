"""Which nodes an integer runtime computes in one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node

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
                and _absorbs(chain, following[0])
            ):
                chain += following
            chains[node.name] = chain
    return chains


def _absorbs(chain: list[Node], node: Node) -> bool:
    activation = next((link.op for link in chain if link.op in ("relu", "relu6")), None)
    if node.op in ("relu", "relu6"):
        return activation is None
    if chain[0].op == "add" or node.op not in AFFINE_OPS:
        return False
    # A positive factor, such as legacy dropout leaves behind, passes back through a ReLU.
    passes_relu = node.op == "scale" and node.attrs["scale"] > 0 and node.attrs["bias"] == 0
    return activation is None or (activation == "relu" and passes_relu)


def folded_affine(chain: Sequence[Node], param: Callable[[str], Any]) -> tuple[Any, Any]:
    """(gain, bias) such that the chain, before its activation, is gain * (weights applied to x) + bias.

    `param` looks a weight up, as a NumPy array or as a value in a Program.
    """
    layer = chain[0]
    gain, bias = 1.0, param(layer.params["bias"]) if "bias" in layer.params else 0.0
    for node in chain[1:]:
        if node.op == "batch_norm":
            scale, offset, mean, variance = (
                param(node.params[role]) for role in ("scale", "offset", "mean", "variance")
            )
            factor = scale / (variance + node.attrs["epsilon"]) ** 0.5
            gain, bias = factor * gain, factor * (bias - mean) + offset
        elif node.op == "scale":
            gain, bias = gain * node.attrs["scale"], bias * node.attrs["scale"] + node.attrs["bias"]
    return gain, bias
