"""Spare channels, up to the counts that a runtime's fast kernels take. They meet zero weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.graph.activations import gains
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.graph.sizes import Shape


def with_spare_channels(graph: Graph, multiple: int) -> Graph:
    """Widen each group of tensors that must have the same channels, where integer convs make them all.

    A reader that cannot take the spare channels gets a slice. That pays only behind a depthwise conv, which
    gains most, or the last layer.
    """
    if not graph.quantized:
        return graph
    shapes, readers = symbolic_shapes(graph), graph.readers()
    last = next((node.name for node in graph.nodes[::-1] if "weight_scale" in node.params), None)
    nodes, wide = graph.by_name(), set()
    passing = {node.name for node in graph.nodes if _passes(graph, node, shapes, readers)}
    constants = {node.name for node in gains(graph).values()}
    for group in _groups(graph, passing):
        makers = group - passing - constants
        if INPUT in group or not makers or not all(_is_dense(nodes[name]) for name in makers):
            continue
        if not shapes[min(group)][1] % multiple:
            continue
        others = {name for name in group for each in readers[name] if not _takes(each, group)}
        closed = all(shapes[name][2:] == (1, 1) for name in others | group.intersection(graph.outputs))
        if closed or last in group or any(_is_depthwise(graph, nodes[name]) for name in group):
            wide |= group
    return _widened(graph, wide, shapes, multiple)


def _widened(graph: Graph, wide: set[str], shapes: dict[str, Shape], multiple: int) -> Graph:
    nodes, weights = [], dict(graph.weights)
    cut = {name: f"{name}:cut" for name in wide}
    for node in graph.nodes:
        if "weight_scale" in node.params and node.name in wide:
            spare = -shapes[node.name][1] % multiple
            for key in node.params.values():  # more of the last filter
                weights[key] = np.concatenate([weights[key], *[weights[key][-1:]] * spare])
            if _is_depthwise(graph, node):
                node = replace(node, attrs={**node.attrs, "groups": node.attrs["groups"] + spare})
        if node.op == "constant" and node.name in wide:
            spare, key = -shapes[node.name][1] % multiple, node.params["value"]
            weights[key] = np.pad(weights[key], [(0, 0), (0, spare), (0, 0), (0, 0)], "edge")
        if _is_dense(node) and node.inputs[0] in wide:
            spare, key = -shapes[node.inputs[0]][1] % multiple, node.params["weight"]
            weights[key] = np.pad(weights[key], [(0, 0), (0, spare), (0, 0), (0, 0)])
        nodes.append(node if _takes(node, wide) else node.reading(cut))
        if node.name in wide:
            rounded = node.op == "quantize"
            attrs = {"axis": 1, "start": 0, "stop": shapes[node.name][1], "step": 1}
            nodes.append(
                Node(f"{node.name}:slice" if rounded else cut[node.name], "slice", (node.name,), attrs)
            )
            if rounded:
                inherited = {**node.attrs, "inherited": True}
                nodes.append(replace(node, name=cut[node.name], inputs=(nodes[-1].name,), attrs=inherited))
    outputs = [cut.get(name, name) for name in graph.outputs]
    return replace(graph, nodes=tuple(nodes), weights=weights).computing(outputs)


def _groups(graph: Graph, passing: set[str]) -> list[set[str]]:
    groups = {name: {name} for name in (INPUT, *graph.by_name())}
    for node in graph.nodes:
        if node.name in passing:
            joined = groups[node.name].union(*(groups[name] for name in node.inputs))
            groups |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in groups.values()}.values())


def _passes(graph: Graph, node: Node, shapes: dict[str, Shape], readers: dict[str, list[Node]]) -> bool:
    """Whether each channel of its result, an image, comes from that channel of its inputs."""
    own = shapes[node.name]
    if len(own) != 4 or any(len(shapes[name]) != 4 or shapes[name][1] != own[1] for name in node.inputs):
        return False
    if node.op in ("resize", "cubic_resize"):  # it multiplies the work, unless it stays among the layers
        return bool(readers[node.name]) and all(each.op == "quantize" for each in readers[node.name])
    plain = node.operator.channelwise and not node.params
    return plain or node.op in ("quantize", "add", "mul") or _is_depthwise(graph, node)


def _takes(reader: Node, wide: set[str]) -> bool:
    return _is_dense(reader) or reader.name in wide


def _is_dense(node: Node) -> bool:
    return node.op == "conv" and "weight_scale" in node.params and node.attrs["groups"] == 1


def _is_depthwise(graph: Graph, node: Node) -> bool:
    return "weight_scale" in node.params and graph.is_depthwise(node)
