"""Retrieval: an embedding for each image. It trains as a classifier of identities, with a head of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys.training import MARGIN_HEADS
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.graph.core import Weights
from pdseg_quant.metrics.tally import Tally
from pdseg_quant.metrics.top_k import TopKTally
from pdseg_quant.tasks.classification import Classification
from pdseg_quant.tasks.losses import whole_image
from pdseg_quant.tasks.predictions import Embeddings
from pdseg_quant.tasks.task import Objective, OverRanks, Value

CENTRES = "loss.identity_centres"


class Retrieval(Classification):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        self._prediction = Embeddings(self._prediction.preprocessing, normalize=cfg.RETRIEVAL.NORMALIZE)
        self.num_outputs = cfg.MODEL.EMBEDDING_SIZE
        self._heads = [name for name in dict.fromkeys(cfg.SOLVER.LOSS) if name in MARGIN_HEADS]

    def loss_weights(self) -> Weights:
        shape = self.num_outputs, self._cfg.DATASET.NUM_CLASSES
        centres = random_stream(self._cfg.SEED).normal(0, self.num_outputs**-0.5, shape)
        return {CENTRES: centres.astype(np.float32)} if self._heads else {}

    def objective(
        self, heads: Sequence[Value], label: Value, weights: Mapping[str, Value], ranks: OverRanks
    ) -> Objective:
        solver, directions = self._cfg.SOLVER, whole_image.unit_length(heads[0], axis=1)
        cosines = directions @ whole_image.unit_length(weights[CENTRES], axis=0) if self._heads else None
        terms = {}
        for name in self._heads:
            scores = whole_image.with_margin(cosines, label, name, solver.MARGIN) * solver.MARGIN_SCALE
            terms[name] = whole_image.cross_entropy(scores, label, solver.LABEL_SMOOTHING)
        if "triplet_loss" in solver.LOSS:
            terms["triplet_loss"] = whole_image.hardest_triplets(directions, label, solver.TRIPLET_MARGIN)
        return Objective({name: terms[name] * solver.LOSS_WEIGHT[name.upper()] for name in terms}, cosines)

    def soft_scores(self, head: Value) -> Value:
        """Two networks' embeddings need not line up, so what they share is which images are alike."""
        return whole_image.similarities(whole_image.unit_length(head, axis=1)) * self._cfg.SOLVER.MARGIN_SCALE

    def training_tally(self) -> Tally:
        return TopKTally(self._cfg.DATASET.NUM_CLASSES)
