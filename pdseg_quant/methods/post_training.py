"""Quantizing a trained network with no training and no labels, as a list of steps."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.graph.freeze import is_unfitted, rounded_weights
from pdseg_quant.methods.calibration import calibrate, is_narrow_or_learned, starts_of_learning
from pdseg_quant.methods.equalization import Equalizer
from pdseg_quant.methods.fitting import fit_layers
from pdseg_quant.methods.probe import size_of_batch
from pdseg_quant.methods.rotation import rotate
from pdseg_quant.methods.spool import Spool
from pdseg_quant.progress import track
from pdseg_quant.quant.weights_only import has_wide_activations, integers_pay, with_wide_activations

STEPS = ("equalize", "fit")
_TRAINABLE_IMBALANCE = 8  # between channels of one range: it costs them three of their eight bits


def post_training(
    graph: Graph,
    batches: Iterable[np.ndarray],
    device: str = "cpu",
    *,
    steps: Collection[str] = STEPS,
    method: str = "auto",
    percentile: float = 99.99,
    earlier: Graph | None = None,
    full_integer: bool = False,
) -> Graph:
    """`graph`, as `place_quantizers` left it, ready to freeze or to go on training.

    `batches` are normalized NCHW images of one size, as they will be at inference, and are read once. Ranges
    are calibrated by `method`; `steps` names what is done before and after that. But if the
    weights were trained in an `earlier` Graph with the same activation quantizers, its ranges stay, and so
    must the channels' scales. The fit then matches that network, rounding and all.

    Rescaling a channel changes the optimizer's steps for it, which costs accuracy. So a Graph that gets all
    this again after its training is only calibrated, and rid of gross imbalances.

    For a `full_integer` Target, equalization adds no float nodes. Where integers do not pay, the files will
    not round the activations, so the result does not either.
    """
    learned = _activation_ranges(earlier, graph) if earlier and not _is_provisional(earlier) else {}
    provisional = _is_provisional(graph)
    if earlier:
        graph = graph.taking(rounded_weights(earlier))
    with closing(Spool(batches)) as images:
        if learned:
            graph = replace(graph, weights=graph.weights | starts_of_learning(graph, method) | learned)
        else:
            graph, unrounded = _balanced(graph, images, device, "equalize" in steps, full_integer)
            tracked = track(images, "Calibrating", unit="batches")
            graph = calibrate(
                graph, tracked, device=device, method=method, percentile=percentile, plain=False
            )
            graph = with_wide_activations(graph) if unrounded else graph
        if "fit" not in steps or provisional:
            return graph
        return fit_layers(graph, images, device, trained_rounding=bool(learned))


def needs_fit(earlier: Graph, graph: Graph) -> bool:
    """Whether `graph` rounds what `earlier` did not, or gives a layer's weights fewer bits."""
    if not earlier.quantized or has_wide_activations(earlier):
        return True
    before = {node.name: node.attrs["weight_bits"] for node in earlier.nodes if "weight_bits" in node.attrs}
    return any(node.attrs.get("weight_bits", math.inf) < before.get(node.name, 0) for node in graph.nodes)


def _balanced(
    graph: Graph, images: Spool, device: str, equalizes: bool, full_integer: bool
) -> tuple[Graph, bool]:
    """The Graph to calibrate, and whether its activations are better unrounded."""
    size, tolerance = size_of_batch(images[0]), _TRAINABLE_IMBALANCE if _is_provisional(graph) else 1
    if not equalizes:
        return graph, not integers_pay(graph, size)
    half = _half(track(images, "Equalizing", unit="batches"))
    equalizer = Equalizer(graph, half, size, device, full_integer)
    balanced = equalizer.balanced(tolerance)
    if unrounded := not integers_pay(balanced, size):
        balanced = equalizer.balanced(tolerance, rounds_activations=False)
    return rotate(balanced, images, device), unrounded


def _half(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """For equalization. The rest shows calibration how far the rescaled channels reach on new images.

    Smaller batches also leave room for the gradients.
    """
    for index, batch in enumerate(batches):
        if len(batch) > 1 or index % 2 == 0:
            yield batch[: max(len(batch) // 2, 1)]


def _is_provisional(graph: Graph) -> bool:
    """Whether its weights are fitted after training, and have no ranges to adapt to until then."""
    quantizers = (node for node in graph.nodes if node.op == "quantize")
    return is_unfitted(graph) and not any(map(is_narrow_or_learned, quantizers))


def _activation_ranges(earlier: Graph, graph: Graph) -> Weights:
    """All that `earlier` knows of the activations' ranges, or nothing if `graph` rounds them otherwise."""
    quantizers, theirs = ([node for node in each.nodes if node.op == "quantize"] for each in (graph, earlier))
    if any(node not in theirs for node in quantizers):
        return {}
    return {key: earlier.weights[key] for node in quantizers for key in node.params.values()}
