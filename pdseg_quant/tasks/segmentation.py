"""Semantic segmentation: a class for each pixel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys.training import ONE_CHANNEL_LOSSES
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.graph.core import INPUT, Graph, Node, Weights
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.metrics.tally import Tally, new_tally
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.tasks.losses.per_pixel import segmentation_losses
from pdseg_quant.tasks.task import Network, Objective, OverRanks
from pdseg_quant.tasks.tiling import predict_scores


class Segmentation:
    eval_batch_size = 1  # the images may differ in size
    calibration_batch_size = 8
    always_scores_training = False

    def __init__(self, cfg: Config) -> None:
        self._cfg = cfg
        self._preprocessing = Preprocessing.from_config(cfg)
        self.num_outputs = 1 if ONE_CHANNEL_LOSSES & set(cfg.SOLVER.LOSS) else cfg.DATASET.NUM_CLASSES
        self.label_shape: Sequence[int] = cfg.TRAIN_CROP_SIZE[::-1]

    def loss_weights(self) -> Weights:
        return {}

    def objective(
        self, heads: Sequence[Value], label: Value, weights: Mapping[str, Value], ranks: OverRanks
    ) -> Objective:
        return Objective(segmentation_losses(heads, label, self._cfg, ranks), heads[0])

    def soft_scores(self, head: Value) -> Value:
        return paddle.concat([paddle.zeros_like(head), head], axis=1) if head.shape[1] == 1 else head

    def prediction_graph(self, graph: Graph) -> Graph:
        """The first head alone, at the image's size, with a score for every class."""
        graph = graph.computing(graph.outputs[:1])
        nodes, shapes = list(graph.nodes), infer_shapes(graph, self._cfg.EVAL_CROP_SIZE)
        output = shapes[graph.outputs[0]]
        if output[2:] != shapes[INPUT][2:]:
            attrs = {"mode": "bilinear", "align_corners": True}
            nodes.append(Node("full_size_scores", "resize", (nodes[-1].name,), attrs, like=INPUT))
        if output[1] == 1:
            # The softmax of [0, x] is [1 - sigmoid(x), sigmoid(x)].
            score = nodes[-1].name
            nodes.append(Node("background_score", "scale", (score,), {"scale": 0.0, "bias": 0.0}))
            nodes.append(Node("class_scores", "concat", ("background_score", score), {"axis": 1}))
        return replace(graph, nodes=tuple(nodes), outputs=(nodes[-1].name,))

    def predict(self, network: Network, images: np.ndarray) -> np.ndarray:
        def run(padded: np.ndarray) -> np.ndarray:
            return network(self._preprocessing.normalize_batch(padded))

        (image,), test = images, self._cfg.TEST
        return predict_scores(run, image, self._preprocessing, test.TILE_SIZE, test.TILE_OVERLAP)[None]

    def training_tally(self) -> Tally:
        return new_tally(self._cfg)

    def describe(self, tally: Tally, finished: bool) -> str:
        """In legacy PaddleSeg's words."""
        figures = tally.figures()
        loss = "" if finished else f"loss={figures['loss']:.5f} "
        return f"{loss}acc={figures['acc']:.4f} IoU={figures['mIoU']:.4f} "
