"""Finds the first layer at which a written file stops computing what was trained."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.graph.core import INPUT, Graph, Node

Simulate = Callable[[np.ndarray, Sequence[str]], Mapping[str, np.ndarray]]

_FOLDED_AWAY = {"reshape", "transpose", "scale"}
_FUSED = {"relu", "relu6", "quantize"}  # runtimes compute these together with the node before them
# Ties that round the other way cause errors that grow up to fivefold a layer. A fault is a steeper jump.
_FAULT, _NEGLIGIBLE = 6.0, 0.003


def first_divergent_layer(
    runtime: Runtime, frozen: Graph, simulate: Simulate, images: np.ndarray
) -> str | None:
    """`simulate` gives the frozen Graph's tensors. None means that no one layer is to blame."""
    probes, manifest = _probes(frozen), runtime.manifest
    names = [probe.name for probe in probes]
    expected = simulate(manifest.preprocessing.normalize_batch(images), names)
    errors = {}
    for probe, found in zip(probes, runtime.tensors(manifest.file_input(images), names), strict=True):
        step = frozen.grid(probe).scale if probe.op == "quantize" else 0.0
        real = found if found.dtype.kind == "f" else found * step
        errors[probe.name] = _relative_error(real.ravel(), expected[probe.name].ravel(), step)
    jumps = _jumps(frozen, errors)
    steepest = max(probes, key=lambda probe: jumps[probe.name])
    return _layer_of(steepest, frozen) if jumps[steepest.name] > _FAULT else None


def _jumps(graph: Graph, errors: dict[str, float]) -> dict[str, float]:
    """For each probe, its error over the largest among the probes that it is computed from."""
    carried, jumps = {INPUT: 0.0}, {}
    for node in graph.nodes:
        arriving = max(carried[name] for name in node.inputs)
        # An error that a concat or a pool has diluted comes back later, and is no new fault.
        carried[node.name] = max(errors.get(node.name, 0.0), arriving)
        jumps[node.name] = carried[node.name] / (arriving + _NEGLIGIBLE)
    return jumps


def _probes(graph: Graph) -> list[Node]:
    """The tensors that a runtime holds anyway, so that reading them leaves its kernels as they are."""
    readers = graph.readers()
    inside = {name for name, users in readers.items() if len(users) == 1 and users[0].op in _FUSED}
    computed = set(graph.outputs)  # a tensor that only lends its size is in no file
    for node in reversed(graph.nodes):
        if node.name in computed:
            computed.update(node.inputs)
    held = [node for node in graph.nodes if node.name in computed and node.op not in _FOLDED_AWAY]
    probes = [node for node in held if node.name not in inside or node.op == "quantize"]
    return [node for node in probes if (node.op, node.inputs) != ("quantize", (INPUT,))]


def _relative_error(found: np.ndarray, expected: np.ndarray, step: float) -> float:
    """Beyond one step of the grid, and at most 1, so that a later blow-up cannot outrank its cause."""
    excess = float(np.linalg.norm(np.maximum(np.abs(found - expected) - step, 0)))
    size = float(np.linalg.norm(expected))
    return excess / size if excess < size else float(excess != 0)


def _layer_of(probe: Node, graph: Graph) -> str:
    nodes = graph.by_name()
    while probe.op in _FUSED and probe.inputs[0] != INPUT:
        probe = nodes[probe.inputs[0]]
    return probe.name
