"""The values that a range need not hold, because the nodes that read them cannot tell them apart.

In a ResNet, say, a branch's most negative values meet a ReLU after the add, and clipping them costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.activations import activations, gained_gates, product_with
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.grids import FLOAT_MAX
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.quant.ranges import SIGMOID_RANGE

# Outside these ends each function is constant, to within 0.003.
_ENDS = {
    "relu": (0.0, FLOAT_MAX),
    "relu6": (0.0, 6.0),
    "hard_swish": (-3.0, FLOAT_MAX),
    "gelu": (-4.0, FLOAT_MAX),
    "sigmoid": (-SIGMOID_RANGE, SIGMOID_RANGE),
    "tanh": (-4.0, 4.0),
}
_SILU_ENDS = (-SIGMOID_RANGE, FLOAT_MAX)


def with_saturated(graph: Graph, names: Iterable[str]) -> tuple[Graph, dict[str, str]]:
    """`graph` with a saturated twin of each of these tensors that can have one, and the twins' names."""
    plain = graph.without_rounding()
    readers, floors = plain.readers(), floors_before_gains(graph)
    nodes, weights, twins = list(graph.nodes), dict(graph.weights), {}
    for name in sorted(set(names) - set(plain.outputs) - _ranked_scores(plain)):
        twin = f"{name}/saturated"
        if ends := _ends(name, readers):
            nodes.append(Node(twin, "clip", (name,), {"low": ends[0], "high": ends[1]}))
        elif name in floors:
            weights[f"{twin}/floor"] = floors[name]
            nodes.append(Node(f"{twin}/floor", "constant", (), params={"value": f"{twin}/floor"}))
            nodes.append(Node(twin, "maximum", (name, f"{twin}/floor")))
        elif other := _added_before_relu(name, readers, plain.outputs):
            nodes.append(Node(f"{twin}/lift", "relu", (other,)))
            nodes.append(Node(f"{twin}/floor", "scale", (f"{twin}/lift",), {"scale": -1.0, "bias": 0.0}))
            nodes.append(Node(twin, "maximum", (name, f"{twin}/floor")))
        else:
            continue
        twins[name] = twin
    return replace(graph, nodes=tuple(nodes), weights=weights), twins


def floors_before_gains(graph: Graph) -> dict[str, np.ndarray]:
    """For each tensor that only an activation with a gain reads: by channel, where that turns flat."""
    plain = graph.without_rounding()
    readers, nodes = plain.readers(), plain.by_name()
    flat = [
        (each.front, ends[0])
        for each in activations(plain)
        if each.front and readers[each.source] == [each.front] and (ends := _ends(each.front.name, readers))
    ]
    flat += [
        (gain, ends[0])
        for gain, _, product in gained_gates(plain)
        if readers[gain.inputs[0]] == [gain, product] and (ends := _ends(gain.name, readers))
    ]
    return {gain.inputs[0]: low / plain.param(nodes[gain.inputs[1]], "value") for gain, low in flat}


def _ranked_scores(graph: Graph) -> set[str]:
    """What sigmoids of several classes read after the last layer. Clipping would tie the best classes."""
    shapes, inner = symbolic_shapes(graph), set[str]()
    for node in reversed(graph.nodes):
        if node.op in WEIGHTED_OPS or node.name in inner:
            inner.update(node.inputs)
    last = (node for node in graph.nodes if node.op == "sigmoid" and node.name not in inner)
    return {node.inputs[0] for node in last if shapes[node.name][1:2] != (1,)}


def _ends(name: str, readers: dict[str, list[Node]]) -> tuple[float, float] | None:
    match readers[name]:
        case [Node(op="sigmoid") as gate, product] if product == product_with(name, gate, readers):
            return _SILU_ENDS
        case [Node(op="hard_sigmoid", attrs={"slope": slope, "offset": offset})] if slope > 0:
            return -offset / slope, (1 - offset) / slope
        case [Node(op="clip", attrs={"low": low, "high": high})]:
            return low, high
        case [reader]:
            return _ENDS.get(reader.op)
    return None


def _added_before_relu(name: str, readers: dict[str, list[Node]], outputs: tuple[str, ...]) -> str | None:
    """The other term, if `name` is read only by an add, and that only by a ReLU."""
    match readers[name]:
        case [Node(op="add") as add] if add.name not in outputs:
            if [node.op for node in readers[add.name]] in (["relu"], ["relu6"]):
                return next((each for each in add.inputs if each != name), None)
    return None
