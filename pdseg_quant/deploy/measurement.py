"""One model's results over the samples so far: its score, and how it compares with the trained model."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.samples import has_label
from pdseg_quant.deploy.scoring import unit_length
from pdseg_quant.metrics.confusion import best_classes
from pdseg_quant.metrics.tally import new_tally

MIN_COSINE = 0.99  # two embeddings agree from here on
_STRAY_SHARE = 0.001  # a model that gives less to its other classes counts as predicting one


class Measurement:
    """A *decision* is a pixel's class, an image's or a clip's class, or an image's embedding."""

    def __init__(self, cfg: Config) -> None:
        self._cfg, self._labelled = cfg, False
        self.tally = new_tally(cfg)
        self.agreeing = self.compared = 0  # decisions
        self.worst_images: list[np.ndarray] = []  # the batch that agreed least
        self._worst_agreement = math.inf
        self._decisions_by_class: Counter[int] = Counter()
        self._lowest, self._highest = np.array(np.inf), np.array(-np.inf)  # for each output

    def add(
        self, samples: Sequence[Sample], scores: np.ndarray, expected: np.ndarray | None = None
    ) -> np.ndarray:
        """Count a batch, and return its decisions. `expected` holds the trained model's."""
        for sample, own in zip(samples, scores, strict=True):
            if has_label(sample, self._cfg):
                self.tally.add(own, sample)
                self._labelled = True
        others = (0, *range(2, scores.ndim))
        self._lowest = np.minimum(self._lowest, scores.min(others))
        self._highest = np.maximum(self._highest, scores.max(others))
        if self._cfg.TASK == "retrieval":
            decisions = unit_length(scores)
            same = np.sum(decisions * (decisions if expected is None else expected), axis=1) >= MIN_COSINE
        else:
            decisions = best_classes(scores[0]).ravel() if scores.ndim > 2 else scores.argmax(axis=1)
            self._decisions_by_class.update(dict(enumerate(np.bincount(decisions).tolist())))
            same = decisions == (decisions if expected is None else expected)
        self.agreeing += int(np.count_nonzero(same))
        self.compared += len(same)
        if (share := same.mean()) < self._worst_agreement:
            self._worst_agreement, self.worst_images = share, [sample["image"] for sample in samples]
        return decisions

    @property
    def agreement(self) -> float:
        return self.agreeing / self.compared

    @property
    def figures(self) -> dict[str, float]:
        """None of them, if no sample had a label."""
        return self.tally.figures() if self._labelled else {}

    @property
    def score(self) -> float | None:
        return self.figures.get(self.tally.headline)

    @property
    def constant(self) -> bool:
        """Whether every decision came from the same scores, or some score is no number."""
        size = np.maximum(np.abs(self._lowest), np.abs(self._highest)).max()
        return not np.isfinite(size) or (
            self.compared > 1 and (self._highest - self._lowest).max() <= 1e-5 * size
        )

    @property
    def one_class(self) -> bool:
        return max(self._decisions_by_class.values(), default=0) >= (1 - _STRAY_SHARE) * self.compared
