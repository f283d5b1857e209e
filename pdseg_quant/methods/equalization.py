"""Equalization: rescale channels so that those which share a range fill it alike.

This is cross-layer equalization (Nagel et al., 2019) with factors from data, and where a norm makes the
channels it is SmoothQuant (Xiao et al., 2023). Channels that fill their range well stay as they are.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.methods.gains import (
    Gain,
    possible_gains,
    possible_gate_gains,
    units_beside_gains,
    with_gains,
    with_gate_gains,
)
from pdseg_quant.methods.patches import as_matrices
from pdseg_quant.methods.rescaling import FIXED, Rescaling
from pdseg_quant.methods.saturation import floors_before_gains
from pdseg_quant.methods.statistics import Extremes, collect, range_sources

# At 1 every channel would fill the range, and the weights would bear all the difference between channels.
_STRENGTH = 0.5
# A small channel may be much larger on other images, so it is enlarged only to this share of the range.
_FILL = 0.5
_SPREAD = 0.25  # a channel that a ReLU seldom lets through counts as this share of its spread before the ReLU
# Beside a gain, a smaller channel is off on these images, or its norm has yet to learn. Training wakes both.
_LEAST_PEAK = 0.25
_LARGEST_FACTOR = 1e6
_RELU6_CAP = 6


def equalize(
    graph: Graph,
    batches: Iterable[np.ndarray],
    device: str = "cpu",
    tolerance: float = 1,
    worth_a_gain: float = math.inf,
    full_integer: bool = False,
) -> Graph:
    """A Graph with quantizers, rescaled where a factor is beyond `tolerance`. In float it computes the same.

    The one exception is a ReLU6, whose channels are only enlarged, and only as far as these images leave
    room below 6. Beyond that the quantizer after it would clip too.

    An activation that no factor passes gets a gain wherever that narrows a range `worth_a_gain` times. For a
    `full_integer` Target it is in front of the activation's gate, and otherwise around it, in float.
    """
    find, insert = (possible_gate_gains, with_gate_gains) if full_integer else (possible_gains, with_gains)
    possible = list(find(graph))
    rescaling = Rescaling(insert(graph, possible))
    peaks = _peaks(rescaling, batches, device)
    sizes, factors = _factors(rescaling, peaks, possible, tolerance)
    paying = [
        gain
        for gain in possible
        if (own := rescaling.channels.get(gain.tensor))
        if sizes[own.numbers].max() >= worth_a_gain * factors[own.numbers].mean()
    ]
    if paying != possible:  # the channels' numbers change without the others
        rescaling = Rescaling(insert(graph, paying))
        _, factors = _factors(rescaling, peaks, paying, tolerance)
    return rescaling.dividing(factors)


def _factors(
    rescaling: Rescaling, peaks: dict[str, np.ndarray], gains: Iterable[Gain], tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """By the number of each channel: its size, and what to divide it by."""
    graph, channels = rescaling.graph, rescaling.channels
    groups, capped = _watched(rescaling)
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
    for gain in gains:  # a GELU's small channels are only those that these images leave off, so none grows
        if gain.of_tokens and gain.tensor in channels:
            factors[channels[gain.tensor].numbers] = np.maximum(sizes[channels[gain.tensor].numbers], 1)
    return sizes, factors


def _watched(rescaling: Rescaling) -> tuple[list[list[str]], set[str]]:
    """Of the tensors that can be rescaled: those that share each range, and the ReLU6s."""
    graph, channels = rescaling.graph, rescaling.channels
    groups = [[name for name in names if name in channels] for names in range_sources(graph).values()]
    return groups, {node.name for node in graph.nodes if node.op == "relu6" and node.name in channels}


def _peaks(rescaling: Rescaling, batches: Iterable[np.ndarray], device: str) -> dict[str, np.ndarray]:
    """For each channel of the watched tensors, the largest magnitude to expect."""
    graph, (groups, capped) = rescaling.graph, _watched(rescaling)
    nodes, names, floors = graph.by_name(), capped.union(*groups), floors_before_gains(graph)
    rectified = {name for name in names if nodes[name].op in ("relu", "relu6")}
    extremes = {
        name: Extremes(nodes[name].inputs[0] if name in rectified else name, rescaling.channels[name].axis)
        for name in names
    }
    if extremes:
        collect(graph, batches, extremes.values(), device)
    peaks = {}
    for name, seen in extremes.items():
        low = np.maximum(seen.low, floors[name].ravel()) if name in floors else seen.low
        peak = np.maximum(seen.high, _SPREAD * (seen.high - low) if name in rectified else -low)
        peaks[name] = peak.clip(max=_RELU6_CAP if nodes[name].op == "relu6" else None)
    for name, unit in units_beside_gains(graph).items():
        if name in peaks:
            peaks[name] = np.maximum(peaks[name], _LEAST_PEAK * unit)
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
