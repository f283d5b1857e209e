"""Runs each written file beside the trained model, and fails if it is another model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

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
# A barely trained network amplifies any rounding, so by default a file may differ from it on this many
# times the pixels on which it is undecided.
_INSTABILITY_FACTOR = 2


def threshold(min_agreement: float | None) -> float:
    return 0.95 if min_agreement is None else min_agreement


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
        self._simulator = Simulator(trained)
        self.model = self._new_tally()

    def measure(self, runtimes: Sequence[Runtime], samples: Iterable[Sample]) -> list[Tally]:
        """Each sample is simulated once, shown to every runtime, and let go."""
        manifest = self._manifest
        scorers: list[Scorer] = [file_scorer(runtime) for runtime in runtimes]
        tallies = [self._new_tally() for _ in runtimes]
        for sample in samples:
            image = sample["image"]
            expected = self.model.add(sample, self._simulated(image))
            for scorer, tally in zip(scorers, tallies, strict=True):
                tally.add(sample, image_scores(scorer, image, manifest), expected)
        if not self.model.varies:
            raise RunError(
                "The output is constant: the trained model gives every pixel the same scores, or none that "
                "is a number. Check its training log; a lower SOLVER.LR often helps."
            )
        return tallies

    def check(self, runtime: Runtime, tally: Tally, min_agreement: float | None) -> str | None:
        """Raise if the file is another model. Return a warning if it is only as unstable as the model."""
        file, needed = f"{runtime.files[0].name} on {runtime.title}", threshold(min_agreement)
        constant = np.count_nonzero(tally.pixels_by_class) == 1 and not self.model.one_class
        if tally.agreement >= needed and not constant:
            return None
        fault = (
            f"{file} agrees with the trained model on {tally.agreement:.2%} of pixels, below {needed:.2%}."
        )
        if constant:
            fault = f"{file} gives a constant output, unlike the trained model."
        if layer := self._divergent_layer(runtime, tally.worst_image):
            raise RunError(f"{fault} The first layer that diverges is '{layer}'.")
        if min_agreement is None and not constant:
            unstable = self._instability(tally.worst_image)
            if 1 - tally.worst_agreement <= _INSTABILITY_FACTOR * unstable:
                return (
                    f"{fault} No layer diverges, but the model itself is undecided on {unstable:.0%} of a "
                    "mask. Train it longer before you ship it."
                )
        raise RunError(
            f"{fault} No one layer diverges: small errors add up. Heed any warning above, train longer, or "
            "lower FREEZE.MIN_AGREEMENT."
        )

    def _divergent_layer(self, runtime: Runtime, image: np.ndarray) -> str | None:
        width, height = self._manifest.size
        images = self._manifest.preprocessing.pad(image)[None, :height, :width]
        return first_divergent_layer(runtime, self._frozen, self._frozen_simulator.tensors, images)

    def _instability(self, image: np.ndarray) -> float:
        """The share of pixels whose class is a tie, or changes when 1% of the input moves by one level."""
        scores = self._simulated(image)
        nudged = self._simulated(image ^ (np.random.default_rng(0).random(image.shape) < 0.01))
        tied = np.count_nonzero(np.isclose(scores, scores.max(axis=0)), axis=0) > 1
        return float(np.mean(tied | (best_classes(scores) != best_classes(nudged))))

    def _simulated(self, image: np.ndarray) -> np.ndarray:
        manifest = self._manifest
        return image_scores(lambda images: self._simulator(manifest.normalized(images)), image, manifest)

    @cached_property
    def _frozen(self) -> Graph:
        return freeze(self._trained)

    @cached_property
    def _frozen_simulator(self) -> Simulator:
        return Simulator(self._frozen)

    def _new_tally(self) -> Tally:
        classes = self._manifest.num_classes
        return Tally(ConfusionMatrix(classes, self._ignore_index), np.zeros(classes, np.int64))
