"""Setting ranges from data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import (
    OUTPUT_CHANNEL_AXIS,
    Graph,
    Node,
    Weights,
    channel_peaks,
    weight_limit,
)
from pdseg_quant.graph.grids import MIN_RANGE, Grid, range_for
from pdseg_quant.methods.rounding import least_error_scales
from pdseg_quant.methods.saturation import with_saturated
from pdseg_quant.methods.statistics import Distribution, collect, range_sources
from pdseg_quant.quant.layers import FULL_BITS

_SHARES = np.geomspace(1, 1 / 200, 256)  # the ranges that `mse` tries, as shares of the largest magnitude
_HEADROOM = 1.2  # other images reach further than the few that were seen
_BY_ERROR = ("mse", "widened")
_SMALL_MAP, _WIDENING = 32**2, 3  # up to so many positions, `widened` exceeds `mse` by 3 / side at most
_FEWEST_TRIES, _HOPELESS = 16, 4  # at so many times the least error, more clipping will not help


def calibrate(
    graph: Graph,
    batches: Iterable[np.ndarray],
    batch_statistics: bool = False,
    device: str = "cpu",
    *,
    method: str = "auto",
    percentile: float = 99.99,
    plain: bool = True,
) -> Graph:
    """`graph` with all its ranges set from one pass of its float network over NCHW batches of one size.

    With `batch_statistics` the norms work as in training, and those with no statistics yet take these
    batches'. Otherwise evaluation would, for hundreds of steps, compute tensors far from the ranges.
    Unless `plain`, `auto` chooses for the least error, and not as training's moving average would.
    """
    unlearnt = [node for node in graph.nodes if batch_statistics and is_unlearnt_norm(graph, node)]
    momenta = {
        node.params[role]: node.attrs["momentum"] for node in unlearnt for role in ("mean", "variance")
    }
    from_zero = replace(graph, weights=graph.weights | {key: 0 * graph.weights[key] for key in momenta})
    quantizers = {node.params["range"]: node for node in graph.nodes if node.op == "quantize"}
    methods = _automatic_methods(graph, plain) if method == "auto" else dict.fromkeys(quantizers, method)
    sources = range_sources(graph)
    by_error = (name for key, names in sources.items() if methods[key] in _BY_ERROR for name in names)
    watched, twins = with_saturated(from_zero, by_error)
    observed = {}
    for key, names in sources.items():
        names = [twins.get(name, name) for name in names] if methods[key] in _BY_ERROR else names
        observed[key] = Distribution(names, histogram=methods[key] in ("percentile", *_BY_ERROR))
    moved = collect(
        watched, batches, observed.values(), device, batch_statistics=batch_statistics, read=momenta
    )
    count = len(next(iter(observed.values())).lows)
    # A moving average that began at zero has only this share of its weight so far.
    weights = {key: array / (1 - momenta[key] ** count) for key, array in moved.items()}
    for key, values in observed.items():
        ends = choose_range(quantizers[key], values, methods[key], percentile)
        extent, zero_point = range_for(quantizers[key].attrs, _is_asymmetric(quantizers[key]), *ends)
        weights[key] = np.array([extent], np.float32)
        if zero_point is not None:
            weights[quantizers[key].params["zero_point"]] = np.array([zero_point], np.float32)
        weights[quantizers[key].params["seen"]] = _recency(quantizers[key], count).sum(None, np.float32)[None]
    return replace(graph, weights=graph.weights | weights | starts_of_learning(graph, method))


def choose_range(
    quantizer: Node, observed: Distribution, method: str, percentile: float
) -> tuple[float, float]:
    """The lowest and highest value that the quantizer is to hold. Every activation range is chosen here."""
    attrs, asymmetric = quantizer.attrs, _is_asymmetric(quantizer)
    floor = -attrs.get("knee", np.inf)
    lows, highs = np.clip(observed.lows, floor, 0), np.maximum(observed.highs, 0)
    if not asymmetric:
        lows, highs = np.minimum(lows, -highs), np.maximum(highs, -lows)
    if method == "average" or not np.isfinite(highs - lows).all():
        low, high = np.average([lows, highs], axis=1, weights=_recency(quantizer, len(highs)))
        return float(low), float(high)
    ends = np.array([lows.min(), highs.max()])
    if method == "headroom":
        ends, method = ends * _HEADROOM, "minmax"
    if method == "minmax" or np.ptp(ends) < MIN_RANGE:
        return float(ends[0]), float(ends[1])
    values, counts = observed.histogram()
    values = values.clip(min=floor)
    if method == "percentile":
        sides = (-values, values) if asymmetric else (abs(values),) * 2
        below, above = (np.percentile(x, percentile, weights=counts, method="inverted_cdf") for x in sides)
        return -float(below), float(above)

    def error(tried: np.ndarray) -> float:
        grid = Grid.of(attrs, *range_for(attrs, asymmetric, *tried))
        return float((grid.rounded(values) - values) ** 2 @ counts)

    for moved in ((0, 1), (1, 0)) if asymmetric else ((1, 1),):  # one end at a time, or both together
        tries, errors = ends * _SHARES[:, None] ** np.array(moved), []
        for tried in tries:
            errors.append(error(tried))
            if errors[-1] > _HOPELESS * min(errors) > 0 and len(errors) > _FEWEST_TRIES:
                break
        ends = tries[np.argmin(errors)]
    if method == "widened":
        ends = ends * [_widening(peaks, observed.positions) for peaks in (-lows, highs)]
    return float(ends[0]), float(ends[1])


def _widening(peaks: np.ndarray, positions: int) -> float:
    """The largest values of a small map are few, and carry much of the result. Other images exceed them.

    But an end that all batches reach alike is a limit, and needs no room.
    """
    if not 1 < positions <= _SMALL_MAP or not (usual := np.median(peaks)):
        return 1
    return min(1 + _WIDENING / math.sqrt(positions), math.sqrt(peaks.max() / usual))


def _is_asymmetric(quantizer: Node) -> bool:
    return "zero_point" in quantizer.params


def is_narrow_or_learned(quantizer: Node) -> bool:
    return "stretch" in quantizer.params or quantizer.attrs["bits"] < FULL_BITS


def is_unlearnt_norm(graph: Graph, node: Node) -> bool:
    if node.op != "batch_norm" or node.attrs["momentum"] in (None, 1):
        return False
    return not graph.param(node, "mean").any() and bool((graph.param(node, "variance") == 1).all())


def _automatic_methods(graph: Graph, plain: bool) -> dict[str, str]:
    """By the key of each range.

    What linear layers read is not clipped at 8 bits: the rare large values of tokens and of pooled features
    carry far more of the result than their squared error says. A ReLU6 fuses only into a range within 6.
    """
    shipped = graph.at_inference()
    nodes = shipped.by_name()
    layers = (node for node in shipped.nodes if node.op == "linear" and "weight_bits" in node.attrs)
    features = {nodes[layer.inputs[0]].params["range"] for layer in layers}
    capped, sources = {node.name for node in graph.nodes if node.op == "relu6"}, range_sources(graph)
    methods = {}
    for node in (node for node in graph.nodes if node.op == "quantize"):
        key = node.params["range"]
        if is_narrow_or_learned(node):
            methods[key] = "mse"
        elif plain:
            methods[key] = "average"
        elif key in features:
            methods[key] = "headroom"
        else:
            methods[key] = "mse" if capped.intersection(sources.get(key, ())) else "widened"
    return methods


def _recency(quantizer: Node, batches: int) -> np.ndarray:
    """Each batch's weight in the quantizer's moving average."""
    return np.power(quantizer.attrs["moving_rate"], np.arange(batches)[::-1])


def starts_of_learning(graph: Graph, method: str) -> Weights:
    """No range is stretched yet, and those of weights need no data."""
    peaks_of = _least_error_peaks if method in ("auto", "mse") else channel_peaks
    weights = {}
    for node in graph.nodes:
        if "stretch" in node.params:
            weights[node.params["stretch"]] = np.ones_like(graph.param(node, "stretch"))
            if node.op != "quantize":
                weights[node.params["range"]] = peaks_of(node, graph.param(node, "weight"))
    return weights


def _least_error_peaks(layer: Node, weight: np.ndarray) -> np.ndarray:
    channels, limit = np.moveaxis(weight, OUTPUT_CHANNEL_AXIS[layer.op], 0), weight_limit(layer)
    channels = channels.reshape(len(channels), -1)
    return limit * least_error_scales(channels, float(limit), np.ones(channels.shape[1], np.float32))
