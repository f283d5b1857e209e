"""Every read is checked: the source runs beside its Graph, and the first layer that differs is an error."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.shapes import WrongSize, batch_axis, infer_shapes, symbolic_shapes
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.programs.simulator import Simulator

# For NCHW images, the source's tensors that have these `Node.origin` names, or None for one it lacks.
Source = Callable[[np.ndarray, Sequence[str]], Sequence[np.ndarray | None]]

TOLERANCE = 1e-3  # of a tensor's largest magnitude
_INNER_TENSORS = 8  # compared beside the outputs, which a saturated sigmoid may leave with nothing to show
_BOUNDED = (
    "sigmoid",
    "softmax",
    "tanh",
)  # runtimes approximate these to a share of 1, however small they are
_DYNAMIC_BATCH = "Export it with a dynamic batch axis."
_AT_A_TIME = 32
# Behind an argmax one near tie changes many values, so there only the median error is held to this.
_TOLERANCE_OF_CHOICES = 0.02
_FLIPS = 1e-3  # the share of values that may fall on the other side of an opaque node's threshold


class Mismatch(UserError):
    """The Graph does not compute what its source does."""


def check_read(
    graph: Graph, source: Source, sizes: Iterable[tuple[int, int]], what: object, batch: int | None = None
) -> float:
    """The largest relative error, at each size (width, height), and at the smallest for two batch sizes.

    `batch` is the only batch size that the source takes, if it has one. `what` names the source in an error.
    """
    shapes, worst = symbolic_shapes(graph), 0.0
    axes = {name: axis for name, shape in shapes.items() if (axis := batch_axis(shape)) is not None}
    # Among equal scores argmax may pick either, so what it reads is compared in its place.
    indices = _behind(graph, {node.name for node in graph.nodes if node.op == "argmax"})
    unpooled = _behind(graph, {n.name for n in graph.nodes if n.name in indices and n.op in WEIGHTED_OPS})
    named = [n for n in graph.nodes if n.origin and n.name in axes and n.name not in indices - unpooled]
    flips = _FLIPS if graph.opaque_nodes else 0.0
    compare = partial(_errors, Simulator(graph), source, axes, flips, unpooled)
    for index, (width, height) in enumerate(sorted(set(sizes), key=lambda size: (math.prod(size), size))):
        _check_takes_any_batch(graph, (width, height), what)
        for count in (batch or 1, 2 * (batch or 1))[: 1 if index else 2]:
            images = np.random.default_rng(count).standard_normal((count, graph.channels, height, width), "f")
            in_parts = batch is not None and count > batch
            # The source's two runs can be joined only where the batch is an axis of its own.
            nodes = [n for n in named if not in_parts or BATCH in shapes[n.name] or n.name in graph.outputs]
            runs = np.split(images, 2) if in_parts else [images]
            spread = nodes[:: -max(1, len(nodes) // _INNER_TENSORS)] + nodes[-2:]
            chosen = [node for node in nodes if node.name in graph.outputs or node in spread]
            error = max((error for _, error in compare(runs, chosen)), default=0.0)
            if error > TOLERANCE:
                found = compare(runs, nodes)
                node, error = next(((n, e) for n, e in found if e > TOLERANCE), (chosen[-1], error))
                raise Mismatch(_mismatch(what, node, error, images.shape, in_parts))
            worst = max(worst, error)
    return worst


def _check_takes_any_batch(graph: Graph, size: tuple[int, int], what: object) -> None:
    infer_shapes(graph, size)
    try:
        infer_shapes(graph, size, batch=3)
    except WrongSize as error:
        place = f"at '{error.node}', {error.problem}"
        raise UserError(f"{what} cannot be read for more than one image: {place}. {_DYNAMIC_BATCH}") from None


def _behind(graph: Graph, names: set[str]) -> set[str]:
    for node in graph.nodes:
        if names.intersection(node.inputs):
            names.add(node.name)
    return names


def _errors(
    simulator: Simulator,
    source: Source,
    axes: Mapping[str, int],
    flips: float,
    unpooled: set[str],
    runs: list[np.ndarray],
    nodes: list[Node],
) -> Iterator[tuple[Node, float]]:
    for start in range(0, len(nodes), _AT_A_TIME):
        some = nodes[start : start + _AT_A_TIME]
        found = simulator.tensors(np.concatenate(runs), [node.name for node in some])
        parts = zip(*(source(images, [node.origin for node in some]) for images in runs), strict=True)
        for node, expected in zip(some, parts, strict=True):
            if expected[0] is None:
                continue
            whole = np.concatenate(
                [*map(np.atleast_1d, expected)], axes[node.name] if runs[1:] else 0, dtype=np.float32
            )
            share, weight = (0.5, TOLERANCE / _TOLERANCE_OF_CHOICES) if node.name in unpooled else (flips, 1)
            least_range = 1.0 if node.op in _BOUNDED else 1e-12
            yield node, weight * _relative_error(found[node.name], whole, share, least_range)


def _relative_error(found: np.ndarray, expected: np.ndarray, flips: float, least_range: float) -> float:
    finite = np.isfinite(expected)  # an attention mask holds -inf
    if np.squeeze(found).shape != np.squeeze(expected).shape:
        return np.inf
    found = found.reshape(expected.shape)  # a file for one image may have dropped its batch axis
    if not np.array_equal(np.isfinite(found), finite):
        return np.inf
    if not finite.any():
        return 0.0
    errors = np.abs(found[finite] - expected[finite])
    error = np.quantile(errors, 1 - flips) if flips else errors.max()
    return float(error / max(np.abs(expected[finite]).max(), least_range))


def _mismatch(what: object, node: Node, error: float, shape: tuple[int, ...], in_parts: bool) -> str:
    how = (
        f"differs by {error:.2g} of its range"
        if np.isfinite(error)
        else "has another shape, or is not finite"
    )
    fix = (
        f"It seems to mix the images of a batch. {_DYNAMIC_BATCH}"
        if in_parts
        else "Write that layer in another way, or export the model for this size alone."
    )
    return (
        f"{what} would be read as another model: on {shape[0]} images of {shape[3]}x{shape[2]}, the first "
        f"layer at fault is '{node.name}' ({node.op}), which {how}. {fix}"
    )
