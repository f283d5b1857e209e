"""The train Programs: forward, quantizers, the loss, gradients, and the update."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from operator import add

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.graph.core import Graph
from pdseg_quant.paddle_api import Program, Value, backward, paddle
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.objective import build_objective
from pdseg_quant.programs.optimizer import LOSS_SCALE, Optimizer
from pdseg_quant.programs.precision import autocast
from pdseg_quant.programs.quantization.engines import engine_for
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.sync_norm import SyncNorm
from pdseg_quant.tasks.task import Task


@dataclass(frozen=True)
class TrainPrograms:
    gradients: Program  # runs once for each part of a batch
    update: Program  # runs once a step
    terms: dict[str, Value]  # of the loss
    scores: Value | None
    checksum: Value  # of the gradients so far: it is finite if they all are


def build_training(
    graph: Graph, optimizer: Optimizer, task: Task, cfg: Config, session: Session, ranks: Ranks
) -> TrainPrograms:
    sync_norm = SyncNorm.if_configured(cfg, ranks)
    engine, policies, mixed = engine_for(cfg.QUANT.ENGINE, graph), optimizer.policies, cfg.MODEL.FP16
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
        with autocast(network) if mixed else nullcontext(), paddle_api.building(network.program):
            terms, scores = build_objective(network, policies, task, cfg, ranks)
        with paddle_api.building(network.program):
            loss = reduce(add, terms.values())
            if ranks.count > 1:  # so that the sum of the ranks' gradients is their mean
                loss = loss / ranks.count
            if mixed:
                loss = loss * paddle.static.data(LOSS_SCALE, [])
            keys = list(policies)
            gradients = backward.gradients_as_completed(loss, [network.variables[key] for key in keys])
            checksums = optimizer.buckets.fill(((keys[index], each) for index, each in gradients), ranks)
            checksum = reduce(add, checksums)
        engine.after_backward(network, ranks.max)
    return TrainPrograms(network.program, optimizer.update_program(ranks, mixed), terms, scores, checksum)
