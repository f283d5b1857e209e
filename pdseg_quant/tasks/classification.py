"""Classification: a class for each image, or for each clip from the mean score of its frames (TSN)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pdseg_quant.config import Config
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.metrics.tally import Tally, new_tally
from pdseg_quant.tasks.losses.whole_image import cross_entropy
from pdseg_quant.tasks.predictions import Classes
from pdseg_quant.tasks.task import Objective, OverRanks, Value


class Classification:
    label_shape: Sequence[int] = ()
    always_scores_training = True

    def __init__(self, cfg: Config, segments: int = 1) -> None:
        self._cfg, self._segments = cfg, segments
        self._prediction = Classes(Preprocessing.from_config(cfg), segments)
        self.num_outputs = cfg.DATASET.NUM_CLASSES
        self.calibration_batch_size = max(self._prediction.batch_size, 8)

    def loss_weights(self) -> Weights:
        return {}

    def objective(
        self, heads: Sequence[Value], label: Value, weights: Mapping[str, Value], ranks: OverRanks
    ) -> Objective:
        solver, scores = self._cfg.SOLVER, self.soft_scores(heads[0])
        loss = cross_entropy(scores, label, solver.LABEL_SMOOTHING)
        return Objective({"softmax_loss": loss * solver.LOSS_WEIGHT.SOFTMAX_LOSS}, scores)

    def soft_scores(self, head: Value) -> Value:
        return head.reshape([-1, self._segments, head.shape[1]]).mean(axis=1)

    def prediction_graph(self, graph: Graph) -> Graph:
        return graph.computing(graph.outputs[:1])

    def prediction(self, graph: Graph) -> Classes:
        return self._prediction

    def training_tally(self) -> Tally:
        return new_tally(self._cfg)

    def describe(self, tally: Tally, finished: bool) -> str:
        # Retrieval's figures mean nothing before the whole gallery is in.
        figures = tally.figures() if finished else {}
        return "".join(f"{name}={value:.4f} " for name, value in figures.items())
