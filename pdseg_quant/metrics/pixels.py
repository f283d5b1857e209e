"""Running scores for segmentation."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pdseg_quant.data.preprocessing import resize_mask
from pdseg_quant.metrics.confusion import ConfusionMatrix, best_classes


class PixelTally:
    """A confusion matrix, and the cross-entropy summed over the pixels that it counts."""

    headline = "mIoU"

    def __init__(self, classes: int, ignore_index: int) -> None:
        self.confusion = ConfusionMatrix(classes, ignore_index)
        self._loss = 0.0

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        if len(scores) == 1:
            scores = np.concatenate([np.zeros_like(scores), scores])
        label = resize_mask(sample["label"], (scores.shape[2], scores.shape[1]))  # a head may be small
        self.confusion.add(best_classes(scores), label)
        best = scores.max(axis=0)
        own = np.take_along_axis(scores, np.minimum(label, len(scores) - 1)[None], axis=0)[0]
        # Plane by plane, so that no copy of all the scores is made.
        losses = np.log(sum(np.exp(plane - best) for plane in scores)) - (own - best)
        self._loss += float(losses[label != self.confusion.ignore_index].sum())

    def figures(self) -> dict[str, float]:
        matrix = self.confusion
        loss = self._loss / max(int(matrix.counts.sum()), 1)
        return {"loss": loss, "acc": matrix.accuracy, "mIoU": matrix.mean_iou}

    def summary(self) -> list[str]:
        matrix = self.confusion
        iou, precision = (" ".join(f"{x:.4f}" for x in row) for row in (matrix.iou, matrix.precision))
        lines = [f"Category IoU: [{iou}]", f"Category Acc: [{precision}]", f"Kappa:{matrix.kappa:.4f}"]
        if matrix.ignore_index < len(matrix.counts):
            lines.append(
                f"mIoU without the ignored class {matrix.ignore_index}: {matrix.mean_iou:.4f} "
                f"(legacy PaddleSeg counts it as 0, and gives {matrix.legacy_mean_iou:.4f})"
            )
        return lines

    def state(self) -> dict[str, np.ndarray]:
        return {"counts": self.confusion.counts, "loss": np.array([self._loss])}

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        self.confusion.counts = self.confusion.counts + state["counts"]
        self._loss += state["loss"].item()
