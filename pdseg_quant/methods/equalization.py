"""Equalization: rescale channels so that those which share a range fill it alike.

This is cross-layer equalization (Nagel et al., 2019) with factors from data, and where a norm makes the
channels it is SmoothQuant (Xiao et al., 2023). Channels that fill their range well stay as they are.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes
from pdseg_quant.methods.patches import as_matrices
from pdseg_quant.methods.rescaling import FIXED, Rescaling
from pdseg_quant.methods.statistics import Extremes, collect, range_sources

# At 1 every channel would fill the range, and the weights would bear all the difference between channels.
_STRENGTH = 0.5
# A small channel may be much larger on other images, so it is enlarged only to this share of the range.
_FILL = 0.5
_SPREAD = 0.25  # a channel that a ReLU seldom lets through counts as this share of its spread before the ReLU
_LARGEST_FACTOR = 1e6
_WORTH_A_PRODUCT = 2  # a node is added only to narrow a range so many times
_RELU6_CAP = 6


def equalize(graph: Graph, batches: Iterable[np.ndarray], device: str = "cpu", tolerance: float = 1) -> Graph:
    """A Graph with quantizers, rescaled where a factor is beyond `tolerance`. In float it computes the same.

    The one exception is a ReLU6, whose channels are only enlarged, and only as far as these images leave
    room below 6. Beyond that the quantizer after it would clip too.
    """
    graph, gains = _with_gains(graph)
    rescaling, nodes = Rescaling(graph), graph.by_name()
    channels = rescaling.channels
    groups = [[name for name in names if name in channels] for names in range_sources(graph).values()]
    capped = {name for name in channels if nodes[name].op == "relu6"}
    peaks = _peaks(graph, rescaling, capped.union(*groups), batches, device)

    sizes = np.zeros(rescaling.count)  # of each channel, as a share of the range that it should have to fit
    for names in filter(None, groups):
        own = np.concatenate([peaks[name] for name in names])
        if own.any():
            usual = 2 * np.quantile(own[own > 0], 0.75, method="lower")
            top = own.max() if capped.intersection(names) else min(own.max(), usual)
            np.maximum.at(sizes, np.concatenate([channels[name].numbers for name in names]), own / top)
    sizes[FIXED] = 1

    shares = np.zeros(rescaling.count)
    for reader in rescaling.readers:
        numbers = channels[reader.inputs[0]].numbers
        np.maximum.at(shares, numbers, _shares(graph, reader, sizes[numbers]))
    factors = sizes / np.maximum(shares, 1 / _LARGEST_FACTOR) ** (1 - _STRENGTH)
    factors = np.where(factors > 1, factors, np.minimum(np.maximum(factors, sizes / _FILL), 1))
    factors = np.where(sizes > 0, factors.clip(1 / _LARGEST_FACTOR, _LARGEST_FACTOR), 1)
    factors[np.maximum(factors, 1 / factors) < tolerance] = factors[FIXED] = 1
    for name in capped:
        np.maximum.at(factors, channels[name].numbers, peaks[name] / _RELU6_CAP)
    for name in capped:
        np.minimum.at(factors, channels[name].numbers, 1)
    idle = [name for name in gains if sizes[channels[name].numbers].max() < _WORTH_A_PRODUCT]
    for name in gains:  # a GELU's small channels are only those that these images leave off, so none grows
        numbers = channels[name].numbers
        factors[numbers] = 1 if name in idle else np.maximum(sizes[numbers], 1)
    graph = rescaling.dividing(factors).without(idle)
    unused = {nodes[name].inputs[1] for name in idle}
    weights = {key: array for key, array in graph.weights.items() if key not in unused}
    return replace(
        graph, nodes=tuple(node for node in graph.nodes if node.name not in unused), weights=weights
    )


def _with_gains(graph: Graph) -> tuple[Graph, list[str]]:
    """Put a product with ones behind each GELU that runs in float and feeds only linear layers.

    No factor passes back through a GELU, and a transformer's largest outliers are in a few of its channels.
    """
    plain, shapes = graph.at_inference(), symbolic_shapes(graph)
    sources, readers = plain.by_name(), plain.readers()
    nodes, weights, gains = [], dict(graph.weights), []
    for node in graph.nodes:
        source = sources.get(sources[node.name].inputs[0]) if node.op == "quantize" else None
        if (
            source
            and source.op == "gelu"
            and source.inputs[0] in sources
            and sources[source.inputs[0]].op != "quantize"
            and {reader.op for reader in readers[node.name]} == {"linear"}
            and node.name not in plain.outputs
        ):
            *others, width = shapes[node.name]
            key, name = f"{source.name}.gain", f"{source.name}.equalized"
            weights[key] = np.ones([1] * len(others) + [width], np.float32)
            nodes += [
                Node(key, "constant", (), params={"value": key}),
                Node(name, "mul", (*node.inputs, key)),
            ]
            node = replace(node, inputs=(name,))
            gains.append(name)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights), gains


def _peaks(
    graph: Graph, rescaling: Rescaling, names: set[str], batches: Iterable[np.ndarray], device: str
) -> dict[str, np.ndarray]:
    """For each channel of these tensors, the largest magnitude to expect."""
    nodes = graph.by_name()
    rectified = {name for name in names if nodes[name].op in ("relu", "relu6")}
    extremes = {
        name: Extremes(nodes[name].inputs[0] if name in rectified else name, rescaling.channels[name].axis)
        for name in names
    }
    if extremes:
        collect(graph, batches, extremes.values(), device)
    peaks = {}
    for name, seen in extremes.items():
        peak = np.maximum(seen.high, _SPREAD * (seen.high - seen.low) if name in rectified else -seen.low)
        peaks[name] = peak.clip(max=_RELU6_CAP if nodes[name].op == "relu6" else None)
    return peaks


def _shares(graph: Graph, reader: Node, sizes: np.ndarray) -> np.ndarray:
    """How much each input channel of these sizes adds to the reader's results, where 1 is typical or more."""
    if reader.op not in WEIGHTED_OPS:
        return np.ones_like(sizes)
    matrices = as_matrices(reader, graph.param(reader, "weight"))
    groups, outputs, _ = matrices.shape
    energies = np.square(matrices, dtype=float).reshape(groups, outputs, len(sizes) // groups, -1).sum(axis=3)
    energies *= sizes.reshape(groups, 1, -1) ** 2
    totals = energies.sum(axis=2, keepdims=True)
    shares = np.sqrt((energies / np.where(totals > 0, totals, 1)).mean(axis=1)).ravel()
    return shares / shares.max() if shares.any() else np.ones_like(sizes)
