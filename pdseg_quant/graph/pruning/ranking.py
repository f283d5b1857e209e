"""Which filters matter least."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS, Graph
from pdseg_quant.graph.pruning.channels import FIXED, Channels


def ranked_groups(graph: Graph, channels: Channels, criterion: str) -> list[np.ndarray]:
    """The channels that can go, grouped by the layers that make them, each group's most important first.

    Norms are not folded in. Their gain is least for the filters that respond most, which would then go first.
    """
    scores, makers = np.zeros(channels.count), defaultdict(list)
    for layer in graph.nodes:
        numbers = channels.of_tensor[layer.name]
        if layer.op in WEIGHTED_OPS and (numbers != FIXED).any():  # on tokens, they are not even its filters
            filters = np.moveaxis(graph.param(layer, "weight"), OUTPUT_CHANNEL_AXIS[layer.op], 0)
            own = _CRITERIA[criterion](filters.reshape(len(numbers), -1).astype(float))
            np.add.at(scores, numbers, own / (own.mean() or 1))  # each layer of a group has an equal say
            for number in set(numbers.tolist()) - {FIXED}:
                makers[number].append(layer.name)
    groups = defaultdict(list)
    for number in sorted(makers, key=lambda number: (-scores[number], number)):
        groups[tuple(makers[number])].append(number)
    return [np.array(numbers) for numbers in groups.values()]


def _distance_to_others(filters: np.ndarray) -> np.ndarray:
    """Least for the filters nearest the geometric median, which the others can best stand in for."""
    products = filters @ filters.T
    squares = products.diagonal()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0)).sum(axis=1)


def _size(filters: np.ndarray) -> np.ndarray:
    return np.abs(filters).sum(axis=1)


_CRITERIA = {"fpgm": _distance_to_others, "l1": _size}
