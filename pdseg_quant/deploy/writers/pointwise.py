"""Linear layers as 1x1 convolutions, for the runtimes whose integer kernels are all convolutions."""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.graph.shapes import infer_shapes

POINTWISE = {"strides": (1, 1), "pads": (0, 0, 0, 0), "dilations": (1, 1), "groups": 1}
_ON_PLANES = {"linear", "batch_norm", "softmax", "concat", "quantize", "dropout"}


def without_linear_layers(graph: Graph, size: Size) -> Graph:
    """The same frozen network with each [N, C] tensor as [N, C, 1, 1], or `graph` if that cannot be."""
    shapes = infer_shapes(graph, size)
    flat = {name for name, shape in shapes.items() if len(shape) == 2}
    touching = [node for node in graph.nodes if flat.intersection([node.name, *node.inputs])]
    gains = any(node.op == "linear" and "weight_scale" in node.params for node in touching)
    if not gains or not all(_takes_planes(node, flat) for node in touching):
        return graph
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if node.name in flat:
            if node.op == "linear":
                weights[node.params["weight"]] = graph.param(node, "weight").T[:, :, None, None].copy()
            node = _on_planes(node)
        nodes.append(node)
    (output,) = graph.outputs
    if output in flat:
        nodes.append(Node(f"{output}:flat", "reshape", (output,), {"shape": (0, -1)}))
        output = nodes[-1].name
    return replace(graph, nodes=tuple(nodes), outputs=(output,), weights=weights)


def _takes_planes(node: Node, flat: set[str]) -> bool:
    if node.op == "reshape":
        return True
    return (node.operator.formula is not None or node.op in _ON_PLANES) and flat.issuperset(
        [node.name, *node.inputs]
    )


def _on_planes(node: Node) -> Node:
    if node.op == "linear":
        return replace(node, op="conv", attrs={**node.attrs, **POINTWISE})
    if node.op == "reshape":
        return replace(node, attrs={"shape": (*node.attrs["shape"], 1, 1)})
    if "axis" in node.attrs:
        return replace(node, attrs={**node.attrs, "axis": node.attrs["axis"] % 2})
    return node
