"""Which channels of a Graph can only be removed together, and their removal.

Every filter of a layer starts a channel. Channels that meet in an add or a product become one, as do those
that share a weight. Each gets a number, which labels it in every tensor and weight that it passes through.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.sizes import Shape

FIXED = 0  # the number of all channels that must stay


@dataclass(frozen=True)
class Channels:
    count: int
    of_tensor: dict[str, np.ndarray]  # the numbers along axis 1
    of_weight: dict[tuple[str, int], np.ndarray]  # by key and axis


def mixes_channels(node: Node) -> bool:
    """Whether this is a layer whose every filter reads all of its input's channels."""
    return node.op in WEIGHTED_OPS and node.attrs.get("groups", 1) == 1


def trace_channels(graph: Graph, shapes: dict[str, Shape]) -> Channels:
    tracer = _Tracer(graph, shapes)
    for node in graph.nodes:
        tracer.follow(node)
    for output in graph.outputs:
        tracer.fix(tracer.of_tensor[output])
    roots = np.array([tracer.root(number) for number in range(len(tracer.parents))])
    return Channels(
        len(roots),
        {name: roots[numbers] for name, numbers in tracer.of_tensor.items()},
        {place: roots[numbers] for place, numbers in tracer.of_weight.items()},
    )


def keeping(graph: Graph, channels: Channels, kept: np.ndarray) -> Graph:
    """The graph with only the channels that are true in `kept`."""
    weights = dict(graph.weights)
    for (key, axis), numbers in channels.of_weight.items():
        if not kept[numbers].all():
            weights[key] = weights[key].compress(kept[numbers], axis)
    nodes = []
    for node in graph.nodes:
        after = kept[channels.of_tensor[node.name]]
        if node.attrs.get("groups", 1) > 1 and not after.all():
            groups = int(kept[channels.of_tensor[node.inputs[0]]].sum())
            node = replace(node, attrs={**node.attrs, "groups": groups})
        elif node.op == "reshape" and not after.all() and node.attrs["shape"][1] not in (0, -1):
            batch, side, *rest = node.attrs["shape"]
            node = replace(node, attrs={"shape": (batch, side * int(after.sum()) // len(after), *rest)})
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


class _Tracer:
    """A union-find over the channels."""

    def __init__(self, graph: Graph, shapes: dict[str, Shape]) -> None:
        self._graph, self._shapes = graph, shapes
        self.parents = [FIXED]
        self.of_tensor = {INPUT: np.full(graph.channels, FIXED)}
        self.of_weight: dict[tuple[str, int], np.ndarray] = {}

    def follow(self, node: Node) -> None:
        inputs = [self.of_tensor[name] for name in node.inputs]
        shape = self._shapes[node.name]
        numbers = self._result(node, inputs) if inputs and len(shape) > 1 else None
        if numbers is None:
            for part in inputs:
                self.fix(part)
            self.of_tensor[node.name] = np.full(shape[1:2] or 1, FIXED)
            for key in node.params.values():  # another node may share them
                for axis, side in enumerate(self._graph.weights[key].shape[:2]):
                    self._label(key, axis, np.full(side, FIXED))
            return
        self.of_tensor[node.name] = numbers
        for role, key in node.params.items():
            self._label(key, OUTPUT_CHANNEL_AXIS[node.op] if role == "weight" else 0, numbers)

    def root(self, number: int) -> int:
        while self.parents[number] != number:
            self.parents[number] = self.parents[self.parents[number]]
            number = self.parents[number]
        return number

    def fix(self, numbers: np.ndarray) -> None:
        self._tie(numbers, np.full_like(numbers, FIXED))

    def _result(self, node: Node, inputs: list[np.ndarray]) -> np.ndarray | None:
        """The channels of the node's result, or None if they cannot be followed through it."""
        x, source, shape = inputs[0], self._shapes[node.inputs[0]], self._shapes[node.name]
        match node.op:
            case _ if node.operator.channelwise:
                return x
            case "conv" if node.attrs["groups"] > 1:
                return x.repeat(shape[1] // len(x)) if node.attrs["groups"] == len(x) else None
            case op if mixes_channels(node) and (op != "linear" or len(shape) == 2):
                self._label(node.params["weight"], 1 - OUTPUT_CHANNEL_AXIS[op], x)
                fresh = range(len(self.parents), len(self.parents) + shape[1])
                self.parents += fresh
                return np.array(fresh)
            case "concat" if node.attrs["axis"] == 1:
                return np.concatenate(inputs)
            case op if (op == "concat" or node.operator.formula) and all(
                len(self._shapes[name]) == len(shape) for name in node.inputs
            ):
                # An input with one channel is broadcast, and is the last of its layer, so it stays.
                first, *others = (part for part in inputs if len(part) == shape[1])
                for other in others:
                    self._tie(first, other)
                return first
            case "reshape" if (
                len(source) > 1 and shape[0] == source[0] and (len(shape) == 2 or shape[1] == len(x))
            ):
                return x.repeat(shape[1] // len(x))
        return None

    def _label(self, key: str, axis: int, numbers: np.ndarray) -> None:
        self._tie(self.of_weight.setdefault((key, axis), numbers), numbers)

    def _tie(self, these: np.ndarray, those: np.ndarray) -> None:
        for pair in zip(these.tolist(), those.tolist(), strict=True):
            low, high = sorted(map(self.root, pair))
            self.parents[high] = low
