"""Finds the first layer at which a written file stops computing what was trained."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.graph.core import INPUT, Graph, Node

Simulate = Callable[[np.ndarray, Sequence[str]], Mapping[str, np.ndarray]]

_FUSED = {"relu", "relu6", "quantize"}  # runtimes compute these together with the node before them
# Values that round the other way cause errors that build up gradually. A fault is a jump.
_JUMP, _FLOOR = 3.0, 0.01


def first_divergent_layer(
    runtime: Runtime, frozen: Graph, simulate: Simulate, images: np.ndarray
) -> str | None:
    """`simulate` gives the frozen Graph's tensors. None means that no one layer is to blame."""
    probes, manifest = _probes(frozen), runtime.manifest
    names = [probe.name for probe in probes]
    expected = simulate(manifest.normalized(images), names)
    worst = 0.0
    for probe, found in zip(probes, runtime.tensors(manifest.file_input(images), names), strict=True):
        step = frozen.grid(probe).scale if probe.op == "quantize" else 0.0
        error = _relative_error(
            found if found.dtype.kind == "f" else found * step, expected[probe.name], step
        )
        if not error <= _JUMP * worst + _FLOOR:  # true of NaN too
            return _layer_of(probe, frozen)
        worst = max(worst, error)
    return None


def _probes(graph: Graph) -> list[Node]:
    """The tensors that a runtime holds anyway, so that reading them leaves its kernels as they are."""
    readers = graph.readers()
    inside = {name for name, users in readers.items() if len(users) == 1 and users[0].op in _FUSED}
    probes = [node for node in graph.nodes if node.name not in inside or node.op == "quantize"]
    return [node for node in probes if (node.op, node.inputs) != ("quantize", (INPUT,))]


def _relative_error(found: np.ndarray, expected: np.ndarray, step: float) -> float:
    excess = np.maximum(np.abs(found - expected) - step, 0)
    return float(np.linalg.norm(excess) / max(np.linalg.norm(expected), np.finfo(np.float32).tiny))


def _layer_of(probe: Node, graph: Graph) -> str:
    nodes = graph.by_name()
    while probe.op in _FUSED and probe.inputs[0] != INPUT:
        probe = nodes[probe.inputs[0]]
    return probe.name
