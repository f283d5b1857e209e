"""Graph: what a network computes, apart from any framework.

Every node makes one tensor, named after the node. Images are NCHW. The operators:

==================  ========================================================  ==========================
op                  attrs                                                     params
==================  ========================================================  ==========================
conv                strides, pads (top, left, bottom, right), dilations,      weight [O, I/g, h, w],
                    groups                                                    optional bias
conv_transpose      strides, pads, dilations, output_padding                  weight [I, O, h, w], bias
linear                                                                        weight [I, O], bias
batch_norm          epsilon, momentum (None: the statistics are fixed)        scale, offset, mean,
                                                                              variance
group_norm          epsilon, groups                                           scale, offset
relu, relu6, hard_swish, sigmoid
hard_sigmoid        slope, offset: clip(slope * x + offset, 0, 1)
softmax             axis
scale               scale, bias: scale * x + bias
add, mul, matmul    (two inputs; add and mul broadcast)
concat              axis
max_pool, avg_pool  kernel, strides, pads, ceil_mode; avg_pool also has
                    exclusive (padding is not counted)
adaptive_avg_pool   bins (rows, columns); (1, 1) is global pooling
resize              mode (bilinear, nearest), align_corners (else half-pixel
                    centres; nearest takes floor(i * in / out)), and one of
                    `Node.like`, size (h, w), factor (h, w; rounded down)
reshape             shape: 0 copies an axis, -1 takes the rest; the height
                    and width of `Node.like` are appended
transpose           perm
dropout             rate; the identity at inference
quantize            bits, signed, inherited; for training, moving_rate,       range; for training, seen,
                    adapts_first, optional learned_by (pact, lsq) and fixed   optional stretch
==================  ========================================================  ==========================

`quantize` rounds half to even onto its `Grid` and returns real values. An inherited one repeats the grid
of the tensor it derives from, as after a max-pool or a resize. A conv, conv_transpose or linear node is
quantized when it has the attr `weight_bits`. Below 8 bits, a quantizer may read another one.

A learned range is a calibrated `range` times a trained `stretch` (see `Graph.peak`). A quantized layer that
has these two params, with a value for each output channel, clips its weights there. Otherwise each
channel's grid ends at its largest weight.

A *frozen* Graph is what ships. It has one output, no dropout, and no batch norm behind a layer that could
absorb it. Its quantized layers hold int8 weights and the param `weight_scale`, one positive float per
output channel. Their float bias is a whole multiple, within int32, of input scale times weight scale.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

INPUT = "image"
OUTPUT_CHANNEL_AXIS = {"conv": 0, "conv_transpose": 1, "linear": 1}
WEIGHTED_OPS = frozenset(OUTPUT_CHANNEL_AXIS)
MIN_LEARNED_RANGE = 1e-12
_RANGE_ROLES = ("range", "seen", "stretch")

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, str] = field(default_factory=dict)  # role -> key in Graph.weights
    like: str | None = None  # the tensor whose height and width the result takes
    scope: str = ""

    def reading(self, renamed: Mapping[str, str]) -> Node:
        """This node, reading `renamed[x]` wherever it read `x`."""
        return replace(
            self,
            inputs=tuple(renamed.get(name, name) for name in self.inputs),
            like=self.like and renamed.get(self.like, self.like),
        )


@dataclass(frozen=True)
class Grid:
    """The values `scale * i` for the integers i in [low, high]."""

    scale: float
    low: int
    high: int

    @classmethod
    def covering(cls, peak: float, bits: int, signed: bool) -> Grid:
        high = 2 ** (bits - 1) - 1 if signed else 2**bits - 1
        return cls(float(np.float32(peak) / np.float32(high)), -high - 1 if signed else 0, high)


@dataclass(frozen=True)
class Graph:
    channels: int  # of the input, which is named INPUT
    nodes: tuple[Node, ...]  # in an order that can be run
    outputs: tuple[str, ...]  # the first predicts; others are auxiliary heads
    weights: Weights = field(default_factory=dict, compare=False, repr=False)

    @property
    def quantized(self) -> bool:
        return any("weight_bits" in node.attrs for node in self.nodes)

    @property
    def range_keys(self) -> set[str]:
        """The weights that hold ranges, which calibration sets."""
        return {key for node in self.nodes for role, key in node.params.items() if role in _RANGE_ROLES}

    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def readers(self) -> dict[str, list[Node]]:
        """For each tensor, the nodes that read its values (not merely its size)."""
        readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                readers[name].append(node)
        return readers

    def param(self, node: Node, role: str) -> np.ndarray:
        return self.weights[node.params[role]]

    def peak(self, node: Node) -> np.ndarray:
        """Where the grid of a quantizer ends, or in training that of each output channel of a layer."""
        if "stretch" in node.params:
            learned = self.param(node, "range") * np.abs(self.param(node, "stretch"))
            return learned.clip(min=MIN_LEARNED_RANGE)
        if node.op == "quantize":
            return self.param(node, "range")
        return channel_peaks(node, self.param(node, "weight"))

    def grid(self, quantize: Node) -> Grid:
        return Grid.covering(self.peak(quantize).item(), quantize.attrs["bits"], quantize.attrs["signed"])

    def computing(self, outputs: Iterable[str]) -> Graph:
        """The part of this graph that `outputs` need."""
        outputs = tuple(outputs)
        needed: set[str | None] = set(outputs)
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs, [node.like])
        nodes = tuple(node for node in self.nodes if node.name in needed)
        keys = {key for node in nodes for key in node.params.values()}
        weights = {key: value for key, value in self.weights.items() if key in keys}
        return Graph(self.channels, nodes, outputs, weights)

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

    def to_json(self) -> dict[str, Any]:
        """The structure; weights are stored apart."""
        return {"channels": self.channels, "outputs": self.outputs, "nodes": [asdict(n) for n in self.nodes]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], weights: Weights) -> Graph:
        nodes = []
        for node in data["nodes"]:
            attrs = {key: tuple(v) if isinstance(v, list) else v for key, v in node["attrs"].items()}
            nodes.append(Node(**{**node, "inputs": tuple(node["inputs"]), "attrs": attrs}))
        return cls(data["channels"], tuple(nodes), tuple(data["outputs"]), weights)


def channel_peaks(layer: Node, weight: np.ndarray) -> np.ndarray:
    """The largest magnitude of each output channel."""
    others = tuple(axis for axis in range(weight.ndim) if axis != OUTPUT_CHANNEL_AXIS[layer.op])
    return np.abs(weight).max(axis=others)


def weight_limit(layer: Node) -> np.float32:
    """A quantized layer's integers lie within plus and minus this, so that folding may flip their sign."""
    return np.float32(2 ** (layer.attrs["weight_bits"] - 1) - 1)
