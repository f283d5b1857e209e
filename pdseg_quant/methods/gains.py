"""Putting gains around activations, so that equalization reaches the tensors on both sides of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdseg_quant.graph.activations import activations, gains
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes


class Gain(NamedTuple):
    tensor: str  # that it lets be rescaled: a quantizer in front of an activation, or the result behind it
    of_tokens: bool = False


def possible_gains(graph: Graph) -> Iterator[Gain]:
    """Those between an activation and a quantizer.

    A transformer's largest outliers are in a few channels of its GELUs, which get one only behind.
    """
    plain = graph.at_inference()
    readers, shapes = plain.readers(), symbolic_shapes(plain)
    rounded = {node.name for node in plain.nodes if node.op == "quantize"} - set(plain.outputs)
    for each in activations(plain):
        if [node.name in rounded for node in readers[each.result]] != [True]:
            continue
        if of_tokens := each.kind == "gelu":
            layers = {node.op for node in readers[readers[each.result][0].name]}
            if each.source in rounded or layers != {"linear"}:
                continue
        elif len(shapes[each.result]) != 4:
            continue
        if each.source in rounded and readers[each.source] == [*each.own]:
            yield Gain(each.source)
        if not each.behind:
            yield Gain(each.result, of_tokens)


def with_gains(graph: Graph, wanted: Iterable[Gain]) -> Graph:
    """It computes the same, since their constants are ones.

    What a quantizer reads keeps its name, so that placing quantizers anew gives the same ones.
    """
    shapes, by_tensor = symbolic_shapes(graph), {gain.tensor: gain for gain in wanted}
    nodes, weights, renamed = [], dict(graph.weights), dict[str, str]()
    for node in graph.nodes:
        node = node.reading(renamed)
        if gain := by_tensor.get(name := node.name):
            axis, key = len(shapes[name]) - 1 if gain.of_tokens else 1, f"{name}.gain"
            weights[key] = np.ones([n if at == axis else 1 for at, n in enumerate(shapes[name])], np.float32)
            if node.op == "quantize":  # each channel has a knee of its own now
                node, renamed[name] = node.without_attrs("knee"), f"{name}.restored"
            else:
                node = replace(node, name=f"{name}.unscaled")
            nodes += [node, Node(key, "constant", (), params={"value": key})]
            node = Node(renamed.get(name, name), "mul", (node.name, key), scope=node.scope)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def units_beside_gains(graph: Graph) -> dict[str, np.ndarray]:
    """For each tensor on the far side of a gain: by channel, what a 1 at the activation is there."""
    plain = graph.without_rounding()
    constants, units = gains(plain), {}
    for each in activations(plain):
        if each.front:
            units[each.source] = 1 / plain.param(constants[each.front.name], "value").ravel()
        if each.behind:
            units[each.result] = plain.param(constants[each.behind.name], "value").ravel()
    return units
