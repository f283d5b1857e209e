"""Continuing a run from one of its checkpoints."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.engine.checkpoint import Checkpoint, is_checkpoint, load_checkpoint, save_checkpoint
from pdseg_quant.engine.hooks.saving import BestModel
from pdseg_quant.engine.run_folder import BEST, RunFolder
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.errors import UserError
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.sources import INPUT_KEYS, holds_checkpoints

log = logging.getLogger(__name__)

# A change to one of these would make the saved weights, optimizer state or position mean something else.
_FIXED_ON_RESUME = (
    "TASK",
    "SEED",
    "BATCH_SIZE",
    "DATASET.NUM_CLASSES",
    "SOLVER.OPTIMIZER",
    "TRAIN.BEST_METRIC",
    "TEST.STUDENT",
    "DISTILL.TEACHER",
    "MODEL.",
    "PRUNE.",
    "MUTUAL.",
    *INPUT_KEYS,
)
_FREE_ON_RESUME = (
    "MODEL.PRETRAINED_BACKBONE",
    "MODEL.FP16",
    "MODEL.SCALE_LOSS",
    "QUANT.LR",
    "QUANT.RANGE_LR",
    "QUANT.NUM_EPOCHS",
    "QUANT.CALIBRATION_BATCHES",
)


def checkpoint_to_resume(choice: str, folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    if choice.lower() == "auto":
        return folder.newest_whole()
    if choice and Path(choice).exists() and not holds_checkpoints(choice):
        raise UserError(
            f"TRAIN.RESUME_MODEL_DIR {choice} is not a pdseg-quant checkpoint. To carry on from legacy "
            "weights, give it as TRAIN.PRETRAINED_MODEL_DIR and set SOLVER.BEGIN_EPOCH to the next epoch."
        )
    return (Path(choice), load_checkpoint(choice, with_optimizer=True)) if choice else None


def resumed(
    saved: Checkpoint, source: Path, cfg: Config, samples: int, quantize: bool, folder: RunFolder
) -> Checkpoint:
    if quantize and not cfg.QUANT.NOT_QUANT_PATTERN:
        cfg = with_overrides(cfg, {"QUANT.NOT_QUANT_PATTERN": saved.cfg.QUANT.NOT_QUANT_PATTERN})
    then, now = flatten(saved.cfg), flatten(cfg)
    changed = {key: f"{key} was {then[key]} and is now {now[key]}" for key in now if then[key] != now[key]}
    fixed = (*_FIXED_ON_RESUME, "QUANT.") if quantize else _FIXED_ON_RESUME
    conflicts = [changed[key] for key in changed if key.startswith(fixed) and key not in _FREE_ON_RESUME]
    if saved.graph.quantized != quantize:
        conflicts.append(f"it was made by {'train_quant' if saved.graph.quantized else 'train'}")
    if _shape_of_loss(saved.cfg) != _shape_of_loss(cfg):
        conflicts += [changed[key] for key in ("SOLVER.LOSS", "DISTILL.WEIGHT") if key in changed]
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
        if key.startswith(("SOLVER.", "AUG.", "DISTILL.", "TRAIN_CROP_SIZE")):
            log.info(f"{change}.")
    log.info(f"Resuming from {source}, after step {saved.step}.")
    return _with_best_model(replace(saved, cfg=cfg), source, folder)


def _shape_of_loss(cfg: Config) -> tuple[object, ...]:
    """What the loss needs of the saved Graph: its outputs, weights of its own, a teacher, labels."""
    task = task_for(cfg)
    return task.num_outputs, list(task.loss_weights()), cfg.DISTILL.WEIGHT > 0, cfg.DISTILL.WEIGHT < 1


def _with_best_model(saved: Checkpoint, source: Path, folder: RunFolder) -> Checkpoint:
    """The score to beat is that of this folder's best model, which may be newer than the checkpoint."""
    best, beside = folder.path / BEST, source.parent / BEST
    if not best.exists() and is_checkpoint(beside):
        earlier = load_checkpoint(beside, with_optimizer=True)
        if earlier.run_id == saved.run_id and earlier.step <= saved.step:
            save_checkpoint(earlier, best)
    name = BestModel.__name__
    state = {"due": False, **saved.hooks.get(name, {}), "best": _best_score(best)}
    return replace(saved, hooks={**saved.hooks, name: state})


def _best_score(folder: Path) -> float | None:
    if not folder.exists():
        return None
    try:
        return load_checkpoint(folder).hooks[BestModel.__name__]["best"]
    except UserError as error:
        log.warning(f"The next evaluation will replace the best model. {error}")
        return None
