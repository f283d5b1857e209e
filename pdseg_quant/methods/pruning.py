"""Pruning as the config asks for it, with the network run in Paddle."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.graph.pruning.widths import prune
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.simulator import Simulator


def prune_on_images(graph: Graph, cfg: Config, batches: Sequence[np.ndarray]) -> Graph:
    session = Session(cfg.DEVICE)
    session.write(graph.weights)
    simulator = Simulator(graph, sharing=session, engine=cfg.QUANT.ENGINE)

    def run(changed: Weights, images: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        session.write(changed)
        tensors = simulator.tensors(images, names)
        session.write({key: graph.weights[key] for key in changed})
        return tensors

    shares = {"ratio": cfg.PRUNE.RATIO, "flops_ratio": cfg.PRUNE.FLOPS_RATIO}
    return prune(graph, cfg.PRUNE.CRITERION, cfg.EVAL_CROP_SIZE, run, batches, **shares)
