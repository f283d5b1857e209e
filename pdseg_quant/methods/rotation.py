"""Rotation: turn the channels between layers so that the layers' weights round well to few bits.

No activation stands between the blocks of a mobile network. So the layers that write such a stream can turn
it by any orthogonal matrix, if those that read it turn it back, as in SpinQuant (Liu et al., 2024). The
matrix is chosen to lower each output channel's largest weights, which set its step. It costs nothing to run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, Graph, Node, Weights
from pdseg_quant.graph.fusion import folded_affine, fused_chains
from pdseg_quant.methods.statistics import Covariance, collect

_COARSE_BITS = 7  # with 8, the activations' rounding is most of the error
# Each does the same linear thing to every channel.
_LINEAR = {"add", "quantize", "dropout", "avg_pool", "adaptive_avg_pool", "resize"}
_MOST_STEPS, _FEWEST_STEPS, _OPERATIONS = 200, 20, 2**37
_FIRST_ANGLE, _MOMENTUM = 0.2, 0.9  # the angle falls to 0


class Stream(NamedTuple):
    writers: list[list[Node]]  # each a layer, and perhaps its norm
    readers: list[Node]

    @property
    def layers(self) -> list[Node]:
        return [*(chain[0] for chain in self.writers), *self.readers]


def rotate(graph: Graph, batches: Iterable[np.ndarray], device: str = "cpu") -> Graph:
    """A Graph with quantizers, turned where a stream's layers have few bits. In float it computes the same.

    The images are read only if there are norms, whose statistics have to suit the new channels for training.
    """
    coarse = [each for each in streams(graph) if min(map(_bits, each.layers)) <= _COARSE_BITS]
    seen = {
        norm.name: Covariance(norm.name) for each in coarse for _, *norms in each.writers for norm in norms
    }
    if seen:
        collect(graph, batches, seen.values(), device)
    graph = replace(graph, weights=dict(graph.weights))
    for stream in coarse:
        rotation = _best_rotation(_views(graph, stream))
        for chain in stream.writers:
            graph.weights.update(_turned_writer(graph, chain, rotation, seen))
        for layer in stream.readers:
            weight = _turned(graph.param(layer, "weight"), 1 - OUTPUT_CHANNEL_AXIS[layer.op], rotation)
            graph.weights[layer.params["weight"]] = weight
    return graph


def streams(graph: Graph) -> Iterator[Stream]:
    """The sets of tensors that only dense convolutions write and read, and only linear operators join."""
    nodes, readers = graph.by_name(), graph.readers()
    uses = Counter(key for node in graph.nodes for key in node.params.values())

    def is_dense(layer: Node, *norms: Node) -> bool:
        own = all(uses[key] == 1 for node in (layer, *norms) for key in node.params.values())
        return own and layer.op in ("conv", "conv_transpose") and layer.attrs.get("groups", 1) == 1

    writers = {
        chain[-1].name: chain
        for chain in fused_chains(graph).values()
        if is_dense(*chain) and [node.op for node in chain[1:]] in ([], ["batch_norm"])
    }
    done = set[str]()
    for first in (name for name in writers if name not in done):
        tensors = [first]
        for name in tensors:  # which grows
            joined = [node.name for node in readers[name] if node.op in _LINEAR]
            joined += nodes[name].inputs if name != INPUT and nodes[name].op in _LINEAR else ()
            tensors += [each for each in dict.fromkeys(joined) if each not in tensors]
        done.update(tensors)
        sources = [name for name in tensors if name == INPUT or nodes[name].op not in _LINEAR]
        ends = [node for name in tensors for node in readers[name] if node.op not in _LINEAR]
        if writers.keys() >= set(sources) and all(map(is_dense, ends)) and not {*tensors} & {*graph.outputs}:
            stream = Stream([writers[name] for name in sources], ends)
            if len({len(graph.peak(chain[0])) for chain in stream.writers}) == 1:  # or an add broadcasts
                yield stream


class _View(NamedTuple):
    """A layer's weights as [channels of the stream, others, kernel positions], with a mean square of 1."""

    weights: np.ndarray
    axes: tuple[int, int]  # that one output channel spans
    importance: float


def _bits(layer: Node) -> int:
    bits: int = layer.attrs.get("weight_bits", 32)
    return bits


def _views(graph: Graph, stream: Stream) -> list[_View]:
    def by_output(layer: Node) -> np.ndarray:
        weight = np.moveaxis(graph.param(layer, "weight"), OUTPUT_CHANNEL_AXIS[layer.op], 0)
        return weight.reshape(*weight.shape[:2], -1).astype(float)

    written = [
        by_output(chain[0]) * folded_affine(graph, chain)[0][:, None, None] for chain in stream.writers
    ]
    read = [_normalized(by_output(layer), (1, 2)).swapaxes(0, 1) for layer in stream.readers]
    axes = [(1, 2)] * len(written) + [(0, 2)] * len(read)
    return [
        _View(np.ascontiguousarray(_normalized(weights), np.float32), own, 4.0 ** -_bits(layer))
        for layer, weights, own in zip(stream.layers, written + read, axes, strict=True)
    ]


def _best_rotation(views: Sequence[_View]) -> np.ndarray:
    """By gradient descent with momentum. Each step is a Cayley transform, so the matrix stays orthogonal."""
    channels, size = len(views[0].weights), sum(view.weights.size for view in views)
    steps = int(np.clip(_OPERATIONS // (4 * channels * (size + channels**2)), _FEWEST_STEPS, _MOST_STEPS))
    identity = np.eye(channels)
    rotation, velocity = identity, 0 * identity
    for angle in np.linspace(_FIRST_ANGLE, 0, steps, endpoint=False):
        gradient = sum((_gradient(view, rotation.astype(np.float32)) for view in views), 0 * identity)
        velocity = _MOMENTUM * velocity + _normalized(gradient - gradient.T)
        half = _normalized(velocity) * (angle / channels**0.5 / 2)
        rotation = np.linalg.solve(identity + half, (identity - half) @ rotation)
    return rotation


def _gradient(view: _View, rotation: np.ndarray) -> np.ndarray:
    """That of the layer's mean squared step, for a further rotation. A step goes with its weights' 8-norm."""
    turned = rotation @ view.weights.reshape(len(rotation), -1)
    weights = turned.reshape(view.weights.shape)
    squares = np.square(weights) + np.float32(1e-6)  # which keeps the powers from being subnormal, and slow
    sixths = squares * squares * squares
    slopes = sixths * weights * (sixths * squares).mean(axis=view.axes, keepdims=True) ** -0.75
    gradient: np.ndarray = slopes.reshape(turned.shape) @ turned.T
    return gradient.astype(float) * (view.importance / turned.size)


def _normalized(array: np.ndarray, axes: tuple[int, ...] | None = None) -> np.ndarray:
    """With a mean square of 1, or all zeros."""
    size = np.sqrt(np.square(array).mean(axis=axes, keepdims=True))
    normalized: np.ndarray = array / np.where(size > 0, size, 1)
    return normalized


def _turned(array: np.ndarray, axis: int, matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis), np.float32)


def _turned_writer(
    graph: Graph, chain: list[Node], rotation: np.ndarray, seen: dict[str, Covariance]
) -> Weights:
    layer, *norms = chain
    weight, axis = graph.param(layer, "weight"), OUTPUT_CHANNEL_AXIS[layer.op]
    mixing, weights = rotation * folded_affine(graph, chain)[0], {}
    for norm in norms:
        # The weights keep their size, on which an optimizer's steps depend. The norm makes up for that.
        growth = np.linalg.norm(_turned(weight, axis, mixing)) / (np.linalg.norm(weight) or 1) or 1
        mixing = mixing / growth
        variance = np.vecdot(rotation @ seen[norm.name].matrix, rotation).clip(min=0) / growth**2
        own = {
            "mean": mixing @ graph.param(norm, "mean"),
            "variance": variance,
            "scale": growth * np.sqrt(variance + norm.attrs["epsilon"]),
            "offset": rotation @ graph.param(norm, "offset"),
        }
        weights = {norm.params[role]: array.astype(np.float32) for role, array in own.items()}
    if "bias" in layer.params:
        weights[layer.params["bias"]] = _turned(graph.param(layer, "bias"), 0, mixing)
    return weights | {layer.params["weight"]: _turned(weight, axis, mixing)}
