"""The train Programs: forward, quantizers, the task's loss, gradients, and the update."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.graph.core import Graph
from pdseg_quant.paddle_api import Program, Value
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.optimizer import Optimizer, Policy
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.sync_norm import SyncNorm
from pdseg_quant.quant.engines import engine_for
from pdseg_quant.tasks.task import Task


@dataclass(frozen=True)
class TrainPrograms:
    gradients: Program  # runs once for each part of a batch
    update: Program  # runs once a step
    loss: Value
    scores: Value  # of the head that predicts


def build_training(
    graph: Graph,
    policies: Mapping[str, Policy],
    optimizer: Optimizer,
    task: Task,
    cfg: Config,
    session: Session,
    ranks: Ranks,
) -> TrainPrograms:
    sync_norm = SyncNorm(ranks) if cfg.TRAIN.SYNC_BATCH_NORM and ranks.count > 1 else None
    engine = engine_for(cfg.QUANT.ENGINE, graph)
    with engine.ir():
        network = ForwardBuilder(
            graph,
            cfg.TRAIN_CROP_SIZE,
            session,
            batch_statistics=True,
            dropout=True,
            trainable=policies,
            sync_norm=sync_norm,
        ).build()
        engine.before_backward(network)
        with paddle_api.building(network.program):
            loss = task.loss(network.outputs, ranks)
            gradients = paddle_api.gradients(loss, [network.variables[key] for key in policies])
            if sync_norm:
                sync_norm.complete_backward()
            optimizer.accumulate(dict(zip(policies, gradients, strict=True)))
        engine.after_backward(network, ranks.max)
    return TrainPrograms(network.program, optimizer.update_program(ranks), loss, network.outputs[0])
