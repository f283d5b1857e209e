"""A Graph in the making, with the shape of each tensor. Readers fill one, and so does each rewriting pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph, Node, Weights
from pdseg_quant.graph.sizes import Expr, Shape


class Draft:
    def __init__(self, image: Shape, parameters: Collection[str] = ()) -> None:
        """`image` is the NCHW shape, with an expression for each side that may vary.

        `parameters` are the keys of weights that belong to someone's Layer: no rule reads or changes them.
        """
        self.nodes: dict[str, Node] = {}
        self.shapes: dict[str, Shape] = {INPUT: image}
        self.weights: Weights = {}
        self.parameters = parameters
        self._reads: Counter[str] = Counter()

    def graph(self, outputs: Iterable[str]) -> Graph:
        _, channels, height, width = self.shapes[INPUT]
        size = None if isinstance(height, Expr) or isinstance(width, Expr) else (width, height)
        return Graph(channels, tuple(self.nodes.values()), (), self.weights, size).computing(outputs)

    def add(
        self, name: str, op: str, inputs: Sequence[str], weights: Weights | None = None, **attrs: Any
    ) -> str:
        """Add a node, under `name` or the like if that is taken. `weights` are by role."""
        stem, count = name, 1
        while name in self.shapes:
            count += 1
            name = f"{stem}_{count}"
        return self.put(self.with_weights(Node(name, op, tuple(inputs), attrs, scope=name), weights or {}))

    def put(self, node: Node) -> str:
        """Add a finished node, or replace the one of its name."""
        self.shapes[node.name] = node.shape(self.shapes, self.weights)
        self.nodes[node.name] = node
        return node.name

    def with_weights(self, node: Node, weights: Mapping[str, np.ndarray]) -> Node:
        """`node` with these weights, by role, under keys of its own."""
        keys = {role: f"{node.name}.{role}" for role in weights}
        for role, array in weights.items():
            exact = role in ("indices", "onnx")
            self.weights[keys[role]] = np.array(array, None if exact else np.float32, order="C")
        return replace(node, params={**node.params, **keys})

    def constant(self, name: str, value: np.ndarray) -> str:
        return self.add(name, "constant", [], {"value": np.atleast_1d(value)})

    def reshape(self, name: str, x: str, shape: Shape) -> str:
        return self.add(name, "reshape", [x], shape=plain_target(self.shapes[x], shape))

    def parameter_behind(self, name: str) -> str | None:
        """The key of the parameter that this tensor is, perhaps in another shape."""
        node = self.nodes.get(name)
        while node and node.op == "reshape":
            node = self.nodes.get(node.inputs[0])
        key = node.params["value"] if node and node.op == "constant" else None
        return key if key in self.parameters else None

    def adopt(self, name: str, role: str, key: str) -> None:
        """Let a node hold its copy of a parameter under the parameter's own key, in the node's shape."""
        node = self.nodes[name]
        self.weights[key] = self.weights[key].reshape(self.weights.pop(node.params[role]).shape)
        self.nodes[name] = replace(node, params={**node.params, role: key})

    def only_read_once(self, name: str) -> bool:
        """In a rule: whether the node at hand is all that reads this tensor."""
        return self._reads[name] == 1

    def rewrite(self, rule: Rule, outputs: Sequence[str]) -> list[str]:
        """Offer each node that `outputs` need to `rule`, in order. Returns the outputs' new names."""
        nodes = self.graph(outputs).nodes
        self._reads = Counter([*outputs, *(name for node in nodes for name in node.inputs)])
        self.nodes, renamed = {}, dict[str, str]()
        for node in nodes:
            node = node.reading(renamed)
            result = rule(self, node)
            if result is None:
                self.nodes[node.name] = node
            elif isinstance(result, Node):
                self.put(result)
            else:
                renamed[node.name] = result
                self._reads[result] += self._reads[node.name] - 1
        return [renamed.get(name, name) for name in outputs]


# Gives a node to stand in this one's place, or the name of a tensor that equals it, or None to keep it.
Rule = Callable[[Draft, Node], Node | str | None]


def plain_target(source: Shape, shape: Shape) -> Shape:
    """A reshape's target with 0 and -1 in place of expressions, as far as they can say the same."""
    target = [
        0 if isinstance(side, Expr) and source[axis : axis + 1] == (side,) else side
        for axis, side in enumerate(shape)
    ]
    varying = [axis for axis, side in enumerate(target) if isinstance(side, Expr)]
    if len(varying) == 1 and -1 not in target:
        target[varying[0]] = -1
    return tuple(target)
