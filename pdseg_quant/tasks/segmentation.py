"""Semantic segmentation: a class for each pixel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pdseg_quant.config import Config
from pdseg_quant.config.keys.training import ONE_CHANNEL_LOSSES
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.graph.heads import per_pixel_scores
from pdseg_quant.metrics.pixels import PixelTally
from pdseg_quant.metrics.tally import Tally, new_tally
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.tasks.losses.heads import head_losses
from pdseg_quant.tasks.losses.per_pixel import segmentation_losses
from pdseg_quant.tasks.predictions import Masks
from pdseg_quant.tasks.protocol import following
from pdseg_quant.tasks.sides import size_multiple
from pdseg_quant.tasks.task import Objective, OverRanks


class Segmentation:
    calibration_batch_size = 8
    always_scores_training = False

    def __init__(self, cfg: Config) -> None:
        self._cfg = cfg
        self.num_outputs = 1 if ONE_CHANNEL_LOSSES & set(cfg.SOLVER.LOSS) else cfg.DATASET.NUM_CLASSES
        self.label_shape: Sequence[int] = cfg.TRAIN_CROP_SIZE[::-1]

    def loss_weights(self) -> Weights:
        return {}

    def objective(
        self, heads: Sequence[Value], label: Value, weights: Mapping[str, Value], ranks: OverRanks
    ) -> Objective:
        cfg, (scores, *others) = self._cfg, heads
        place = cfg.MODEL.PREDICTING_HEAD
        heads = [*others[:place], scores, *others[place:]]  # in the network's order, as the losses are
        if losses := cfg.SOLVER.HEAD_LOSSES:
            terms = head_losses(heads, label, losses, cfg.MODEL.MULTI_LOSS_WEIGHT, cfg.DATASET.IGNORE_INDEX)
            return Objective(terms, scores)
        return Objective(segmentation_losses(heads, label, cfg, ranks), scores)

    def soft_scores(self, head: Value) -> Value:
        return paddle.concat([paddle.zeros_like(head), head], axis=1) if head.shape[1] == 1 else head

    def prediction_graph(self, graph: Graph) -> Graph:
        return per_pixel_scores(graph, self._cfg.EVAL_CROP_SIZE)

    def prediction(self, graph: Graph) -> Masks:
        cfg, multiple = self._cfg, size_multiple(graph, self._cfg.EVAL_CROP_SIZE)
        masks = Masks(
            Preprocessing.from_config(cfg),
            cfg.DATASET.NUM_CLASSES,
            cfg.TEST.TILE_SIZE,
            cfg.TEST.TILE_OVERLAP,
            fixed_size=multiple is None,
            size_multiple=multiple or (),
        )
        return following(masks, cfg.TEST.PROTOCOL)

    def training_tally(self) -> Tally:
        return new_tally(self._cfg)

    def describe(self, tally: Tally, finished: bool) -> str:
        """In legacy PaddleSeg's words."""
        assert isinstance(tally, PixelTally)
        figures = tally.figures()
        loss = "" if finished else f"loss={figures['loss']:.5f} "
        return f"{loss}acc={figures['acc']:.4f} IoU={tally.confusion.legacy_mean_iou:.4f} "
