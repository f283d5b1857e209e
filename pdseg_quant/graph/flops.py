"""How much arithmetic a network does."""

from __future__ import annotations

import math

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph
from pdseg_quant.graph.shapes import infer_shapes


def flops(graph: Graph, size: tuple[int, int]) -> int:
    """Multiplications and additions in the layers and matrix products that predict on one image of `size`."""
    shapes, products = infer_shapes(graph, size), 0
    for node in graph.computing(graph.outputs[:1]).nodes:
        result = shapes[node.name]
        if node.op.endswith("conv_transpose"):
            products += math.prod(shapes[node.inputs[0]][2:]) * graph.param(node, "weight").size
        elif node.op in WEIGHTED_OPS:
            weight = graph.param(node, "weight")
            products += math.prod(result) * weight.size // weight.shape[OUTPUT_CHANNEL_AXIS[node.op]]
        elif node.op == "matmul":
            products += math.prod(result) * shapes[node.inputs[0]][-1]
    return 2 * products
