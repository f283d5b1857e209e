"""The end of a network."""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.shapes import infer_shapes


def without_final_softmax(graph: Graph) -> Graph:
    """Losses and scores are taken on what goes into a model file's softmax. Export keeps the softmax."""
    last = graph.by_name()[graph.outputs[0]]
    if last.op != "softmax":
        return graph
    nodes = tuple(node for node in graph.nodes if node is not last)
    return replace(graph, nodes=nodes, outputs=(last.inputs[0], *graph.outputs[1:]))


def per_pixel_scores(graph: Graph, size: tuple[int, int]) -> Graph:
    """The first head alone, at the image's size, with a score for every class."""
    graph = graph.computing(graph.outputs[:1])
    nodes, shapes = list(graph.nodes), infer_shapes(graph, size)
    output = shapes[graph.outputs[0]]
    if output[2:] != shapes[INPUT][2:]:
        attrs = {"mode": "bilinear", "align_corners": True}
        nodes.append(Node("full_size_scores", "resize", (nodes[-1].name,), attrs, like=INPUT))
    if output[1] == 1:
        # The softmax of [0, x] is [1 - sigmoid(x), sigmoid(x)].
        score = nodes[-1].name
        nodes.append(Node("background_score", "scale", (score,), {"scale": 0.0, "bias": 0.0}))
        nodes.append(Node("class_scores", "concat", ("background_score", score), {"axis": 1}))
    return replace(graph, nodes=tuple(nodes), outputs=(nodes[-1].name,))
