"""Running scores for classifying images and clips."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np


def place_of(label: int, scores: np.ndarray) -> int:
    """How many classes come before `label`. Of equal scores the lower class is first, as for `argmax`."""
    return int((scores[:label] >= scores[label]).sum() + (scores[label:] > scores[label]).sum())


class TopKTally:
    """Every labelled sample weighs the same. Those without a label are left out."""

    headline = "top1"

    def __init__(self, classes: int) -> None:
        self._counts = np.zeros((classes, 3), np.int64)  # of each class: samples, top-1 hits, top-5 hits
        self._loss = 0.0

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        if (label := int(sample["label"])) < 0:
            return
        place = np.inf if np.isnan(scores).any() else place_of(label, scores)
        self._counts[label] += (1, place < 1, place < 5)
        shifted = scores.astype(np.float64) - scores.max()
        self._loss += float(np.log(np.exp(shifted).sum()) - shifted[label])

    @property
    def recall(self) -> np.ndarray:
        """The top-1 accuracy of each class; 0 for one that is absent."""
        return self._counts[:, 1] / np.maximum(self._counts[:, 0], 1)

    def figures(self) -> dict[str, float]:
        samples, top1, top5 = self._counts.sum(axis=0).tolist()
        totals = {"loss": self._loss, "top1": top1, "top5": top5}
        return {name: total / max(samples, 1) for name, total in totals.items()}

    def summary(self) -> list[str]:
        present = self._counts[:, 0] > 0
        if not present.any():
            return ["No sample has a label, so nothing was scored."]
        return [f"Mean top-1 of the {present.sum()} classes present: {self.recall[present].mean():.4f}"]

    def state(self) -> dict[str, np.ndarray]:
        return {"counts": self._counts.copy(), "loss": np.array([self._loss])}

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        self._counts += state["counts"]
        self._loss += state["loss"].item()
