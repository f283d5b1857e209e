"""Runs each written file beside the trained model, and fails if it is another model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.scoring import Scorer, best_classes, file_scorer, image_scores
from pdseg_quant.errors import RunError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.metrics.confusion import ConfusionMatrix
from pdseg_quant.programs.simulator import Simulator

_STRAY_PIXELS = 0.001  # a model that gives fewer to its other classes counts as predicting one


@dataclass
class Tally:
    """One model's results over the images so far."""

    confusion: ConfusionMatrix
    pixels_by_class: np.ndarray
    agreeing: int = 0
    varies: bool = False  # whether the scores differ from pixel to pixel
    worst_agreement: float = math.inf
    worst_image: np.ndarray = field(default_factory=lambda: np.empty(0))

    def add(self, sample: Sample, scores: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
        mask = best_classes(scores)
        self.varies = self.varies or bool((np.ptp(scores, axis=(1, 2)) > 1e-5 * np.abs(scores).max()).any())
        self.pixels_by_class += np.bincount(mask.ravel(), minlength=len(self.pixels_by_class))
        if "label" in sample:
            self.confusion.add(mask, sample["label"])
        agreeing = mask.size if expected is None else int(np.count_nonzero(mask == expected))
        self.agreeing += agreeing
        if agreeing / mask.size < self.worst_agreement:
            self.worst_agreement, self.worst_image = agreeing / mask.size, sample["image"]
        return mask

    @property
    def agreement(self) -> float:
        return self.agreeing / int(self.pixels_by_class.sum())

    @property
    def mean_iou(self) -> float | None:
        return self.confusion.mean_iou if self.confusion.counts.any() else None

    @property
    def one_class(self) -> bool:
        return bool(self.pixels_by_class.max() >= (1 - _STRAY_PIXELS) * self.pixels_by_class.sum())


class Verifier:
    """Compares files with `trained`, the Graph as evaluation runs it: not folded, not frozen."""

    def __init__(self, trained: Graph, manifest: Manifest, ignore_index: int) -> None:
        self._trained, self._manifest, self._ignore_index = trained, manifest, ignore_index
        self.model = self._new_tally()

    def measure(self, runtimes: Sequence[Runtime], samples: Iterable[Sample]) -> list[Tally]:
        """Each sample is simulated once, shown to every runtime, and let go."""
        manifest, simulator = self._manifest, Simulator(self._trained)
        scorers: list[Scorer] = [file_scorer(runtime) for runtime in runtimes]
        tallies = [self._new_tally() for _ in runtimes]
        for sample in samples:
            image = sample["image"]
            scores = image_scores(lambda images: simulator(manifest.normalized(images)), image, manifest)
            expected = self.model.add(sample, scores)
            for scorer, tally in zip(scorers, tallies, strict=True):
                tally.add(sample, image_scores(scorer, image, manifest), expected)
        if not self.model.varies:
            raise RunError(
                "The output is constant: the trained model gives every pixel the same scores, or none that "
                "is a number. Check its training log; a lower SOLVER.LR often helps."
            )
        return tallies

    def check(self, runtime: Runtime, tally: Tally, min_agreement: float) -> None:
        if np.count_nonzero(tally.pixels_by_class) == 1 and not self.model.one_class:
            fault = (
                f"gives a constant output, class {tally.pixels_by_class.argmax()}, unlike the trained model"
            )
        elif tally.agreement < min_agreement:
            fault = (
                f"agrees with the trained model on {tally.agreement:.2%} of pixels, "
                f"below FREEZE.MIN_AGREEMENT ({min_agreement:.2%})"
            )
        else:
            return
        raise RunError(f"{runtime.files[0].name} on {runtime.title} {fault}. {self._cause(runtime, tally)}")

    def _cause(self, runtime: Runtime, tally: Tally) -> str:
        frozen, (width, height) = freeze(self._trained), self._manifest.size
        images = self._manifest.preprocessing.pad(tally.worst_image)[None, :height, :width]
        if layer := first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, images):
            return f"The first layer that diverges is '{layer}'."
        return (
            "No layer diverges by more than rounding, so the model's best two classes are often that close. "
            "Train it longer, or lower FREEZE.MIN_AGREEMENT."
        )

    def _new_tally(self) -> Tally:
        classes = self._manifest.num_classes
        return Tally(ConfusionMatrix(classes, self._ignore_index), np.zeros(classes, np.int64))
