"""Giving gains to activations and norms, so that equalization reaches the tensors on both sides of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdseg_quant.config.targets import FULL_BITS
from pdseg_quant.graph.activations import activations, gained_gates, gains
from pdseg_quant.graph.core import Graph, Node, Weights
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.shapes import Shape, infer_shapes, symbolic_shapes
from pdseg_quant.quant.ranges import GATE_RANGE, SIGMOID_RANGE, Range

_HARD_GATE = {"slope": 1 / 6, "offset": 0.5}
_JOINING = ("add", "avg_pool", "adaptive_avg_pool", "reduce_mean")
_FLOPS_PER_VALUE, _FLOPS_PER_NODE = 20, 400_000  # of a layer, that take as long on ONNX Runtime


class Gain(NamedTuple):
    tensor: str  # that it lets be rescaled: what an activation or a norm reads, or an activation's result
    of_tokens: bool = False
    norm: str = ""  # the one that is to read the tensor through it, if it is no activation's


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
            constant = _ones(name, shapes[name], gain.of_tokens, weights)
            if node.op == "quantize":  # each channel has a knee of its own now
                node, renamed[name] = node.without_attrs("knee"), f"{name}.restored"
            else:
                node = replace(node, name=f"{name}.unscaled")
            nodes += [node, constant]
            node = Node(renamed.get(name, name), "mul", (node.name, constant.name), scope=node.scope)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def possible_gate_gains(graph: Graph) -> Iterator[Gain]:
    """Those of the SiLUs and hard-swishes that run as integers."""
    shapes, rounded = symbolic_shapes(graph), {n.inputs[0] for n in graph.nodes if n.op == "quantize"}
    for each in activations(graph.without_rounding()):
        whole = rounded >= {each.source, *(node.name for node in each.nodes)}
        if each.kind != "gelu" and whole and len(shapes[each.result]) == 4:
            yield Gain(each.result)


def with_gate_gains(graph: Graph, wanted: Iterable[Gain]) -> Graph:
    """It computes the same. The new quantizers are those that placing them anew would give."""
    results, shapes = {gain.tensor for gain in wanted}, symbolic_shapes(graph)
    firsts = {each.own[0].name for each in activations(graph.without_rounding()) if each.result in results}
    sources = {node.inputs[0] for node in graph.nodes if node.name in firsts}
    common = next(node.attrs for node in graph.nodes if node.op == "quantize")
    common = {"bits": FULL_BITS} | {name: common[name] for name in ("moving_rate", "adapts_first")}
    nodes, weights = [], dict(graph.weights)

    def put(node: Node, rounded: Range | None = None) -> str:
        nodes.append(node)
        if rounded:
            nodes.append(rounded.quantizer(node.name, common))
            weights.update(rounded.weights())
        return nodes[-1].name

    for node in graph.nodes:
        if (name := node.name) in sources:  # each channel has a knee of its own now
            node = node.without_attrs("knee")
        elif name in firsts:
            constant, scope = put(_ones(name, shapes[name], False, weights)), node.scope
            gain = Node(f"{name}.restored", "mul", (*node.inputs, constant), scope=scope)
            if node.op == "sigmoid":
                node = replace(node, inputs=(put(gain, Range(gain.name, fixed=SIGMOID_RANGE)),))
            else:
                gate = Node(f"{name}.gate", "hard_sigmoid", (put(gain),), _HARD_GATE, scope=scope)
                rounded = put(gate, Range(gate.name, signed=False, fixed=GATE_RANGE))
                node = replace(node, op="mul", inputs=(*node.inputs, rounded))
        put(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def possible_norm_gains(graph: Graph) -> Iterator[Gain]:
    """Those in front of the layer and group norms whose channels were rounded on their way there.

    A ConvNeXt's depthwise layers read its residual stream, in which one channel may be 100 times the others.
    """
    rounded = graph.behind_quantizers(_JOINING)
    for node in graph.nodes:
        if node.op in ("layer_norm", "group_norm") and node.inputs[0] in rounded:
            yield Gain(node.inputs[0], node.op == "layer_norm", node.name)


def with_norm_gains(graph: Graph, wanted: Iterable[Gain]) -> Graph:
    """It computes the same, since their constants are ones."""
    shapes, by_norm = symbolic_shapes(graph), {gain.norm: gain for gain in wanted}
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if gain := by_norm.get(node.name):
            constant = _ones(name := f"{node.name}.restored", shapes[node.name], gain.of_tokens, weights)
            nodes += [constant, Node(name, "mul", (*node.inputs, constant.name), scope=node.scope)]
            node = replace(node, inputs=(name,))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def _ones(name: str, shape: Shape, of_tokens: bool, weights: Weights) -> Node:
    """The constant of a new gain on the channels of this tensor. Its values go into `weights`."""
    key, axis = f"{name}.gain", len(shape) - 1 if of_tokens else 1
    weights[key] = np.ones([n if at == axis else 1 for at, n in enumerate(shape)], np.float32)
    return Node(key, "constant", (), params={"value": key})


def time_shares(graph: Graph, wanted: Iterable[Gain], size: tuple[int, int]) -> dict[Gain, float]:
    """Roughly, the share of the network's time that each would add, as one more pass over its tensor."""
    shapes, whole = infer_shapes(graph, size), flops(graph, size) + _FLOPS_PER_NODE * len(graph.nodes)
    passes = {gain: _FLOPS_PER_VALUE * math.prod(shapes[gain.tensor]) for gain in wanted}
    return {gain: (cost + _FLOPS_PER_NODE) / whole for gain, cost in passes.items()}


def units_beside_gains(graph: Graph) -> dict[str, np.ndarray]:
    """For each tensor on the far side of a gain: by channel, what a 1 at the activation is there."""
    plain = graph.without_rounding()
    constants, units = gains(plain), {}
    for each in activations(plain):
        if each.front:
            units[each.source] = 1 / plain.param(constants[each.front.name], "value").ravel()
        if each.behind:
            units[each.result] = plain.param(constants[each.behind.name], "value").ravel()
    for gain, _, product in gained_gates(plain):
        units[gain.inputs[0]] = units[product.name] = 1 / plain.param(constants[gain.name], "value").ravel()
    return units
