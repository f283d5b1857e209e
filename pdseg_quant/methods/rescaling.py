"""Which channels of a Graph can be rescaled without changing what it computes, and their rescaling.

A layer, a norm or a product with a constant can divide a channel by any positive factor, if all that it
passes through commutes with that, and layers or batch norms multiply it back. Channels that meet in an add
need one factor, and so get one number.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdseg_quant.graph.activations import gains
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.methods.patches import as_matrices, from_matrices

FIXED = 0  # the number of all channels that keep their scale

# f(s * x) = s * f(x) for s > 0. That holds for ReLU6 below 6, which the choice of factors has to respect.
_HOMOGENEOUS = {"relu", "relu6", "leaky_relu", "abs", "dropout", "quantize"}
_SPATIAL = {"max_pool", "avg_pool", "adaptive_avg_pool", "resize", "cubic_resize"}


class Channels(NamedTuple):
    axis: int  # counted from the end, as broadcasting does
    numbers: np.ndarray


class Rescaling:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._shapes = graph, symbolic_shapes(graph)
        self._uses = Counter(key for node in graph.nodes for key in node.params.values())
        self._gains = gains(graph)
        self._parents = [FIXED]  # a union-find
        self._makers: list[Node] = []
        self.readers: list[Node] = []  # the nodes that can multiply their input's channels back
        self.channels: dict[str, Channels] = {}  # of the tensors that have any that may be rescaled
        for node in graph.nodes:
            if channels := self._follow(node):
                self.channels[node.name] = channels
            else:
                self._fix(*node.inputs)
        self._fix(*graph.outputs)
        self.count = len(self._parents)
        roots = np.array([self._root(number) for number in range(self.count)])
        self.channels = {
            name: Channels(axis, roots[numbers])
            for name, (axis, numbers) in self.channels.items()
            if roots[numbers].any()
        }
        self.readers = [node for node in self.readers if node.inputs[0] in self.channels]

    def dividing(self, factors: np.ndarray) -> Graph:
        """The Graph with the channels of each number divided by its factor."""
        graph = replace(self.graph, weights=dict(self.graph.weights))
        for node in self.readers:
            if ((own := factors[self.channels[node.inputs[0]].numbers]) != 1).any():
                _multiply_input(graph, self._gains.get(node.name, node), own)
        for node in self._makers:
            if node.name in self.channels:
                _divide_result(
                    graph, self._gains.get(node.name, node), factors[self.channels[node.name].numbers]
                )
        return graph

    def _follow(self, node: Node) -> Channels | None:
        """The channels of the node's result, or None if neither they nor its inputs' may be rescaled."""
        if node.op in WEIGHTED_OPS or node.op in ("batch_norm", "group_norm", "layer_norm"):
            return self._start(node)
        if gain := self._gains.get(node.name):
            shape = self.graph.param(gain, "value").shape
            return self._through(node, shape.index(max(shape)) - len(shape))
        traced = [self.channels[name] for name in node.inputs if name in self.channels]
        if not traced:
            return None
        x, attrs, rank = traced[0], node.attrs, len(self._shapes[node.name])
        axis = rank + x.axis
        match node.op:
            case op if op in _HOMOGENEOUS or (op in _SPATIAL and axis == 1):
                return x
            case "scale" if attrs["bias"] == 0:
                return x
            case "reduce_mean" | "reduce_sum" | "reduce_max" if axis not in attrs["axes"]:
                return x
            case "pad" if attrs["before"][axis] == attrs["after"][axis] == 0:
                return x
            case "slice" | "gather" if attrs["axis"] != axis:
                return x
            case "slice" if all(isinstance(attrs[end], int) for end in ("start", "stop")):
                return Channels(x.axis, x.numbers[attrs["start"] : attrs["stop"] : attrs["step"]])
            case "transpose":
                return Channels(attrs["perm"].index(axis) - rank, x.numbers)
            case "reshape":
                return self._reshaped(node, x)
            case "concat" if attrs["axis"] == axis and all(each.axis == x.axis for each in traced):
                return self._joined(node, x.axis)
            case "add" | "sub" | "maximum" | "minimum" | "concat" if len(traced) == len(node.inputs):
                if all(each.axis == x.axis and len(each.numbers) == len(x.numbers) for each in traced):
                    for each in traced[1:]:
                        self._tie(x.numbers, each.numbers)
                    return x
            case "mul" if len(x.numbers) == self._shapes[node.name][axis]:
                if len(traced) == 2:  # one factor carries the scale
                    self._fix(node.inputs[1])
                return x
        return None

    def _start(self, node: Node) -> Channels | None:
        shape = self._shapes[node.name]
        axis = -1 if node.op in ("linear", "layer_norm") else 1 - len(shape)
        shared = any(self._uses[key] > 1 for key in node.params.values())
        if shared or (node.op == "layer_norm" and node.attrs["axis"] != len(shape) - 1):
            return None
        return self._through(node, axis)

    def _through(self, node: Node, axis: int) -> Channels:
        """New channels for its result. If it can, it also multiplies those of its input back."""
        source = self.channels.get(node.inputs[0])
        fits = source and source.axis == axis and node.op not in ("group_norm", "layer_norm")
        if fits and (node.op != "mul" or self._shapes[node.inputs[0]] == self._shapes[node.name]):
            self.readers.append(node)
        else:
            self._fix(*node.inputs)
        self._makers.append(node)
        fresh = range(len(self._parents), len(self._parents) + self._shapes[node.name][axis])
        self._parents += fresh
        return Channels(axis, np.array(fresh))

    def _reshaped(self, node: Node, x: Channels) -> Channels | None:
        """Channels are followed if their axis stays whole, or is flattened with a fixed size behind it."""
        source, result = self._shapes[node.inputs[0]], self._shapes[node.name]
        behind = math.prod(source[len(source) + x.axis + 1 :])
        for axis, side in enumerate(result):
            if side == len(x.numbers) and math.prod(result[axis + 1 :]) == behind:
                return Channels(axis - len(result), x.numbers)
        if isinstance(behind, int) and result[-1] == len(x.numbers) * behind:
            return Channels(-1, x.numbers.repeat(behind))
        return None

    def _joined(self, node: Node, axis: int) -> Channels | None:
        if not isinstance(self._shapes[node.name][axis], int):
            return None
        parts = [
            self.channels[name].numbers if name in self.channels else np.full(self._shapes[name][axis], FIXED)
            for name in node.inputs
        ]
        return Channels(axis, np.concatenate(parts))

    def _fix(self, *names: str) -> None:
        for name in self.channels.keys() & set(names):
            numbers = self.channels[name].numbers
            self._tie(numbers, np.full_like(numbers, FIXED))

    def _tie(self, these: np.ndarray, those: np.ndarray) -> None:
        for pair in zip(these.tolist(), those.tolist(), strict=True):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low

    def _root(self, number: int) -> int:
        while self._parents[number] != number:
            number = self._parents[number]
        return number


def _multiply_input(graph: Graph, node: Node, factors: np.ndarray) -> None:
    if node.op == "batch_norm":
        # The statistics follow the input, as training will move them. The scale makes up for epsilon.
        variance, epsilon = graph.param(node, "variance").astype(float), node.attrs["epsilon"]
        _multiply(graph, node, "scale", np.sqrt((variance + epsilon * factors**2) / (variance + epsilon)))
        _multiply(graph, node, "mean", 1 / factors)
        _multiply(graph, node, "variance", 1 / factors**2)
    elif node.op == "constant":
        _multiply(graph, node, "value", factors)
    else:
        groups, _, width = as_matrices(node, graph.param(node, "weight")).shape
        _multiply(
            graph, node, "weight", factors.repeat(groups * width // len(factors)).reshape(groups, 1, -1)
        )


def _divide_result(graph: Graph, node: Node, factors: np.ndarray) -> None:
    if node.op in WEIGHTED_OPS:
        _multiply(graph, node, "weight", 1 / factors.reshape(node.attrs.get("groups", 1), -1, 1))
    for role in node.params.keys() & {"bias", "scale", "offset", "value"}:
        _multiply(graph, node, role, 1 / factors)


def _multiply(graph: Graph, node: Node, role: str, factors: np.ndarray) -> None:
    array = graph.param(node, role)
    if role == "weight":
        graph.weights[node.params[role]] = from_matrices(node, as_matrices(node, array) * factors, array)
    else:
        graph.weights[node.params[role]] = (array * factors.reshape(array.shape)).astype(array.dtype)
