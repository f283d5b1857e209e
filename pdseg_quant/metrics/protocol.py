"""The further figures that PaddleSeg 2.x reports: Dice, and the area under the ROC curve."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pdseg_quant.data.preprocessing import resize_mask
from pdseg_quant.metrics.pixels import PixelTally

# The curve is drawn from a histogram of log-odds, so that no score is kept.
_BINS, _MOST_LOG_ODDS = 2**15, 16.0


class ProtocolTally(PixelTally):
    def __init__(self, classes: int, ignore_index: int, auc: bool) -> None:
        super().__init__(classes, ignore_index)
        # By class: how many of the other pixels, and of its own, fell in each bin.
        self._ranked = np.zeros((classes if auc else 0, 2, _BINS), np.int64)

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        super().add(scores, sample)
        if not len(self._ranked):
            return
        label = resize_mask(sample["label"], (scores.shape[2], scores.shape[1]))
        counted = label != self.confusion.ignore_index
        scores, label = scores[:, counted], label[counted]
        powers = np.exp(scores - scores.max(axis=0), dtype=np.float64)
        total, tiny = powers.sum(axis=0), np.finfo(np.float32).tiny
        for index, (own, counts) in enumerate(zip(powers, self._ranked, strict=True)):
            log_odds = np.log(own + tiny) - np.log(total - own + tiny)
            bins = ((log_odds / _MOST_LOG_ODDS + 1) * _BINS / 2).clip(0, _BINS - 1).astype(np.int64)
            counts += np.bincount(bins + _BINS * (label == index), minlength=2 * _BINS).reshape(2, _BINS)

    def figures(self) -> dict[str, float]:
        dice = self._dice[np.arange(len(self._dice)) != self.confusion.ignore_index]
        more = {"kappa": self.confusion.kappa, "dice": float(dice.mean())}
        return super().figures() | more | ({"auc_roc": self._auc()} if len(self._ranked) else {})

    def summary(self) -> list[str]:
        figures, recall = self.figures(), " ".join(f"{x:.4f}" for x in self.confusion.recall)
        # PaddleSeg's means count an ignored class as 0.
        figures |= {"mIoU": self.confusion.legacy_mean_iou, "dice": float(self._dice.mean())}
        names = {"mIoU": "mIoU", "acc": "Acc", "kappa": "Kappa", "dice": "Dice", "auc_roc": "Auc_roc"}
        line = " ".join(f"{title}: {figures[name]:.4f}" for name, title in names.items() if name in figures)
        return [*super().summary(), f"Category Recall: [{recall}]", f" {line}"]

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"ranked": self._ranked}

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        super().merge(state)
        self._ranked = self._ranked + state["ranked"]

    @property
    def _dice(self) -> np.ndarray:
        return 2 * self.confusion.iou / (1 + self.confusion.iou)

    def _auc(self) -> float:
        """Each class against the rest, averaged over the classes that occur."""
        areas = [
            own @ (others.cumsum() - others / 2) / (own.sum() * others.sum())
            for others, own in self._ranked.astype(float)
            if own.any() and others.any()
        ]
        return float(np.mean(areas)) if areas else 0.0
