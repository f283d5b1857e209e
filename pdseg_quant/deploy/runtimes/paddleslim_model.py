"""The Paddle model that PaddleSlim's own `convert` makes, for QUANT.ENGINE paddleslim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdseg_quant.deploy.runtimes.paddle_inference import PaddleInference
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.freeze import with_real_weights
from pdseg_quant.paddle_api import old_ir, paddle
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.quantization.paddleslim_engine import PaddleSlimEngine
from pdseg_quant.programs.session import Session


class PaddleSlimModel(PaddleInference):
    """Like legacy's, it takes only EVAL_CROP_SIZE."""

    title = "Paddle Inference, from PaddleSlim"

    def write(self, graph: Graph) -> None:
        softmax = Node("probabilities", "softmax", graph.outputs, {"axis": 1})
        graph = with_real_weights(replace(graph, nodes=(*graph.nodes, softmax), outputs=(softmax.name,)))
        engine, session = PaddleSlimEngine(), Session()
        with engine.ir(), paddle.static.scope_guard(session.scope):
            network = ForwardBuilder(graph, self.manifest.size, session).build()
            engine.for_evaluation(network)
            model, parameters = old_ir.serialize(network.program, INPUT, network.outputs[0].name)
        self._variables = {name: value.name for name, value in network.values.items()}
        self.files[0].write_bytes(model)
        self.files[1].write_bytes(parameters)

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        quantized = {
            name: f"{self._variables[name]}.quantized.dequantized" for name in names if name.endswith(".q")
        }
        return super().tensors(batch, [quantized.get(name, self._variables[name]) for name in names])
