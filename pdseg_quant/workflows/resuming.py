"""Continuing a run from one of its checkpoints."""

from __future__ import annotations

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.data.preprocessing import for_channels
from pdseg_quant.deploy.manifest import MANIFEST as EXPORT_MANIFEST
from pdseg_quant.engine.checkpoint import (
    MODEL,
    Checkpoint,
    is_checkpoint,
    load_checkpoint,
    read_manifest,
    save_checkpoint,
)
from pdseg_quant.engine.hooks.saving import BestModel
from pdseg_quant.engine.inputs import Inputs
from pdseg_quant.engine.run_folder import BEST, LATEST, METRICS, RunFolder
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.errors import UserError
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.classes import LABEL_KEYS, with_classes_of, with_classes_to_learn, with_own_classes
from pdseg_quant.workflows.loading import SIZING_KEYS
from pdseg_quant.workflows.sources import INPUT_KEYS, PRETRAINED, holds_checkpoints, model_digests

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
# With the validation data, these decide what a model scores.
_SCORING_KEYS = (*LABEL_KEYS, *SIZING_KEYS, "TEST.TILE_SIZE", "TEST.TILE_OVERLAP", "RETRIEVAL.RECALL_AT")
_BEST_STATE = BestModel.__name__


def checkpoint_to_resume(choice: str, folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    if choice.lower() == "auto":
        return folder.newest_whole()
    if choice and Path(choice).exists() and not holds_checkpoints(choice):
        raise UserError(
            f"TRAIN.RESUME_MODEL_DIR {choice} is not a pdseg-quant checkpoint. To carry on from legacy "
            "weights, give it as TRAIN.PRETRAINED_MODEL_DIR and set SOLVER.BEGIN_EPOCH to the next epoch."
        )
    return (Path(choice), load_checkpoint(choice, with_optimizer=True)) if choice else None


def resumed_config(saved: Checkpoint, source: Path, cfg: Config, quantize: bool) -> Config:
    """`cfg` with what it leaves to the checkpoint. A change that the run cannot take is refused."""
    cfg = for_channels(cfg, saved.graph.channels) if saved.own_graph else cfg
    if quantize and not cfg.QUANT.NOT_QUANT_PATTERN:
        cfg = with_overrides(cfg, {"QUANT.NOT_QUANT_PATTERN": saved.cfg.QUANT.NOT_QUANT_PATTERN})
    changed = _changes(saved.cfg, cfg)
    fixed = (*_FIXED_ON_RESUME, "QUANT.") if quantize else _FIXED_ON_RESUME
    conflicts = [changed[key] for key in changed if key.startswith(fixed) and key not in _FREE_ON_RESUME]
    if saved.graph.quantized != quantize:
        conflicts.append(f"it was made by {'train_quant' if saved.graph.quantized else 'train'}")
    if _shape_of_loss(saved.cfg) != _shape_of_loss(cfg):
        conflicts += [changed[key] for key in ("SOLVER.LOSS", "DISTILL.WEIGHT") if key in changed]
    if not conflicts and _steps_left(saved, cfg) < 0:
        length = "NUM_STEPS" if cfg.SOLVER.NUM_STEPS else "NUM_EPOCHS"
        conflicts.append(f"it is past SOLVER.{length}, which is {cfg.SOLVER[length]}")
    if conflicts:
        raise _refusal(source, "; ".join(conflicts))
    if _steps_left(saved, cfg):
        return with_classes_to_learn(saved.cfg, cfg, source)
    return with_own_classes(with_classes_of(saved.cfg, cfg, source))


def check_length(saved: Checkpoint, source: Path, samples: int) -> None:
    if saved.samples != samples:
        raise _refusal(source, f"the training list had {saved.samples} images and now has {samples}")


def resumed(saved: Checkpoint, source: Path, cfg: Config, inputs: Inputs) -> Checkpoint:
    """The run's state under `cfg`, on the data of `inputs`. It says what has changed."""
    for key, change in _changes(saved.cfg, cfg).items():
        if key in LABEL_KEYS:
            log.warning(f"{change}, so the labels mean something else than they did up to step {saved.step}.")
        elif key.startswith(("SOLVER.", "AUG.", "DISTILL.", "TRAIN_CROP_SIZE", *_SCORING_KEYS)):
            log.info(f"{change}.")
    if saved.inputs.train and inputs.train and (news := inputs.train.change_since(saved.inputs.train)):
        log.warning(f"The training list {news}, so this run will differ from one that was never stopped.")
    _warn_of_other_models(saved, cfg)
    log.info(f"Resuming from {source}, after step {saved.step}.")
    trained_on = inputs.train if _steps_left(saved, cfg) else saved.inputs.train
    return replace(saved, cfg=cfg, inputs=Inputs(trained_on, inputs.validation, saved.inputs.models))


def continue_in(folder: RunFolder, start: Checkpoint, saved: Checkpoint, source: Path) -> Checkpoint:
    """Make `folder` hold the line of checkpoints that leads to `source`, and find the score to beat."""
    _set_other_line_aside(folder, saved, source)
    best = folder.path / BEST
    if not best.exists() and (earlier := _best_up_to(saved, source, folder)):
        save_checkpoint(earlier, best)
    state = {"due": False, **start.hooks.get(_BEST_STATE, {}), **_state_of_best(best, start)}
    return replace(start, hooks={**start.hooks, _BEST_STATE: state})


def _changes(earlier: Config, cfg: Config) -> dict[str, str]:
    then, now = flatten(earlier), flatten(cfg)
    return {key: f"{key} was {then[key]} and is now {now[key]}" for key in now if then[key] != now[key]}


def _steps_left(saved: Checkpoint, cfg: Config) -> int:
    return Schedule(cfg.SOLVER, saved.samples, cfg.BATCH_SIZE).total_steps - saved.step


def _refusal(source: Path, reason: str) -> UserError:
    return UserError(
        f"Cannot resume {source}: {reason}. Restore the settings, or start a new run from its weights with "
        f"{PRETRAINED}."
    )


def _shape_of_loss(cfg: Config) -> tuple[object, ...]:
    """What the loss needs of the saved Graph: its outputs, weights of its own, a teacher, labels."""
    task = task_for(cfg)
    return task.num_outputs, list(task.loss_weights()), cfg.DISTILL.WEIGHT > 0, cfg.DISTILL.WEIGHT < 1


def _warn_of_other_models(saved: Checkpoint, cfg: Config) -> None:
    """A model that has only moved, or is gone, is no news: the checkpoint has all it needs."""
    then, now, digests = flatten(saved.cfg), flatten(cfg), model_digests(cfg)
    for key in dict.fromkeys([PRETRAINED, *digests]):
        if key in saved.inputs.models and key in digests:
            differs = saved.inputs.models[key] != digests[key]
        elif key == PRETRAINED and saved.origin and key in digests:  # format 1 has only this digest
            differs = not replace(saved, origin=replace(saved.origin, path=now[key])).started_from
        else:
            differs = now[key] not in ("", then[key])
        if differs:
            log.warning(
                f"{key} {now[key]} is not the model that this run began with, and a resume does not read it. "
                "To start from it, choose another TRAIN.MODEL_SAVE_DIR."
            )


def _set_other_line_aside(folder: RunFolder, saved: Checkpoint, source: Path) -> None:
    """The run is about to take the names of what came after `source`, and `auto` would prefer those."""
    weights, metrics = read_manifest(source)["sha256"][MODEL], folder.path / METRICS
    leads_to_it = any(each["sha256"][MODEL] == weights for each in folder.manifests().values())
    step = saved.step if leads_to_it else -1
    if not (later := folder.after(step)):
        return
    epochs_done = step // Schedule(saved.cfg.SOLVER, saved.samples, saved.cfg.BATCH_SIZE).steps_per_epoch
    later += [
        path
        for epoch, path in folder.exports().items()
        if epoch > epochs_done and (path / EXPORT_MANIFEST).is_file()
    ]
    aside = folder.set_aside(later, [metrics]) if leads_to_it else folder.set_aside([*later, metrics])
    log.warning(
        f"This run goes on from step {saved.step}, so {', '.join(path.name for path in later)} moved to "
        f"{aside}. To return to them, resume from one there."
    )
    if not leads_to_it and source.resolve().parent.parent == folder.path.resolve():  # an earlier line
        for its_metrics in source.parent.glob(METRICS):
            shutil.copy2(its_metrics, metrics)
    save_checkpoint(saved, folder.path / LATEST)


def _best_up_to(saved: Checkpoint, source: Path, folder: RunFolder) -> Checkpoint | None:
    """The best model as it was when `saved` was written, if a copy is left."""
    if is_checkpoint(beside := source.parent / BEST):
        earlier = load_checkpoint(beside, with_optimizer=True)
        if earlier.run_id == saved.run_id and earlier.step <= saved.step:
            return earlier
    step = saved.hooks.get(_BEST_STATE, {}).get("step")
    if step == saved.step:
        return saved
    for path, manifest in folder.manifests().items():
        if manifest["step"] == step:
            with suppress(UserError):  # a damaged snapshot is no reason not to resume
                return load_checkpoint(path, with_optimizer=True)
    return None


def _state_of_best(folder: Path, start: Checkpoint) -> dict[str, object]:
    """The score to beat is that of this folder's best model, on the data that the run now has."""
    try:
        best = load_checkpoint(folder) if folder.exists() else None
    except UserError as error:
        log.warning(f"The next evaluation will replace the best model. {error}")
        best = None
    if best is None:
        return {"best": None, "step": None, "rescore": False}
    then, now = best.inputs.validation, start.inputs.validation
    reasons = [change for key, change in _changes(best.cfg, start.cfg).items() if key in _SCORING_KEYS]
    if then and now and then.content != now.content:
        reasons.append(f"the validation list {now.change_since(then)}")
    if now and reasons:
        log.warning(f"The score of {folder} no longer holds, and is measured again: {'; '.join(reasons)}.")
    return {"best": best.hooks[_BEST_STATE]["best"], "step": best.step, "rescore": bool(reasons) or not then}
