"""How much each quantized layer's own rounding changes its weights, its input and its output."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from pdseg_quant.deploy.divergence import Simulate
from pdseg_quant.deploy.summary import Report
from pdseg_quant.graph.core import Graph, Grid, Node
from pdseg_quant.graph.freeze import dequantized, freeze, with_real_weights
from pdseg_quant.graph.fusion import fused_chains
from pdseg_quant.graph.shapes import Shape, infer_shapes

_VALUES_AT_ONCE = 2**27  # fetched from one run of the network
_VALUES_SAMPLED = 2**16  # of each tensor in each batch


def layer_entries(trained: Graph, simulate: Simulate, batches: Iterable[np.ndarray]) -> list[Report]:
    """In network order. An error is the RMS of what rounding and clipping change, over the tensor's RMS."""
    graph = trained.without(node.name for node in trained.nodes if node.op == "dropout")
    readers, chains = graph.readers(), fused_chains(trained)
    layers = [node for node in graph.nodes if "weight_bits" in node.attrs]
    activations, weights = _activations(graph, simulate, batches), _weights(trained, layers)
    entries = []
    for layer in layers:
        after = [node for node in readers[chains[layer.name][-1].name] if node.op == "quantize"]
        parts = {
            "weights": weights[layer.name],
            "input": activations[layer.inputs[0]],
            "output": activations[after[0].name] if after else None,
        }
        error = math.hypot(*(part["error"] for part in parts.values() if part))
        entries.append({"name": layer.name, "op": layer.op, "error": error, **parts})
    return entries


def _weights(trained: Graph, layers: list[Node]) -> dict[str, Report]:
    """With norms folded in, so that a channel counts as much as it does in the layer's result."""
    exact, rounded = freeze(dequantized(trained), True), with_real_weights(freeze(trained, True))
    before, after = (
        {node.name: graph.param(node, "weight") for node in graph.nodes if "weight" in node.params}
        for graph in (exact, rounded)
    )
    entries = {}
    for layer in layers:
        peak, real = float(np.abs(after[layer.name]).max()), before[layer.name]
        error = _ratio(_energy(after[layer.name] - real), _energy(real))
        entries[layer.name] = {"bits": layer.attrs["weight_bits"], "range": [-peak, peak], "error": error}
    return entries


def _activations(graph: Graph, simulate: Simulate, batches: Iterable[np.ndarray]) -> dict[str, Report]:
    nodes = graph.by_name()
    quantizers = [node for node in graph.nodes if node.op == "quantize"]
    sources = {node.name: _unrounded(node, nodes) for node in quantizers}
    sums = {node.name: np.zeros(4) for node in quantizers}
    rng = np.random.default_rng(0)
    for batch in batches:
        shapes = infer_shapes(graph, (batch.shape[3], batch.shape[2]), len(batch))
        values = {}
        for names in _in_parts(dict.fromkeys(sources.values()), shapes):
            for name, tensor in simulate(batch, names).items():
                few = tensor.size <= _VALUES_SAMPLED
                values[name] = tensor.ravel() if few else rng.choice(tensor.ravel(), _VALUES_SAMPLED)
        for node in quantizers:
            sums[node.name] += _rounding(values[sources[node.name]], graph.grid(node))
    entries = {}
    for node in quantizers:
        grid, (noise, signal, clipped, count) = graph.grid(node), sums[node.name].tolist()
        entries[node.name] = {
            "bits": node.attrs["bits"],
            "range": [grid.low * grid.scale, grid.high * grid.scale],
            "error": _ratio(noise, signal),
            "clipped": clipped / count,
        }
    return entries


def _unrounded(quantizer: Node, nodes: Mapping[str, Node]) -> str:
    source = nodes.get(quantizer.inputs[0])
    return _unrounded(source, nodes) if source and source.op == "quantize" else quantizer.inputs[0]


def _in_parts(names: Iterable[str], shapes: Mapping[str, Shape]) -> Iterator[list[str]]:
    part: list[str] = []
    for name in names:
        if part and sum(math.prod(shapes[each]) for each in (*part, name)) > _VALUES_AT_ONCE:
            yield part
            part = []
        part.append(name)
    yield part


def _rounding(values: np.ndarray, grid: Grid) -> tuple[float, float, int, int]:
    """The energy of the change, that of the values, how many are clipped, and how many there are."""
    steps = np.rint(values / grid.scale)
    kept = steps.clip(grid.low, grid.high)
    return _energy(kept * grid.scale - values), _energy(values), int((kept != steps).sum()), len(values)


def _energy(values: np.ndarray) -> float:
    return float(np.square(values, dtype=np.float64).sum())


def _ratio(noise: float, signal: float) -> float:
    return math.sqrt(noise / signal) if signal else 0.0
