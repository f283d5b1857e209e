"""The state that a run starts from: fresh, pretrained, or resumed. Rank 0 works it out for all."""

from __future__ import annotations

import logging
import uuid
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.sampler import epoch_batches
from pdseg_quant.engine.checkpoint import (
    Checkpoint,
    is_checkpoint,
    load_checkpoint,
    origin_of,
    read_manifest,
    save_checkpoint,
)
from pdseg_quant.engine.hooks.saving import BestModel
from pdseg_quant.engine.run_folder import BEST, RunFolder
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.programs.calibration import calibrate
from pdseg_quant.programs.tracing import trace_model
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.task import Task
from pdseg_quant.workflows.pretrained import INPUT_KEYS, holds_checkpoints, with_pretrained

log = logging.getLogger(__name__)

_CALIBRATION_BATCH_SIZE = 8  # whatever the number of ranks, so that the ranges do not depend on it
# A change to one of these would make the saved weights, optimizer state or position mean something else.
_FIXED_ON_RESUME = (
    "TASK",
    "SEED",
    "BATCH_SIZE",
    "DATASET.NUM_CLASSES",
    "SOLVER.OPTIMIZER",
    "MODEL.",
    *INPUT_KEYS,
)
_FREE_ON_RESUME = ("MODEL.PRETRAINED_BACKBONE", "QUANT.LR", "QUANT.NUM_EPOCHS", "QUANT.CALIBRATION_BATCHES")


def starting_point(cfg: Config, task: Task, folder: RunFolder, quantize: bool) -> Checkpoint:
    samples = len(task.train_samples())
    if samples < cfg.BATCH_SIZE:
        raise UserError(
            f"BATCH_SIZE is {cfg.BATCH_SIZE}, but the training list has {samples} images. Lower it."
        )
    found = _checkpoint_to_resume(cfg.TRAIN.RESUME_MODEL_DIR, folder)
    folder.check_belongs_to(found[1].run_id if found else "")
    if found is None:
        return _fresh(cfg, task, samples, quantize)
    source, saved = found
    resumed = _resumed(saved, source, cfg, task, samples, quantize)
    log.info(f"Resuming from {source}, after step {saved.step}.")
    return _with_best_model(resumed, source, folder)


def _fresh(cfg: Config, task: Task, samples: int, quantize: bool) -> Checkpoint:
    model = trace_model(cfg, task.num_outputs)
    graph = place_quantizers(model.graph, QuantSettings.from_config(cfg.QUANT)) if quantize else model.graph
    graph = with_pretrained(graph, model.legacy_names, cfg)
    source = cfg.TRAIN.PRETRAINED_MODEL_DIR
    return Checkpoint(
        cfg,
        _calibrated(graph, cfg, task) if quantize else graph,
        model.policies,
        run_id=uuid.uuid4().hex,
        step=Schedule(cfg.SOLVER, samples, cfg.BATCH_SIZE).first_step,
        samples=samples,
        origin=origin_of(source) if quantize and source and _is_float_checkpoint(source) else None,
    )


def _is_float_checkpoint(source: str) -> bool:
    if not is_checkpoint(source):
        return False
    return not Graph.from_json(read_manifest(Path(source))["graph"], {}).quantized


def _calibrated(graph: Graph, cfg: Config, task: Task) -> Graph:
    samples, size = task.train_samples(), min(cfg.BATCH_SIZE, _CALIBRATION_BATCH_SIZE)
    tickets = (batch for epoch in count(1) for batch in epoch_batches(len(samples), size, cfg.SEED, epoch))
    chosen = islice(tickets, cfg.QUANT.CALIBRATION_BATCHES)
    log.info(f"Calibrating activation ranges on {cfg.QUANT.CALIBRATION_BATCHES} batches.")
    with closing(read_batches(samples, chosen, workers=1, processes=False, buffer=size)) as batches:
        return calibrate(
            graph, (batch["image"] for batch in batches), batch_statistics=True, device=cfg.DEVICE
        )


def _checkpoint_to_resume(choice: str, folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    if choice.lower() == "auto":
        return folder.newest_whole()
    if choice and Path(choice).exists() and not holds_checkpoints(choice):
        raise UserError(
            f"TRAIN.RESUME_MODEL_DIR {choice} is not a pdseg-quant checkpoint. To carry on from legacy "
            "weights, give it as TRAIN.PRETRAINED_MODEL_DIR and set SOLVER.BEGIN_EPOCH to the next epoch."
        )
    return (Path(choice), load_checkpoint(choice, with_optimizer=True)) if choice else None


def _resumed(
    saved: Checkpoint, source: Path, cfg: Config, task: Task, samples: int, quantize: bool
) -> Checkpoint:
    if quantize and not cfg.QUANT.NOT_QUANT_PATTERN:
        cfg = with_overrides(cfg, {"QUANT.NOT_QUANT_PATTERN": saved.cfg.QUANT.NOT_QUANT_PATTERN})
    then, now = flatten(saved.cfg), flatten(cfg)
    changed = {key: f"{key} was {then[key]} and is now {now[key]}" for key in now if then[key] != now[key]}
    fixed = (*_FIXED_ON_RESUME, "QUANT.") if quantize else _FIXED_ON_RESUME
    conflicts = [changed[key] for key in changed if key.startswith(fixed) and key not in _FREE_ON_RESUME]
    if saved.graph.quantized != quantize:
        conflicts.append(f"it was made by {'train_quant' if saved.graph.quantized else 'train'}")
    if (
        infer_shapes(saved.graph, cfg.TRAIN_CROP_SIZE)[saved.graph.outputs[0]][1] != task.num_outputs
        and not conflicts
    ):
        conflicts.append(changed["SOLVER.LOSS"])
    if saved.samples != samples:
        conflicts.append(f"the training list had {saved.samples} images and now has {samples}")
    if saved.step > Schedule(cfg.SOLVER, samples, cfg.BATCH_SIZE).total_steps and not conflicts:
        conflicts.append(f"it is past SOLVER.NUM_EPOCHS, which is {cfg.SOLVER.NUM_EPOCHS}")
    if conflicts:
        raise UserError(
            f"Cannot resume {source}: {'; '.join(conflicts)}. Restore the settings, or start a new run from "
            "its weights with TRAIN.PRETRAINED_MODEL_DIR."
        )
    for key, change in changed.items():
        if key.startswith(("SOLVER.", "AUG.", "TRAIN_CROP_SIZE")):
            log.info(f"{change}.")
    return replace(saved, cfg=cfg)


def _with_best_model(resumed: Checkpoint, source: Path, folder: RunFolder) -> Checkpoint:
    """The score to beat is that of this folder's best model, which may be newer than the checkpoint."""
    best, beside = folder.path / BEST, source.parent / BEST
    if not best.exists() and is_checkpoint(beside):
        earlier = load_checkpoint(beside, with_optimizer=True)
        if earlier.run_id == resumed.run_id and earlier.step <= resumed.step:
            save_checkpoint(earlier, best)
    name = BestModel.__name__
    state = {"due": False, **resumed.hooks.get(name, {}), "best": _best_score(best)}
    return replace(resumed, hooks={**resumed.hooks, name: state})


def _best_score(folder: Path) -> float | None:
    if not folder.exists():
        return None
    try:
        return load_checkpoint(folder).hooks[BestModel.__name__]["best"]
    except UserError as error:
        log.warning(f"The next evaluation will replace the best model. {error}")
        return None
