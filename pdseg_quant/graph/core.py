"""Graph: what a network computes, apart from any framework.

Every node makes one float32 tensor, named after the node. `graph.operators` defines the operators. An attr
that follows the image's size is an expression of `graph.sizes`.

`quantize` rounds half to even onto its grid (see `graph.grids`) and returns real values. An inherited one
repeats the grid of the tensor it derives from, as after a max-pool or a resize. A conv, conv_transpose or
linear node is quantized when it has the attr `weight_bits`. Below 8 bits, a quantizer may read another one.
For training, a quantizer also has the attrs moving_rate, adapts_first and perhaps learned_by (pact, lsq) and
fixed, and the param `seen`.

A learned range is a calibrated `range` times a trained `stretch` (see `Graph.peak`). A quantized layer that
has these two params, with a value for each output channel, clips its weights there. Otherwise each
channel's grid ends at its largest weight.

A *frozen* Graph is what ships. It has one output, no dropout, and no batch norm behind a layer that could
absorb it. Its quantized layers hold int8 weights and the param `weight_scale`, one positive float per
output channel. Their float bias is a whole multiple, within int32, of input scale times weight scale.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from pdseg_quant.graph import sizes
from pdseg_quant.graph.grids import WIDE_BITS
from pdseg_quant.graph.grids import Grid as Grid
from pdseg_quant.graph.operators import OPERATORS, Operator
from pdseg_quant.graph.sizes import Shape

INPUT = "image"
OUTPUT_CHANNEL_AXIS = {"conv": 0, "conv_transpose": 1, "linear": 1}
WEIGHTED_OPS = frozenset(OUTPUT_CHANNEL_AXIS)
MIN_LEARNED_RANGE = 1e-12
_RANGE_ROLES = ("range", "zero_point", "seen", "stretch")

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, str] = field(default_factory=dict)  # role -> key in Graph.weights
    scope: str = ""
    origin: str = field(default="", compare=False)  # just after reading: this tensor's name in the source
    like: ClassVar[None] = None  # for programs that read format 1's nodes; sizes are now in `attrs`

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.op]

    @property
    def is_wide_quantizer(self) -> bool:
        return self.op == "quantize" and self.attrs["bits"] == WIDE_BITS

    def reading(self, renamed: Mapping[str, str]) -> Node:
        """This node, reading `renamed[x]` wherever it read `x`."""
        return replace(self, inputs=tuple(renamed.get(name, name) for name in self.inputs))

    def without_attrs(self, *names: str) -> Node:
        return replace(self, attrs={name: value for name, value in self.attrs.items() if name not in names})

    def attrs_at(self, image: Shape) -> Mapping[str, Any]:
        """Its attrs, with their sizes worked out for images of this NCHW shape."""
        return (
            sizes.evaluate(self.attrs, sizes.image_sides(image)) if sizes.sides_in(self.attrs) else self.attrs
        )

    def shape(self, shapes: Mapping[str, Shape], weights: Weights) -> Shape:
        """Of its result, given those of the tensors before it. Raises ValueError if they do not fit."""
        params = {role: weights[key].shape for role, key in self.params.items()}
        inputs = [shapes[name] for name in self.inputs]
        shape = self.operator.shape(inputs, self.attrs_at(shapes[INPUT]), params)
        if any(isinstance(side, int) and side < 1 for side in shape):
            raise ValueError("no pixels are left")
        return shape


@dataclass(frozen=True)
class Graph:
    channels: int  # of the input, which is named INPUT
    nodes: tuple[Node, ...]  # in an order that can be run
    outputs: tuple[str, ...]  # the first predicts; others are auxiliary heads
    weights: Weights = field(default_factory=dict, compare=False, repr=False)
    size: tuple[int, int] | None = None  # width and height, if it takes no others

    @property
    def quantized(self) -> bool:
        return any("weight_bits" in node.attrs for node in self.nodes)

    @property
    def range_keys(self) -> set[str]:
        """The weights that hold ranges, which calibration sets."""
        return {key for node in self.nodes for role, key in node.params.items() if role in _RANGE_ROLES}

    @property
    def opaque_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.op == "opaque"]

    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def readers(self) -> dict[str, list[Node]]:
        """For each tensor, the nodes that read it."""
        readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                readers[name].append(node)
        return readers

    def param(self, node: Node, role: str) -> np.ndarray:
        return self.weights[node.params[role]]

    def is_depthwise(self, node: Node) -> bool:
        """Whether it is a conv with one filter for each channel. With more, runtimes take it as grouped."""
        groups = node.attrs["groups"] if node.op == "conv" else 1
        return groups > 1 and self.param(node, "weight").shape[:2] == (groups, 1)

    def taking(self, offered: Weights) -> Graph:
        """With those of the offered weights that it has in the same shape, which pruning may have changed."""
        own = self.weights
        fitting = {key: new for key, new in offered.items() if key in own and own[key].shape == new.shape}
        return replace(self, weights=own | fitting)

    def peak(self, node: Node) -> np.ndarray:
        """The range of a quantizer, or in training that of each output channel of a layer."""
        if "stretch" in node.params:
            learned = self.param(node, "range") * np.abs(self.param(node, "stretch"))
            return learned.clip(min=MIN_LEARNED_RANGE)
        if node.op == "quantize":
            return self.param(node, "range")
        return channel_peaks(node, self.param(node, "weight"))

    def grid(self, quantize: Node) -> Grid:
        zero_point = self.param(quantize, "zero_point").item() if "zero_point" in quantize.params else None
        return Grid.of(quantize.attrs, self.peak(quantize).item(), zero_point)

    def computing(self, outputs: Iterable[str]) -> Graph:
        """The part of this graph that `outputs` need."""
        outputs = tuple(outputs)
        needed = set(outputs)
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
        nodes = tuple(node for node in self.nodes if node.name in needed)
        keys = {key for node in nodes for key in node.params.values()}
        weights = {key: value for key, value in self.weights.items() if key in keys}
        return replace(self, nodes=nodes, outputs=outputs, weights=weights)

    def without(self, names: Iterable[str]) -> Graph:
        """This graph with the named one-input nodes bypassed."""
        dropped = set(names)
        renamed: dict[str, str] = {}
        nodes = []
        for node in self.nodes:
            node = node.reading(renamed)
            if node.name in dropped:
                renamed[node.name] = node.inputs[0]
            else:
                nodes.append(node)
        outputs = tuple(renamed.get(name, name) for name in self.outputs)
        return replace(self, nodes=tuple(nodes), outputs=outputs)

    def at_inference(self) -> Graph:
        """Without the nodes that act only in training."""
        return self.without(node.name for node in self.nodes if not node.operator.at_inference)

    def behind_quantizers(self, through: Collection[str]) -> set[str]:
        """The quantizers, and the tensors that they reach by moves and by the operators in `through`."""
        names: set[str] = set()
        for node in self.nodes:
            passes_on = node.operator.within_range or node.op in through
            if node.op == "quantize" or (passes_on and names.intersection(node.inputs)):
                names.add(node.name)
        return names

    def without_rounding(self) -> Graph:
        """As at inference, and with no quantizers, so that each node reads what computes its input."""
        return self.without(node.name for node in self.nodes if node.op in ("quantize", "dropout"))

    def to_json(self) -> dict[str, Any]:
        """The structure; weights are stored apart."""
        nodes = [
            {name: getattr(node, name) for name in ("name", "op", "inputs", "params", "scope")}
            | {"attrs": {name: sizes.to_json(value) for name, value in node.attrs.items()}}
            for node in self.nodes
        ]
        return {"channels": self.channels, "size": self.size, "outputs": self.outputs, "nodes": nodes}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], weights: Weights) -> Graph:
        """Reads formats 1 and 2."""
        nodes = []
        for node in data["nodes"]:
            attrs = {name: sizes.from_json(value) for name, value in node["attrs"].items()}
            nodes.append(
                Node(node["name"], node["op"], (*node["inputs"],), attrs, node["params"], node["scope"])
            )
        size = sizes.from_json(data.get("size"))
        graph = cls(data["channels"], tuple(nodes), tuple(data["outputs"]), weights, size)
        likes = {node["name"]: node["like"] for node in data["nodes"] if node.get("like")}
        return _with_size_expressions(graph, likes) if likes else graph


def _with_size_expressions(graph: Graph, likes: Mapping[str, str]) -> Graph:
    """Migrates format 1, in which a resize or a reshape named the tensor whose height and width it took."""
    shapes: dict[str, Shape] = {INPUT: (sizes.BATCH, graph.channels, sizes.HEIGHT, sizes.WIDTH)}
    nodes = []
    for node in graph.nodes:
        if node.name in likes:
            sides = shapes[likes[node.name]][2:]
            sized = {"size": sides} if node.op == "resize" else {"shape": (*node.attrs["shape"], *sides)}
            node = replace(node, attrs={**node.attrs, **sized})
        shapes[node.name] = node.shape(shapes, graph.weights)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def channel_peaks(layer: Node, weight: np.ndarray) -> np.ndarray:
    """The largest magnitude of each output channel."""
    others = tuple(axis for axis in range(weight.ndim) if axis != OUTPUT_CHANNEL_AXIS[layer.op])
    return np.abs(weight).max(axis=others)


def weight_limit(layer: Node) -> np.float32:
    """A quantized layer's integers lie within plus and minus this, so that folding may flip their sign."""
    return np.float32(2 ** (layer.attrs["weight_bits"] - 1) - 1)
