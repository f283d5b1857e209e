"""Finds the first layer at which a written file stops computing what was trained."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from pdseg_quant.data.preprocessing import size_of
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.graph.activations import activations, gained_gates
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.grids import FLOAT_MAX
from pdseg_quant.graph.operators import RELU_CAPS
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.graph.sizes import Shape
from pdseg_quant.quant.weights_only import gains_in_weights

_FOLDED_AWAY = {"reshape", "transpose", "scale", "constant", "expand", "input"}
_FUSED = {"relu", "relu6", "scale", "quantize"}  # runtimes compute these together with the node before them
_MOVES = {"reshape", "transpose"}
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
    misshown, manifest = runtime.misshown(frozen), runtime.manifest
    probes = [probe for probe in _probes(frozen) if probe.name not in misshown]
    names, batch = [probe.name for probe in probes], manifest.preprocessing.normalize_batch(images)
    shapes = infer_shapes(frozen, size_of(images[0]), len(images))
    tensors = runtime.tensors(manifest.file_input(images), names)
    found = {
        probe.name: _shaped(_real(tensor, probe, frozen), shapes[probe.name])
        for probe, tensor in zip(probes, tensors, strict=True)
    }
    expected, steps, readers = dict(simulate(batch, names, found)), _steps(frozen), frozen.readers()
    for name in names:  # what a ReLU cuts off changes no result, and a runtime may cut it off early
        if len(readers[name]) == 1 and (cap := RELU_CAPS.get(readers[name][0].op)):
            found[name], expected[name] = found[name].clip(0, cap), expected[name].clip(0, cap)
    return [
        (_layer_of(probe, frozen), _relative_error(found[name], expected[name], steps.get(name, 0.0)))
        for probe, name in zip(probes, names, strict=True)
    ]


def _real(tensor: np.ndarray, probe: Node, graph: Graph) -> np.ndarray:
    """The values that the next layer works on. MNN 3.6 shows some tensors before it has rounded them."""
    if probe.op != "quantize":
        return tensor.astype(np.float32)
    grid = graph.grid(probe)
    if tensor.dtype.kind == "f":
        return grid.rounded(tensor).astype(np.float32)
    zero = grid.zero_point if tensor.dtype == np.uint8 else 0
    return (tensor.astype(np.float32) - zero) * np.float32(grid.scale)


def _shaped(tensor: np.ndarray, shape: Shape) -> np.ndarray:
    """A file may give an image spare channels, and a vector more axes."""
    return (tensor[:, : shape[1]] if tensor.ndim == len(shape) == 4 else tensor).reshape(shape)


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
    inside = {name for name in list(readers) if _is_fused(name, readers)}
    inside |= {each.gain.name for each in gained_gates(graph)}  # a gate's kernel takes its gain in
    inside |= {gain.name for gain in gains_in_weights(graph).values()}
    inside |= {node.name for each in activations(graph) for node in each.nodes[:-1]}
    computed = set(graph.outputs)  # a tensor that only lends its size is in no file
    for node in reversed(graph.nodes):
        if node.name in computed:
            computed.update(node.inputs)
    folded = {node.name for node in graph.nodes if node.op in _FOLDED_AWAY} - {*graph.outputs}
    held = [node for node in graph.nodes if node.name in computed and node.name not in folded]
    probes = [node for node in held if node.name not in inside or node.op == "quantize"]
    # The image's integers, and those between two moves, may lie in the file in another layout.
    moves = {node.name for node in graph.nodes if node.op in _MOVES}
    unheld = {each.name for each in readers[INPUT] if each.op == "quantize"}
    for node in probes:
        if (
            node.op == "quantize"
            and node.inputs[0] in moves
            and any(r.name in moves for r in readers[node.name])
        ):
            unheld.add(node.name)
    return [node for node in probes if node.name not in unheld or node.name in graph.outputs]


def _is_fused(name: str, readers: Mapping[str, Sequence[Node]]) -> bool:
    """ONNX Runtime 1.32 moves a quantizer up through transposes and reshapes, and then shows its result."""
    users = readers[name]
    while len(users) == 1 and users[0].op in _MOVES:
        users = readers[users[0].name]
    return len(users) == 1 and users[0].op in _FUSED


def _relative_error(found: np.ndarray, expected: np.ndarray, step: float) -> float:
    """Beyond one step of the grid, and at most 1, which it also is for values that are no numbers."""
    masked = np.isneginf(expected) & (found <= -FLOAT_MAX)  # as before a softmax or a max-pool
    found, expected = found[~masked], expected[~masked]
    excess = float(np.linalg.norm(np.maximum(np.abs(found - expected) - step, 0)))
    size = float(np.linalg.norm(expected))
    return excess / size if excess < size else float(excess != 0)


def _layer_of(probe: Node, graph: Graph) -> str:
    nodes = graph.by_name()
    while probe.op in _FUSED | _MOVES and probe.inputs[0] != INPUT:
        probe = nodes[probe.inputs[0]]
    return probe.name
