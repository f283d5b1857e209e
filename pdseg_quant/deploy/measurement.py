"""One model's results over the samples so far: its score, and how it compares with the trained model."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.samples import has_label
from pdseg_quant.metrics.tally import new_tally
from pdseg_quant.tasks.predictions import Part, Prediction, Scorer

_STRAY_SHARE = 0.001  # a model that gives less to its other classes counts as predicting one


class Measurement:
    """A *decision* is a pixel's class, an image's or a clip's class, or an image's embedding."""

    def __init__(self, cfg: Config, prediction: Prediction) -> None:
        self._cfg, self._prediction, self._labelled = cfg, prediction, False
        self.tally = new_tally(cfg)
        self.agreeing = self.compared = 0  # decisions
        self.worst_images: list[np.ndarray] = []  # the batch that agreed least
        self._worst_agreement = math.inf
        self._decisions_by_class: Counter[int] = Counter()
        self._lowest, self._highest = np.array(np.inf), np.array(-np.inf)  # for each output

    def add(
        self, samples: Sequence[Sample], scorer: Scorer, expected: np.ndarray | None = None
    ) -> np.ndarray:
        """Run and count a batch, and return its predictions. `expected` holds the trained model's."""
        prediction, images = self._prediction, [sample["image"] for sample in samples]
        found = prediction.collect(self._counted(samples, prediction.parts(scorer, images)), images)
        self._decisions_by_class.update(prediction.class_counts(found))
        same = prediction.agree(found, found if expected is None else expected)
        self.agreeing += int(np.count_nonzero(same))
        self.compared += same.size
        if (share := same.mean()) < self._worst_agreement:
            self._worst_agreement, self.worst_images = share, images
        return found

    def _counted(self, samples: Sequence[Sample], parts: Iterator[Part]) -> Iterator[Part]:
        labelled = [has_label(sample, self._cfg) for sample in samples]
        self._labelled |= any(labelled)
        for part in parts:
            for sample, scores in compress(zip(samples, part.scores, strict=True), labelled):
                self.tally.add(scores, part.of(sample))
            others = (0, *range(2, part.scores.ndim))
            self._lowest = np.minimum(self._lowest, part.scores.min(others))
            self._highest = np.maximum(self._highest, part.scores.max(others))
            yield part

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
