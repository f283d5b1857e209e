"""Runs each written file beside the trained model, and fails if it is another model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.deploy.fidelity import Outputs, output_errors
from pdseg_quant.deploy.folder import graph_for
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.measurement import Measurement
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, file_scorer, prediction_of, scores_in, votes
from pdseg_quant.errors import RunError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.progress import track
from pdseg_quant.tasks.predictions import network_input

# Sees a sample, the trained model's prediction for it, and each file's.
Watcher = Callable[..., None]

# A barely trained network amplifies any rounding, so by default a file's scores may be this many times as
# far from the model's as a nudge to the input moves those.
_INSTABILITY_FACTOR = 2
_OUTPUT_ERROR = 0.05  # of an output's RMS; rounding the other way moves it less
_FAINTEST_SCORE = -60  # below the best one; a file's probabilities tell nothing of fainter ones


def threshold(min_agreement: float | None) -> float:
    return 0.95 if min_agreement is None else min_agreement


class Verifier:
    """Compares files with `trained`, the Graph as evaluation runs it: not folded, not frozen."""

    def __init__(self, trained: Graph, manifest: Manifest, cfg: Config) -> None:
        self._trained, self._manifest, self._cfg = trained, manifest, cfg
        self.simulator = Simulator(trained if manifest.interface else without_final_softmax(trained))
        self._prediction = prediction_of(manifest)
        self.model = Measurement(cfg, self._prediction)

    def measure(
        self, runtimes: Sequence[Runtime], samples: VerificationSamples, watcher: Watcher | None = None
    ) -> list[Measurement]:
        """Each batch is simulated once, shown to every runtime, and let go. A float model comes last."""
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
        if self.model.constant and not manifest.interface:  # a file's argmax may well be constant
            if manifest.quantized and not files[-1][0].constant:
                raise RunError(self._collapse())
            raise RunError(
                f"The output is constant: the trained model gives all {manifest.unit} the same scores, or "
                "some that are no numbers. Check its training log; a lower SOLVER.LR often helps."
            )
        return [measurement for measurement, _ in files]

    def check(self, runtime: Runtime, found: Measurement) -> str | None:
        """Raise if the file is another model. Return a warning if it is only as unstable as the model."""
        file, asked = f"{runtime.files[0].name} on {runtime.title}", self._cfg.FREEZE.MIN_AGREEMENT
        constant = found.constant and not (self.model.one_class or self.model.constant)
        if found.agreement >= threshold(asked) and not constant:
            return None
        fault = (
            f"{file} agrees with the trained model on {found.agreement:.2%} of {self._manifest.unit}, "
            f"below {threshold(asked):.2%}."
        )
        if constant:
            fault = f"{file} gives a constant output, unlike the trained model."
        if layer := self.divergent_layer(runtime, found.worst_images):
            raise RunError(f"{fault} The first layer that diverges is '{layer}'.")
        if asked is None and not constant and self._is_as_unstable(runtime, found.worst_images):
            return (
                f"{fault} No layer diverges, and the model's own scores move about as much when 1% of its "
                "input changes by one grey level. "
                + (
                    "Check that it is trained."
                    if self._manifest.interface
                    else "Train it longer before you ship it."
                )
            )
        raise RunError(
            f"{fault} No one layer diverges: small errors add up. Heed any warning above, "
            f"{'add images' if self._manifest.interface else 'train longer'}, or "
            "lower FREEZE.MIN_AGREEMENT."
        )

    def check_outputs(self, runtime: Runtime, found: Outputs, in_float: Outputs, images: np.ndarray) -> None:
        """Raise if an output behind the first is not the model's. `check` sees the first alone."""
        assert runtime.interface
        if len(runtime.interface.outputs) == 1:
            return
        errors, losses = (output_errors(self._outputs, each, images) for each in (found, in_float))
        for port, error, loss in [*zip(runtime.interface.outputs, errors, losses, strict=True)][1:]:
            if error > max(_OUTPUT_ERROR, _INSTABILITY_FACTOR * loss):
                layer = self.divergent_layer(runtime, [images[0]])
                raise RunError(
                    f"The output '{port.name}' of {runtime.files[0].name} on {runtime.title} differs from "
                    f"the trained model's by {error:.0%}."
                    + (f" The first layer that diverges is '{layer}'." if layer else "")
                )

    def _collapse(self) -> str:
        preprocessing = self._manifest.preprocessing
        batch = preprocessing.normalize_batch(network_input(self.model.worst_images, preprocessing))
        worst = ", ".join(f"'{name}'" for name in islice(layer_sensitivity(self._trained, [batch]), 3))
        return (
            f"The output is constant: the quantized model gives all {self._manifest.unit} the same scores, "
            f"unlike the float one. The layers most at fault are {worst}. Give them more bits with "
            "QUANT.LAYER_BITS or leave them in float; after training, a lower QUANT.LR often helps."
        )

    def _simulate(self, images: np.ndarray) -> np.ndarray:
        output = self.simulator(self._manifest.preprocessing.normalize_batch(images))
        return scores_in(output, images, self._manifest) if self._manifest.interface else output

    def _outputs(self, images: np.ndarray) -> list[np.ndarray]:
        names = self.simulator.graph.outputs
        tensors = self.simulator.tensors(self._manifest.preprocessing.normalize_batch(images), names)
        return [tensors[name] for name in names]

    def divergent_layer(self, runtime: Runtime, images: list[np.ndarray]) -> str | None:
        batch = network_input(images, self._manifest.preprocessing)
        frozen = graph_for(runtime, self._frozen)
        if runtime.interface and runtime.interface.batch:  # inner tensors of several runs cannot be joined
            batch = np.resize(batch, (runtime.interface.batch, *batch.shape[1:]))
        return first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, batch)

    def _is_as_unstable(self, runtime: Runtime, images: list[np.ndarray]) -> bool:
        rng, parts = np.random.default_rng(0), self._prediction.parts
        nudge = self._manifest.preprocessing.nudged
        nudged = [nudge(image, rng.integers(100, size=image.shape, dtype=np.uint8) == 0) for image in images]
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
        if not self._manifest.has_classes:
            return scores
        if self._manifest.end_to_end:
            return votes(scores.argmax(axis=1), scores.shape[1])
        return np.maximum(scores - scores.max(axis=1, keepdims=True), _FAINTEST_SCORE)

    @cached_property
    def _frozen(self) -> Graph:
        return freeze(self._trained, all_outputs=self._manifest.interface is not None)
