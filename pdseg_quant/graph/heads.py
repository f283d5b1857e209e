"""The end of a network."""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.graph.core import Graph


def without_final_softmax(graph: Graph) -> Graph:
    """Losses and scores are taken on what goes into a model file's softmax. Export keeps the softmax."""
    last = graph.by_name()[graph.outputs[0]]
    if last.op != "softmax":
        return graph
    nodes = tuple(node for node in graph.nodes if node is not last)
    return replace(graph, nodes=nodes, outputs=(last.inputs[0], *graph.outputs[1:]))
