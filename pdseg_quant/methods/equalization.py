"""Equalization: rescale channels so that rounding them, and the weights that read them, does the least harm.

This is cross-layer equalization (Nagel et al., 2019), and where a norm makes the channels it is SmoothQuant
(Xiao et al., 2023). The factors come from each channel's values and from the output's gradient there.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.methods.gains import (
    Gain,
    possible_gains,
    possible_gate_gains,
    possible_norm_gains,
    time_shares,
    units_beside_gains,
    with_gains,
    with_gate_gains,
    with_norm_gains,
)
from pdseg_quant.methods.noise import Noise, activation_noise, least_noise_factors, total_noise, weight_noise
from pdseg_quant.methods.rescaling import FIXED, Rescaling
from pdseg_quant.methods.saturation import floors_before_gains
from pdseg_quant.methods.statistics import Extremes, Influence, collect, range_sources

_SPREAD = 0.25  # a channel that a ReLU seldom lets through counts as this share of its spread before the ReLU
# Beside a gain, a smaller channel is off on these images, or its norm has yet to learn. Training wakes both.
_LEAST_PEAK = 0.25
_LARGEST_FACTOR = 1e6
# A channel grows only to this share of the cap: one that seldom fires reaches far further on other images.
_RELU6_CAP, _RELU6_FILL = 6, 1 / 8
# The share of the output's variance that gains have to spare it, if they double the network's time. A gate's
# kernel can take its gain in, so those cost far less.
_PRICE, _GATE_PRICE = 0.25, 0.05


class Equalizer:
    """Measures a Graph with quantizers on NCHW batches of one `size`.

    An activation that no factor passes gets a gain wherever that is worth its time. For a `full_integer`
    Target it is in front of the activation's gate, and otherwise around it, in float.
    """

    def __init__(
        self,
        graph: Graph,
        batches: Iterable[np.ndarray],
        size: tuple[int, int],
        device: str = "cpu",
        full_integer: bool = False,
    ) -> None:
        find = possible_gate_gains if full_integer else possible_gains
        self._graph, self._insert = graph, with_gate_gains if full_integer else with_gains
        price = _GATE_PRICE if full_integer else _PRICE
        shares = time_shares(graph, [*find(graph), *possible_norm_gains(graph)], size)
        self._costs = {gain: (_PRICE if gain.norm else price) * share for gain, share in shares.items()}
        self._with_all = self._rescaling(self._costs)
        self._peaks, self._influences = _measured(self._with_all, batches, device)

    def balanced(self, tolerance: float = 1, rounds_activations: bool = True) -> Graph:
        """The Graph, rescaled where a factor is beyond `tolerance`. In float it computes the same.

        The one exception is a ReLU6, whose channels are only enlarged, and only as far as these images leave
        room below 6.
        """
        rescaling, possible = self._with_all, list(self._costs)
        noises = self._noises(rescaling, rounds_activations)
        factors = self._factors(rescaling, noises, possible, tolerance)
        paying = [gain for gain in possible if _worth(gain, rescaling, noises, factors) > self._costs[gain]]
        if paying != possible:  # the channels' numbers change without the others
            rescaling = self._rescaling(paying)
            factors = self._factors(rescaling, self._noises(rescaling, rounds_activations), paying, tolerance)
        return rescaling.dividing(factors)

    def _rescaling(self, gains: Collection[Gain]) -> Rescaling:
        graph = self._insert(self._graph, (gain for gain in gains if not gain.norm))
        return Rescaling(with_norm_gains(graph, (gain for gain in gains if gain.norm)))

    def _noises(self, rescaling: Rescaling, rounds_activations: bool) -> list[Noise]:
        graph, channels, seen, noises = rescaling.graph, rescaling.channels, self._influences, []
        for layer in _layers(rescaling):
            source, result = layer.inputs[0], seen[layer.name]
            numbers, variances = channels[source].numbers, seen[source].variances
            noises.append(weight_noise(graph, layer, numbers, variances, result.energies))
        quantizers = {node.params["range"]: node for node in graph.nodes if node.op == "quantize"}
        for key, names in _sharing_ranges(rescaling).items() if rounds_activations else ():
            columns = ((channels[name].numbers, self._peaks[name], seen[name].energies) for name in names)
            noises.append(activation_noise(quantizers[key], *map(np.concatenate, zip(*columns, strict=True))))
        return noises

    def _factors(
        self, rescaling: Rescaling, noises: list[Noise], gains: Iterable[Gain], tolerance: float
    ) -> np.ndarray:
        """By the number of each channel, what to divide it by."""
        channels = rescaling.channels
        lowest, highest = (np.full(rescaling.count, _LARGEST_FACTOR**power) for power in (-1, 1))
        for name in _capped(rescaling):
            np.maximum.at(lowest, channels[name].numbers, self._peaks[name] / _RELU6_CAP / _RELU6_FILL)
            highest[channels[name].numbers] = 1
        for gain in gains:  # a GELU's small channels are only those that these images leave off
            if gain.of_tokens and not gain.norm and gain.tensor in channels:
                lowest[channels[gain.tensor].numbers] = 1
        lowest[FIXED] = highest[FIXED] = 1
        factors = least_noise_factors(noises, np.minimum(lowest, highest), highest)
        return np.where(np.maximum(factors, 1 / factors) < tolerance, 1, factors)


def _worth(gain: Gain, rescaling: Rescaling, noises: list[Noise], factors: np.ndarray) -> float:
    """The noise that there would be more if its channels kept their scale."""
    if gain.tensor not in rescaling.channels:
        return 0
    without = factors.copy()
    without[rescaling.channels[gain.tensor].numbers] = 1
    changed = [noise for noise in noises if (without[noise.numbers] != factors[noise.numbers]).any()]
    return total_noise(changed, without) - total_noise(changed, factors)


def _sharing_ranges(rescaling: Rescaling) -> dict[str, list[str]]:
    """By the key of a range, those of its tensors that can be rescaled."""
    sources = range_sources(rescaling.graph).items()
    return {key: own for key, names in sources if (own := [n for n in names if n in rescaling.channels])}


def _capped(rescaling: Rescaling) -> set[str]:
    return {node.name for node in rescaling.graph.nodes if node.op == "relu6"} & rescaling.channels.keys()


def _layers(rescaling: Rescaling) -> list[Node]:
    """Those whose weights for several rescaled channels share a grid. A depthwise layer takes any factors."""
    layers = (node for node in rescaling.readers if "weight_bits" in node.attrs)
    return [n for n in layers if len(rescaling.channels[n.inputs[0]].numbers) > n.attrs.get("groups", 1)]


def _measured(
    rescaling: Rescaling, batches: Iterable[np.ndarray], device: str
) -> tuple[dict[str, np.ndarray], dict[str, Influence]]:
    """For each channel of the tensors that count: the largest magnitude to expect, and its influence."""
    graph, channels, rounded = rescaling.graph, rescaling.channels, _sharing_ranges(rescaling).values()
    nodes, names, floors = graph.by_name(), _capped(rescaling).union(*rounded), floors_before_gains(graph)
    rectified = {name for name in names if nodes[name].op in ("relu", "relu6")}
    extremes = {
        name: Extremes(nodes[name].inputs[0] if name in rectified else name, channels[name].axis)
        for name in names
    }
    axes = {name: channels[name].axis for name in names}
    for layer in _layers(rescaling):
        axes |= dict.fromkeys((layer.inputs[0], layer.name), channels[layer.inputs[0]].axis)
    influences = {name: Influence(name, axis) for name, axis in axes.items()}
    if influences:
        collect(graph, batches, [*extremes.values(), *influences.values()], device)
    peaks = {}
    for name, seen in extremes.items():
        low = np.maximum(seen.low, floors[name].ravel()) if name in floors else seen.low
        peak = np.maximum(seen.high, _SPREAD * (seen.high - low) if name in rectified else -low)
        peaks[name] = peak.clip(max=_RELU6_CAP if nodes[name].op == "relu6" else None)
    for name, unit in units_beside_gains(graph).items():
        if name in peaks:
            peaks[name] = np.maximum(peaks[name], _LEAST_PEAK * unit)
    return peaks, influences
