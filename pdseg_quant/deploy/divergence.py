"""Finds the first layer at which a written file stops computing what was trained."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from pdseg_quant.data.preprocessing import size_of
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.shapes import infer_shapes

_FOLDED_AWAY = {"reshape", "transpose", "scale", "constant", "expand", "input"}
_FUSED = {"relu", "relu6", "quantize"}  # runtimes compute these together with the node before them
_FAULT = 0.018  # of a layer's result, beyond one step of its grid


class Simulate(Protocol):
    """`Simulator.tensors`."""

    def __call__(
        self, images: np.ndarray, names: Sequence[str], given: Mapping[str, np.ndarray] | None = None
    ) -> Mapping[str, np.ndarray]: ...


def first_divergent_layer(
    runtime: Runtime, frozen: Graph, simulate: Simulate, images: np.ndarray
) -> str | None:
    """`simulate` gives the frozen Graph's tensors. None means that no one layer is to blame."""
    errors = divergences(runtime, frozen, simulate, images)
    return next((layer for layer, error in errors if error > _FAULT), None)


def divergences(
    runtime: Runtime, frozen: Graph, simulate: Simulate, images: np.ndarray
) -> list[tuple[str, float]]:
    """In network order, how far each layer of the file is from the simulation of that layer alone.

    The simulated layer reads the file's own tensors. Otherwise it would answer for the layers before it:
    a half-size resize lands on many ties, which a runtime may round either way, and a convolution sums them.
    """
    probes, manifest = _probes(frozen), runtime.manifest
    names, batch = [probe.name for probe in probes], manifest.preprocessing.normalize_batch(images)
    shapes = infer_shapes(frozen, size_of(images[0]), len(images))
    tensors = runtime.tensors(manifest.file_input(images), names)
    found = {
        probe.name: _real(tensor, probe, frozen).reshape(shapes[probe.name])
        for probe, tensor in zip(probes, tensors, strict=True)
    }
    expected, steps = simulate(batch, names, found), _steps(frozen)
    return [
        (_layer_of(probe, frozen), _relative_error(found[name], expected[name], steps.get(name, 0.0)))
        for probe, name in zip(probes, names, strict=True)
    ]


def _real(tensor: np.ndarray, probe: Node, graph: Graph) -> np.ndarray:
    """The values that the next layer works on. MNN 3.6 shows some tensors before it has rounded them."""
    if probe.op != "quantize":
        return tensor.astype(np.float32)
    grid = graph.grid(probe)
    integers = np.rint(tensor / grid.scale).clip(grid.low, grid.high) if tensor.dtype.kind == "f" else tensor
    return integers.astype(np.float32) * np.float32(grid.scale)


def _steps(graph: Graph) -> dict[str, float]:
    """How far rounding alone may move a tensor. A concat's inputs may be rounded onto its result's grid."""
    steps: dict[str, float] = {}
    for node in reversed(graph.nodes):
        if node.op == "quantize":
            steps[node.name] = max(graph.grid(node).scale, steps.get(node.name, 0.0))
            steps.setdefault(node.inputs[0], graph.grid(node).scale)
        elif node.op == "concat":
            steps |= {name: max(steps.get(name, 0.0), steps.get(node.name, 0.0)) for name in node.inputs}
    return steps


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
    """Beyond one step of the grid, and at most 1, which it also is for values that are no numbers."""
    excess = float(np.linalg.norm(np.maximum(np.abs(found - expected) - step, 0)))
    size = float(np.linalg.norm(expected))
    return excess / size if excess < size else float(excess != 0)


def _layer_of(probe: Node, graph: Graph) -> str:
    nodes = graph.by_name()
    while probe.op in _FUSED and probe.inputs[0] != INPUT:
        probe = nodes[probe.inputs[0]]
    return probe.name
