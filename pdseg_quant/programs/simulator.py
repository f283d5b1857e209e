"""The eval Program: what a trained or frozen Graph computes, at any image size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.freeze import with_real_weights, with_rounded_biases
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.engines import engine_for
from pdseg_quant.quant.network import Network


class Simulator:
    def __init__(
        self, graph: Graph, device: str = "cpu", sharing: Session | None = None, engine: str = "native"
    ) -> None:
        """With `sharing`, run on the weights in that session, as training leaves them, not on the Graph's."""
        self._engine = engine_for(engine, graph)
        self._trained = with_real_weights(graph)
        self._session = sharing or Session(device)
        if sharing is None:
            self._session.write(self._trained.weights)
        self.refresh()
        self._network = lru_cache(maxsize=8)(self._build)

    def refresh(self) -> None:
        """Round the biases of the session's weights. Call it again whenever training has changed those."""
        current = replace(self._trained, weights=self._session.read(self._trained.weights))
        rounded = with_rounded_biases(current)
        biases = {key: array for key, array in rounded.weights.items() if key not in current.weights}
        self._session.write(biases)
        self._graph = replace(rounded, weights=self._trained.weights | biases)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """The first output for normalized NCHW images."""
        output = self._graph.outputs[0]
        return self.tensors(images, [output])[output]

    def tensors(self, images: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        network = self._network((images.shape[3], images.shape[2]))
        arrays = self._session.run(network.program, {INPUT: images}, [network.values[name] for name in names])
        return dict(zip(names, arrays, strict=True))

    def _build(self, size: tuple[int, int]) -> Network:
        with self._engine.ir():
            network = ForwardBuilder(self._graph, size, self._session).build()
            self._engine.for_evaluation(network)
        return network
