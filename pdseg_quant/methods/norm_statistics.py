"""PreciseBN: norm statistics measured for the weights as they stand, not averaged over past weights."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.graph.core import INPUT, Graph, Node, Weights
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.quantization.engines import engine_for
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.sync_norm import SyncNorm

_ROLES = ("mean", "variance")


def with_norm_momentum(graph: Graph, momentum: float | None) -> Graph:
    """None fixes the statistics, and 0 makes them those of the last batch."""
    nodes = (
        replace(node, attrs={**node.attrs, "momentum": momentum}) if follows_batches(node) else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def follows_batches(node: Node) -> bool:
    return node.op == "batch_norm" and node.attrs["momentum"] is not None


class NormEstimator:
    def __init__(
        self, graph: Graph, cfg: Config, session: Session, sync_norm: SyncNorm | None = None
    ) -> None:
        self._session = session
        self._norms = [node for node in graph.nodes if follows_batches(node)]
        engine = engine_for(cfg.QUANT.ENGINE, graph)
        with engine.ir():
            builder = ForwardBuilder(
                with_norm_momentum(graph, 0.0),
                cfg.TRAIN_CROP_SIZE,
                session,
                batch_statistics=True,
                sync_norm=sync_norm,
            )
            self._network = builder.build()
            engine.for_evaluation(self._network)

    def moments(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """The mean and the mean square of what goes into the norms, over batches of one size."""
        total, count = np.zeros(()), 0
        for images in batches:
            self._session.run(self._network.program, {INPUT: images})
            mean, variance = (
                np.concatenate([*self._statistics(role).values()], dtype=float) for role in _ROLES
            )
            total, count = total + np.stack([mean, variance + mean**2]), count + 1
        return total / count

    def statistics_for(self, moments: np.ndarray) -> Weights:
        mean, square = moments
        weights: Weights = {}
        for role, values in zip(_ROLES, (mean, np.maximum(square - mean**2, 0)), strict=True):
            earlier = self._statistics(role)
            ends = np.cumsum([array.size for array in earlier.values()])[:-1]
            weights.update(zip(earlier, np.split(values.astype(np.float32), ends), strict=True))
        return weights

    def _statistics(self, role: str) -> Weights:
        return self._session.read(node.params[role] for node in self._norms)
