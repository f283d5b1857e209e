"""Runs each written file beside the trained model, and fails if it is another model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.measurement import Measurement
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, file_scorer, prediction_of, votes
from pdseg_quant.errors import RunError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.progress import track
from pdseg_quant.tasks.predictions import network_input

# Sees a sample, the trained model's prediction for it, and each file's.
Watcher = Callable[..., None]

# A barely trained network amplifies any rounding, so by default a file's scores may be this many times as
# far from the model's as a nudge to the input moves those.
_INSTABILITY_FACTOR = 2
_FAINTEST_SCORE = -60  # below the best one; a file's probabilities tell nothing of fainter ones


def threshold(min_agreement: float | None) -> float:
    return 0.95 if min_agreement is None else min_agreement


class Verifier:
    """Compares files with `trained`, the Graph as evaluation runs it: not folded, not frozen."""

    def __init__(self, trained: Graph, manifest: Manifest, cfg: Config) -> None:
        self._trained, self._manifest, self._cfg = trained, manifest, cfg
        self.simulator = Simulator(without_final_softmax(trained))
        self._prediction = prediction_of(manifest)
        self._simulate = self._prediction.normalizing(self.simulator)
        self.model = Measurement(cfg, self._prediction)

    def measure(
        self, runtimes: Sequence[Runtime], samples: VerificationSamples, watcher: Watcher | None = None
    ) -> list[Measurement]:
        """Each batch is simulated once, shown to every runtime, and let go."""
        manifest, prediction = self._manifest, self._prediction
        files = [(Measurement(self._cfg, prediction), file_scorer(runtime)) for runtime in runtimes]
        shown = track(
            range(len(samples)), "Verifying", unit="clips" if manifest.task == "video" else "images"
        )
        for places in batched(shown, prediction):
            with enough_memory(samples.describe(places[0]), prediction.memory_fix):
                batch = [samples[place] for place in places]
                expected = self.model.add(batch, self._simulate)
                found = [measurement.add(batch, scorer, expected) for measurement, scorer in files]
            if watcher:
                for row in zip(batch, expected, *found, strict=True):
                    watcher(*row)
        if self.model.constant:
            raise RunError(
                f"The output is constant: the trained model gives all {manifest.unit} the same scores, or "
                "some that are no numbers. Check its training log; a lower SOLVER.LR often helps."
            )
        return [measurement for measurement, _ in files]

    def check(self, runtime: Runtime, found: Measurement) -> str | None:
        """Raise if the file is another model. Return a warning if it is only as unstable as the model."""
        file, asked = f"{runtime.files[0].name} on {runtime.title}", self._cfg.FREEZE.MIN_AGREEMENT
        constant = found.constant and not self.model.one_class
        if found.agreement >= threshold(asked) and not constant:
            return None
        fault = (
            f"{file} agrees with the trained model on {found.agreement:.2%} of {self._manifest.unit}, "
            f"below {threshold(asked):.2%}."
        )
        if constant:
            fault = f"{file} gives a constant output, unlike the trained model."
        if layer := self._divergent_layer(runtime, found.worst_images):
            raise RunError(f"{fault} The first layer that diverges is '{layer}'.")
        if asked is None and not constant and self._is_as_unstable(runtime, found.worst_images):
            return (
                f"{fault} No layer diverges, and the model's own scores move about as much when 1% of its "
                "input changes by one grey level. Train it longer before you ship it."
            )
        raise RunError(
            f"{fault} No one layer diverges: small errors add up. Heed any warning above, train longer, or "
            "lower FREEZE.MIN_AGREEMENT."
        )

    def _divergent_layer(self, runtime: Runtime, images: list[np.ndarray]) -> str | None:
        batch = network_input(images, self._manifest.preprocessing)
        return first_divergent_layer(runtime, self._frozen, self._frozen_simulator.tensors, batch)

    def _is_as_unstable(self, runtime: Runtime, images: list[np.ndarray]) -> bool:
        rng, parts = np.random.default_rng(0), self._prediction.parts
        nudged = [image ^ (rng.integers(100, size=image.shape, dtype=np.uint8) == 0) for image in images]
        runs = (
            parts(self._simulate, images),
            parts(file_scorer(runtime), images),
            parts(self._simulate, nudged),
        )
        error = noise = 0.0  # squared
        for same_window in zip(*runs, strict=True):
            expected, found, moved = (self._comparable(part.scores) for part in same_window)
            error += float(np.square(found - expected).sum())
            noise += float(np.square(moved - expected).sum())
        return error <= _INSTABILITY_FACTOR**2 * noise

    def _comparable(self, scores: np.ndarray) -> np.ndarray:
        """Only what every file's output can tell of the scores."""
        if self._manifest.task == "retrieval":
            return scores
        if self._manifest.end_to_end:
            return votes(scores.argmax(axis=1), scores.shape[1])
        return np.maximum(scores - scores.max(axis=1, keepdims=True), _FAINTEST_SCORE)

    @cached_property
    def _frozen(self) -> Graph:
        return freeze(self._trained)

    @cached_property
    def _frozen_simulator(self) -> Simulator:
        return Simulator(self._frozen)
