"""The activations that no factor passes, and the gains around them.

A gain is a product with a constant of its own that has one value for each channel. With one on each side, an
activation sees its own values while the tensors in front of it and behind it are rescaled.

A SiLU or a hard-swish is also x * gate(x). With a gain in front of the gate alone, a factor passes from x to
the product, and no tensor has to hold the large values. So that form can stay in integers.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from pdseg_quant.graph.core import Graph, Node


class Activation(NamedTuple):
    kind: str  # silu, hard_swish or gelu
    own: tuple[Node, ...]  # no other node reads any but the last
    front: Node | None = None  # the gains of an image's channels that it has
    behind: Node | None = None

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.front, *self.own, self.behind) if node]

    @property
    def source(self) -> str:
        return self.nodes[0].inputs[0]

    @property
    def result(self) -> str:
        return self.nodes[-1].name


class GainedGate(NamedTuple):
    gain: Node
    gate: Node  # a sigmoid or a hard sigmoid
    product: Node


def activations(graph: Graph) -> list[Activation]:
    """A SiLU is the product of a tensor with its own sigmoid. One whose sigmoid is rounded does not count."""
    readers, of_images, found = graph.readers(), gains_of_images(graph), []
    for node in graph.nodes:
        if node.op in ("hard_swish", "gelu"):
            kind, own = node.op, [node]
        elif node.op == "sigmoid" and (product := product_with(node.inputs[0], node, readers)):
            kind, own = "silu", [node, product]
        else:
            continue
        source, following = node.inputs[0], readers[own[-1].name]
        front = of_images.get(source) if readers[source] == own else None
        behind = of_images.get(following[0].name) if len(following) == 1 else None
        found.append(Activation(kind, tuple(own), front, behind))
    return found


def float_activations(graph: Graph) -> list[Activation]:
    """The SiLUs, and the hard-swishes with gains, that read a quantizer."""
    rounded = {node.name for node in graph.nodes if node.op == "quantize"}
    several = (each for each in activations(graph) if each.kind != "gelu" and len(each.nodes) > 1)
    return [each for each in several if each.source in rounded]


def gained_gates(graph: Graph) -> list[GainedGate]:
    """Each x * gate(gain(x)). Its nodes read one another as if the Graph had no quantizers."""
    plain = graph.without_rounding()
    readers, found = plain.readers(), []
    for gain in gains_of_images(plain).values():
        match readers[gain.name]:
            case [Node(op="sigmoid" | "hard_sigmoid") as gate] if gain.name not in plain.outputs:
                if product := product_with(gain.inputs[0], gate, readers):
                    found.append(GainedGate(gain, gate, product))
    return found


def gains(graph: Graph) -> dict[str, Node]:
    """By the name of each gain, its constant."""
    readers, uses = graph.readers(), Counter(key for node in graph.nodes for key in node.params.values())
    return {
        readers[node.name][0].name: node
        for node in graph.nodes
        if node.op == "constant" and [each.op for each in readers[node.name]] == ["mul"]
        if uses[node.params["value"]] == 1 and len(set(readers[node.name][0].inputs)) == 2
        if (value := graph.param(node, "value")).size > 1 and value.size == max(value.shape)
    }


def gains_of_images(graph: Graph) -> dict[str, Node]:
    """By name, those with a positive value for each channel of an image."""
    constants = gains(graph)
    return {
        node.name: node
        for node in graph.nodes
        if node.name in constants and node.inputs[1] == constants[node.name].name
        if (value := graph.param(constants[node.name], "value")).shape == (1, value.size, 1, 1)
        if (value > 0).all()
    }


def product_with(x: str, gate: Node, readers: dict[str, list[Node]]) -> Node | None:
    """The gate's only reader, if that multiplies it with `x`."""
    match readers[gate.name]:
        case [Node(op="mul") as product] if {*product.inputs} == {x, gate.name}:
            return product
    return None
