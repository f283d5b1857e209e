"""A network as it would be without some channels, while it still has their shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Graph, Weights
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.pruning.channels import FIXED, Channels, mixes_channels

# Runs the graph, with some of its weights replaced, on images, and gives the named tensors.
Run = Callable[[Weights, np.ndarray, Sequence[str]], dict[str, np.ndarray]]

_RIDGE = 0.01
_MOST_INPUTS = 4096  # a wider layer, as after a flatten, has too many pairs of them to measure


class Masking:
    """Layers stop reading a removed channel, and read its least-squares estimate from the kept ones instead.

    The estimates are fitted on `batches`. With none, a layer only loses those inputs.
    """

    def __init__(self, graph: Graph, channels: Channels, run: Run, batches: Sequence[np.ndarray]) -> None:
        self._graph, self._channels, self._run, self._batches = graph, channels, run, batches
        self._readers = [node for node in graph.nodes if mixes_channels(node)]
        sources = {node.inputs[0]: channels.of_tensor[node.inputs[0]] for node in self._readers}
        names = [name for name, its in sources.items() if len(its) <= _MOST_INPUTS and (its != FIXED).any()]
        self._products: dict[str, np.ndarray] = {}  # for each tensor, of each pair of its channels
        for images in batches:
            for name, tensor in run({}, images, names).items():
                rows = np.moveaxis(tensor, 1, 0).reshape(tensor.shape[1], -1).astype(float)
                self._products[name] = self._products.get(name, 0) + rows @ rows.T

    def weights(self, kept: np.ndarray) -> Weights:
        """Those that change when only the `kept` channels stay."""
        changed = {}
        for layer in self._readers:
            stays = kept[self._channels.of_tensor[layer.inputs[0]]]
            if not stays.all():
                changed[layer.params["weight"]] = weight = self._graph.param(layer, "weight").copy()
                by_input = np.moveaxis(weight, 1 - OUTPUT_CHANNEL_AXIS[layer.op], 0)  # a view
                if (products := self._products.get(layer.inputs[0])) is not None:
                    by_input[stays] += np.tensordot(_estimator(products, stays), by_input[~stays], 1)
                by_input[~stays] = 0
        return changed

    def prediction(self, kept: np.ndarray) -> np.ndarray:
        """For the first batch."""
        output = without_final_softmax(self._graph).outputs[0]
        return self._run(self.weights(kept), self._batches[0], [output])[output].astype(float)


def _estimator(products: np.ndarray, stays: np.ndarray) -> np.ndarray:
    """[kept, removed]: each removed channel as a weighted sum of the kept ones."""
    among_kept = products[np.ix_(stays, stays)]
    # By the mean, so that a channel which was all but silent on these images is not amplified.
    ridge = _RIDGE * (among_kept.diagonal().mean() or 1) * np.eye(len(among_kept))
    return np.linalg.solve(among_kept + ridge, products[np.ix_(stays, ~stays)]).astype(np.float32)
