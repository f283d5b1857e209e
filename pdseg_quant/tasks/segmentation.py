"""Semantic segmentation: a class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys.training import ONE_CHANNEL_LOSSES
from pdseg_quant.data.preprocessing import Preprocessing, resize_mask
from pdseg_quant.data.samples import EvalSamples, Sample, TrainSamples
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.metrics.confusion import ConfusionMatrix
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.tasks.losses import segmentation_loss
from pdseg_quant.tasks.task import Network, OverRanks
from pdseg_quant.tasks.tiling import predict_scores

LABEL = "label"
_PROBE_SIZE = (3072, 1536)  # large, and a multiple of every usual stride


class Segmentation:
    def __init__(self, cfg: Config) -> None:
        self._cfg = cfg
        self._preprocessing = Preprocessing.from_config(cfg)
        self.num_outputs = 1 if ONE_CHANNEL_LOSSES & set(cfg.SOLVER.LOSS) else cfg.DATASET.NUM_CLASSES

    def train_samples(self) -> TrainSamples:
        return TrainSamples(self._cfg)

    def eval_samples(self) -> EvalSamples:
        return EvalSamples(self._cfg)

    def loss(self, heads: Sequence[Value], ranks: OverRanks) -> Value:
        width, height = self._cfg.TRAIN_CROP_SIZE
        label = paddle.static.data(LABEL, [-1, height, width], "int64")
        return segmentation_loss(list(heads), label, self._cfg, ranks)

    def feed(self, batch: Sample) -> Sample:
        return {INPUT: batch["image"], LABEL: batch["label"].astype(np.int64)}

    def prediction_graph(self, graph: Graph) -> Graph:
        return prediction_graph(graph)

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray:
        def run(images: np.ndarray) -> np.ndarray:
            return network(np.stack([self._preprocessing.normalize(image) for image in images]))

        test = self._cfg.TEST
        return predict_scores(run, image, self._preprocessing, test.TILE_SIZE, test.TILE_OVERLAP)

    def new_tally(self) -> PixelTally:
        return PixelTally(self._cfg.DATASET.NUM_CLASSES, self._cfg.DATASET.IGNORE_INDEX)


def prediction_graph(graph: Graph) -> Graph:
    """The first head alone, at the image's size, with a score for every class."""
    graph = graph.computing(graph.outputs[:1])
    nodes = list(graph.nodes)
    full_size, channels = _size_and_channels(graph)
    if not full_size:
        attrs = {"mode": "bilinear", "align_corners": True}
        nodes.append(Node("full_size_scores", "resize", (nodes[-1].name,), attrs, like=INPUT))
    if channels == 1:
        # The softmax of [0, x] is [1 - sigmoid(x), sigmoid(x)].
        score = nodes[-1].name
        nodes.append(Node("background_score", "scale", (score,), {"scale": 0.0, "bias": 0.0}))
        nodes.append(Node("class_scores", "concat", ("background_score", score), {"axis": 1}))
    return replace(graph, nodes=tuple(nodes), outputs=(nodes[-1].name,))


def _size_and_channels(graph: Graph) -> tuple[bool, int]:
    """Whether the output always has the image's size, and its channels."""
    shapes = infer_shapes(graph, _PROBE_SIZE)
    output = shapes[graph.outputs[0]]
    return output[2:] == shapes[INPUT][2:], output[1]


class PixelTally:
    """A confusion matrix, and the cross-entropy summed over the pixels that it counts."""

    def __init__(self, classes: int, ignore_index: int) -> None:
        self._classes, self._ignore_index = classes, ignore_index
        self.totals = np.zeros(classes * classes + 1)  # float64 holds any count of pixels exactly

    @property
    def confusion(self) -> ConfusionMatrix:
        matrix = ConfusionMatrix(self._classes, self._ignore_index)
        matrix.counts = self.totals[:-1].astype(np.int64).reshape(self._classes, self._classes)
        return matrix

    @property
    def score(self) -> float:
        return float(self.confusion.mean_iou)

    def add(self, scores: np.ndarray, label: np.ndarray) -> None:
        if len(scores) == 1:
            scores = np.concatenate([np.zeros_like(scores), scores])
        label = resize_mask(label, (scores.shape[2], scores.shape[1]))  # a training head may be small
        matrix = self.confusion
        matrix.add(scores.argmax(axis=0), label)
        shifted = scores - scores.max(axis=0)
        own = np.take_along_axis(shifted, np.minimum(label, self._classes - 1)[None], axis=0)[0]
        losses = np.log(np.exp(shifted).sum(axis=0)) - own
        self.totals = np.append(matrix.counts, self.totals[-1] + losses[label != self._ignore_index].sum())

    def figures(self) -> dict[str, float]:
        matrix = self.confusion
        loss = self.totals[-1] / max(matrix.counts.sum(), 1)
        return {"loss": float(loss), "acc": float(matrix.accuracy), "mIoU": float(matrix.mean_iou)}

    def summary(self) -> list[str]:
        matrix = self.confusion
        iou, precision = (" ".join(f"{x:.4f}" for x in row) for row in (matrix.iou, matrix.precision))
        return [f"Category IoU: [{iou}]", f"Category Acc: [{precision}]", f"Kappa:{matrix.kappa:.4f}"]
