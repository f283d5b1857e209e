"""Scoring a checkpoint on the validation list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.loading import on_device
from pdseg_quant.engine.evaluation import evaluate_network
from pdseg_quant.engine.interruption import Watchdog
from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.metrics.pixels import PixelTally
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import load_trained


@dataclass(frozen=True)
class Scores:
    """Fractions, not percentages."""

    score: float  # mIoU, top-1, or the first Recall@k
    figures: dict[str, float]


@dataclass(frozen=True)
class SegmentationScores(Scores):
    mean_iou: float
    accuracy: float
    kappa: float
    class_iou: np.ndarray
    class_precision: np.ndarray
    class_recall: np.ndarray
    confusion: np.ndarray  # [true class, predicted class]


@on_chosen_kernels
def evaluate(
    cfg: Config,
    *,
    convert: bool = False,
    expect_quantized: bool = False,
    not_quant_pattern: Sequence[str] = (),
    use_gpu: bool = False,
    use_mpio: bool = False,
) -> Scores:
    """Score TEST.TEST_MODEL as trained or, with `convert`, frozen as it ships. Ranks share the images."""
    cfg = on_device(cfg, use_gpu)
    ranks = Ranks(cfg.DEVICE)
    with Watchdog(cfg.TRAIN.RANK_TIMEOUT, ranks, by_heartbeat=True), ranks.failing_together():
        cfg, checkpoint = load_trained(cfg, not_quant_pattern)
        if expect_quantized and not checkpoint.graph.quantized:
            raise UserError(
                f"{cfg.TEST.TEST_MODEL} is a float model. Score it with `eval`, or quantize it with "
                "`train_quant`."
            )
    graph = task_for(cfg).prediction_graph(without_final_softmax(checkpoint.graph))
    network = Simulator(freeze(graph) if convert else graph, cfg.DEVICE, engine=cfg.QUANT.ENGINE)
    with Watchdog(cfg.TRAIN.RANK_TIMEOUT, ranks) as watchdog:
        tally = evaluate_network(network, cfg, ranks, use_mpio, watchdog.beat)
    figures = tally.figures()
    if not isinstance(tally, PixelTally):
        return Scores(figures[tally.headline], figures)
    matrix = tally.confusion
    overall, by_class = (
        (matrix.mean_iou, matrix.accuracy, matrix.kappa),
        (matrix.iou, matrix.precision, matrix.recall),
    )
    return SegmentationScores(matrix.mean_iou, figures, *overall, *by_class, matrix.counts)
