"""Find a recipe whose exported file scores within a given drop of the float model's."""

from __future__ import annotations

import logging
import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.loading import flatten, on_device, with_overrides
from pdseg_quant.config.model_files import MODEL_FILE_DEFAULTS
from pdseg_quant.config.validation import DERIVED_KEYS
from pdseg_quant.data.fingerprint import fingerprint
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.deploy.folder import check_export_folder
from pdseg_quant.deploy.folder_scores import write_and_score
from pdseg_quant.engine.checkpoint import is_checkpoint, load_checkpoint, origin_of
from pdseg_quant.engine.inputs import Inputs
from pdseg_quant.engine.run_folder import FINAL, RunFolder
from pdseg_quant.engine.students import shipped_student, student_of
from pdseg_quant.engine.training_data import TrainingData
from pdseg_quant.errors import Interrupted, UserError
from pdseg_quant.folders import scratch_folder
from pdseg_quant.graph.core import Graph
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.metrics.tally import new_tally
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.progress import Progress
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.classes import CLASS_KEYS
from pdseg_quant.workflows.compression.inputs import input_warning
from pdseg_quant.workflows.compression.journal import CONFIG_HEADING, Journal
from pdseg_quant.workflows.compression.ladder import Recipe, ladder
from pdseg_quant.workflows.compression.setup import prepared, validation_halves
from pdseg_quant.workflows.export import export
from pdseg_quant.workflows.sources import model_digests
from pdseg_quant.workflows.train import train

log = logging.getLogger(__name__)

_FLOAT = "float"
_RANKING_BATCHES = 2
# These change no measurement, so a search may go on with other values.
_FREE_KEYS = (
    "RECIPE",
    "DATALOADER.",
    "TRAIN.MODEL_SAVE_DIR",
    "TRAIN.SNAPSHOT_",
    "TRAIN.KEEP_SNAPSHOTS",
    "FREEZE.SAVE_DIR",
    "FREEZE.FORMATS",
    "FREEZE.MIN_AGREEMENT",
    "FREEZE.VERIFY_",
    "FREEZE.REPORT_",
    *CLASS_KEYS,  # where they number the labels, the data's fingerprint has them
)


@dataclass(frozen=True)
class CompressResult:
    """Drops are in points of `metric`, and scores are fractions."""

    met: bool  # on both halves of the validation data
    recipe: str  # the first that fits, or else the best
    metric: str
    float_score: float  # on the held-out half, as are the next two
    score: float
    drop: float
    tries: dict[str, float]  # each recipe's drop on the half that chose
    out_of_time: bool
    folder: Path  # the export
    config: Path  # for `train_quant` and then `export_model`
    warnings: tuple[str, ...] = ()  # reasons to doubt the result, even if the target is met


@on_chosen_kernels
def compress(
    cfg: Config,
    *,
    max_drop: float,
    runtime: str = "onnx",
    budget_minutes: float | None = None,
    use_gpu: bool = False,
    use_mpio: bool = False,
) -> CompressResult:
    """Quantize TRAIN.PRETRAINED_MODEL_DIR and export the result, even if it misses the target.

    Called again with the same settings, it goes on where it stopped; `max_drop` and the budget may change.
    What was trained or scored on data that has changed since is done again.
    """
    if not math.isfinite(max_drop):
        raise UserError(f"--max_drop is in points of the score, such as 0.5 or 1, not {max_drop}.")
    if budget_minutes is not None and not budget_minutes >= 0:
        raise UserError(f"--budget_minutes must be at least 0, not {budget_minutes}.")
    deadline = time.monotonic() + 60 * (math.inf if budget_minutes is None else budget_minutes)
    cfg, network = prepared(on_device(cfg, use_gpu), runtime)
    check_export_folder(Path(cfg.FREEZE.SAVE_DIR), cfg)
    with (folder := RunFolder(cfg.TRAIN.MODEL_SAVE_DIR)).locked():
        search = _Search(cfg, network, folder, use_mpio)
        out_of_time = search.run(max_drop, deadline)
        return search.conclude(max_drop, out_of_time)


class _Search:
    def __init__(self, cfg: Config, network: Graph, folder: RunFolder, use_mpio: bool) -> None:
        self._cfg, self._network, self._use_mpio = cfg, network, use_mpio
        self._folder, self._runtime = folder.path, cfg.FREEZE.FORMATS[0]
        self._halves, self._metric = validation_halves(cfg), new_tally(cfg).headline
        subject = {key: value for key, value in flatten(cfg).items() if not key.startswith(_FREE_KEYS)} | {
            "--runtime": self._runtime,
            "the float model's SHA-256": origin_of(cfg.TRAIN.PRETRAINED_MODEL_DIR).sha256,
        }
        self._journal = Journal(folder, subject)
        self._data = TrainingData(cfg, train_samples(cfg))
        log.info(
            f"Compressing {cfg.TRAIN.PRETRAINED_MODEL_DIR} for {self._runtime} on {len(self._data.samples)} "
            f"training samples. {len(self._halves.choosing)} validation samples choose, and "
            f"{len(self._halves.held_out)} give the result. Saving to {folder.path}"
        )
        train_list, validation = (
            fingerprint(samples.rows, cfg.DATASET.CLASS_NAMES)
            for samples in (self._data.samples, eval_samples(cfg))
        )
        self._journal.begin(Inputs(train_list, validation, model_digests(cfg)))
        self._student = shipped_student(cfg)
        self._recipes: dict[str, Recipe] = {}  # by title, in the order of trying
        self._drops: dict[str, float] = {}
        self._warnings: list[str] = []

    def run(self, max_drop: float, deadline: float) -> bool:
        """Try recipes until one fits. Return whether the time ran out first."""
        in_float = self._score(_FLOAT, "choosing")
        log.info(
            f"The float model's {self._metric} on {self._runtime} is {100 * in_float:.2f}, on the half that "
            f"chooses ({len(self._halves.choosing)} validation samples)."
        )
        doubt = partial(input_warning, self._network, self._cfg, self._halves.choosing)
        if warning := self._journal.once("doubts", "input", doubt):
            log.warning(warning)
            self._warnings.append(warning)
        for recipe in ladder(self._cfg, self._network, self._worst_first):
            self._recipes[recipe.title] = recipe
            # The first try always runs, so that there is something to keep.
            limit = deadline - time.monotonic() if self._drops else math.inf
            if not is_checkpoint(self._run_folder(recipe.title) / FINAL) and not self._train(recipe, limit):
                return True
            drop = self._drops[recipe.title] = _points(in_float - self._score(recipe.title, "choosing"))
            log.info(f"Try {len(self._drops)}: {recipe.title}. The drop is {drop:.2f} points.")
            if len(self._drops) == 1:
                self._worst_first(recipe)
            if drop <= max_drop:
                break
        return False

    def conclude(self, max_drop: float, out_of_time: bool) -> CompressResult:
        best = min(self._drops, key=self._drops.__getitem__)
        cfg, config = self._recipes[best].cfg, self._journal.config
        in_float, score = self._score(_FLOAT, "held_out"), self._score(best, "held_out")
        self._journal.write_config(_reproducing(cfg, self._folder / "again").encode())
        trained = {"TEST.TEST_MODEL": self._run_folder(best) / FINAL, "TEST.STUDENT": self._student}
        report = export(with_overrides(cfg, trained))
        drop = _points(in_float - score)
        met = max(drop, self._drops[best]) <= max_drop
        result = CompressResult(
            met,
            best,
            self._metric,
            in_float,
            score,
            drop,
            self._drops,
            out_of_time,
            Path(report["folder"]),
            config,
            (*self._warnings, *report["quality_warnings"]),
        )
        self._journal.conclude({"max_drop": max_drop, **asdict(result)})
        return result

    def _train(self, recipe: Recipe, seconds: float) -> bool:
        """Whether it finished in time. If not, a later call goes on from the step that it reached."""
        if seconds <= 0:
            return False
        log.info(f"Trying {recipe.title}.")
        place = {"TRAIN.MODEL_SAVE_DIR": self._run_folder(recipe.title), "TRAIN.RESUME_MODEL_DIR": "auto"}
        began = time.monotonic()
        try:
            train(
                with_overrides(recipe.cfg, place), quantize=True, use_mpio=self._use_mpio, time_limit=seconds
            )
        except Interrupted:
            if time.monotonic() - began < seconds:
                raise
            return False
        return True

    def _score(self, title: str, half: str) -> float:
        def measure() -> float:
            cfg = with_overrides(self._cfg, {"FREEZE.FORMATS": [self._runtime]})
            graph = self._network if title == _FLOAT else self._trained(title)
            doing = f"Scoring {'the float model' if title == _FLOAT else title} on {self._runtime}"
            with scratch_folder() as scratch, Progress(doing):
                scores = write_and_score(graph, cfg, Path(scratch, "files"), getattr(self._halves, half))
            if (score := scores[self._runtime]) is None:
                raise UserError("Half of the validation data has no labels to score by. Label all of it.")
            return score

        return self._journal.once(half, title, measure)

    def _worst_first(self, recipe: Recipe) -> list[str]:
        def measure() -> dict[str, float]:
            with closing(self._data.calibration_images(_RANKING_BATCHES, "Ranking the layers")) as batches:
                errors = layer_sensitivity(self._trained(recipe.title), batches, self._cfg.DEVICE)
            log.info(f"The most sensitive layers are {', '.join(islice(errors, 5))}.")
            return errors

        return list(self._journal.once("sensitivity", recipe.title, measure))

    def _run_folder(self, title: str) -> Path:
        return self._journal.try_folder(list(self._recipes).index(title) + 1)

    def _trained(self, title: str) -> Graph:
        checkpoint = load_checkpoint(self._run_folder(title) / FINAL)
        return task_for(self._cfg).prediction_graph(student_of(checkpoint, self._student).graph)


def _points(difference: float) -> float:
    """Rounded, so that 5 mistakes more in 500 are 1 point and not a hair above."""
    return round(100 * difference, 9)


def _reproducing(cfg: Config, folder: Path) -> str:
    """The YAML of a recipe, with folders of its own so that running it overwrites nothing."""
    values = flatten(cfg) | {
        "TRAIN.MODEL_SAVE_DIR": str(folder / "quant"),
        "TEST.TEST_MODEL": str(folder / "quant" / FINAL),
        "FREEZE.SAVE_DIR": str(folder / "export"),
    }
    stated: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in values.items()
        if key not in DERIVED_KEYS
        and (value != KEYS[key].default_for(cfg.TASK) or key in MODEL_FILE_DEFAULTS)
    }
    return CONFIG_HEADING + yaml.safe_dump(
        stated, allow_unicode=True, sort_keys=False, default_flow_style=None
    )
