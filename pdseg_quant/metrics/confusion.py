"""Segmentation scores, all from one confusion matrix."""

from __future__ import annotations

import numpy as np


def best_classes(scores: np.ndarray) -> np.ndarray:
    """`scores.argmax(0)` as uint8, plane by plane: NumPy's own takes longer than a small network."""
    best = scores.max(axis=0)
    labels, undecided = np.zeros(best.shape, np.uint8), np.ones(best.shape, bool)
    for plane in scores[:-1]:
        undecided &= plane != best
        labels += undecided
    return labels


class ConfusionMatrix:
    """`counts[label, prediction]`. Scores are fractions; a class that is absent scores 0."""

    def __init__(self, classes: int, ignore_index: int) -> None:
        self.ignore_index = ignore_index
        self.counts = np.zeros((classes, classes), np.int64)

    def add(self, prediction: np.ndarray, label: np.ndarray) -> None:
        if prediction.shape != label.shape:
            raise ValueError(f"The prediction is {prediction.shape}, but the label is {label.shape}.")
        scored = label != self.ignore_index
        cells = np.ravel_multi_index((label[scored], prediction[scored]), self.counts.shape)
        self.counts = self.counts + np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / max(self.counts.sum(), 1))

    @property
    def iou(self) -> np.ndarray:
        return self._hits_among(self.counts.sum(0) + self.counts.sum(1) - self.counts.diagonal())

    @property
    def mean_iou(self) -> float:
        """Of the classes that are not ignored."""
        return float(self.iou[np.arange(len(self.counts)) != self.ignore_index].mean())

    @property
    def legacy_mean_iou(self) -> float:
        """Legacy PaddleSeg's, in which an ignored class counts as 0."""
        return float(self.iou.mean())

    @property
    def precision(self) -> np.ndarray:
        """What the legacy log calls Category Acc."""
        return self._hits_among(self.counts.sum(0))

    @property
    def recall(self) -> np.ndarray:
        return self._hits_among(self.counts.sum(1))

    @property
    def kappa(self) -> float:
        """Cohen's kappa; 0 where chance alone would get every pixel right."""
        shares = self.counts / max(self.counts.sum(), 1)  # products of counts would overflow
        chance = float(shares.sum(0) @ shares.sum(1))
        return (self.accuracy - chance) / (1 - chance) if chance < 1 else 0.0

    def _hits_among(self, totals: np.ndarray) -> np.ndarray:
        return self.counts.diagonal() / np.maximum(totals, 1)
