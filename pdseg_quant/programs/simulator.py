"""The eval Program: what a trained or frozen Graph computes, at any image size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.freeze import with_real_weights, with_rounded_biases
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.quantization.engines import engine_for
from pdseg_quant.programs.session import Session

_SIZES_KEPT = 8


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
        self._networks: dict[tuple[object, ...], Network] = {}  # the latest to run comes last

    def refresh(self) -> None:
        """Round the biases of the session's weights. Call it again whenever training has changed those."""
        current = replace(self._trained, weights=self._session.read(self._trained.weights))
        rounded = with_rounded_biases(current)
        biases = {key: array for key, array in rounded.weights.items() if key not in current.weights}
        self._session.write(biases)
        self.graph = replace(rounded, weights=self._trained.weights | biases)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """The first output for normalized NCHW images."""
        output = self.graph.outputs[0]
        return self.tensors(images, [output])[output]

    def tensors(
        self, images: np.ndarray, names: Sequence[str], given: Mapping[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """The named nodes' results. Whatever reads a tensor that is in `given` reads those values instead."""
        given = given or {}
        network = self._network((images.shape[3], images.shape[2]), tuple(given))
        feed = {INPUT: images} | {_given(name): array for name, array in given.items()}
        arrays = self._session.run(network.program, feed, [network.values[name] for name in names])
        return dict(zip(names, arrays, strict=True))

    def _network(self, size: tuple[int, int], given: tuple[str, ...]) -> Network:
        key = size, given
        self._networks[key] = self._networks.pop(key) if key in self._networks else self._build(size, given)
        if len(self._networks) > _SIZES_KEPT:
            oldest = self._networks.pop(next(iter(self._networks)))
            self._session.release(oldest.program, oldest.variables.keys() - self.graph.weights.keys())
        return self._networks[key]

    def _build(self, size: tuple[int, int], given: Sequence[str]) -> Network:
        with self._engine.ir():
            network = ForwardBuilder(self.graph, size, self._session).build()
            self._engine.for_evaluation(network)
        for name in given:
            with paddle_api.building(network.program):
                value = network.values[name]
                value.replace_all_uses_with(paddle.static.data(_given(name), value.shape))
        return network


def _given(name: str) -> str:
    return f"given/{name}"
