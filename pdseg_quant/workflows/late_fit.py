"""QUANT.FIT_AFTER_TRAINING: a run that rounds only activations, and then one of no steps that fits.

A short run moves most weights by a few hundredths of a 4-bit step. Rounding each by itself loses that, and
the fit's error feedback keeps it.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from pdseg_quant.config import Config
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.engine.checkpoint import model_digest
from pdseg_quant.engine.run_folder import BEST, FINAL, METRICS, UNFITTED, RunFolder
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.workflows.sources import PRETRAINED

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def fits_after_training(cfg: Config) -> bool:
    return bool(cfg.QUANT.FIT_AFTER_TRAINING and cfg.SOLVER.NUM_EPOCHS)


def train_then_fit(cfg: Config, run: Callable[[Config], Result], do_eval: bool, ranks: Ranks) -> Result:
    folder, resumes = RunFolder(cfg.TRAIN.MODEL_SAVE_DIR), bool(cfg.TRAIN.RESUME_MODEL_DIR)
    with ExitStack() as cleanup:
        with ranks.failing_together():
            if ranks.leads:  # now, and not when the training is done
                cleanup.enter_context(folder.locked())
                folder.check_is_ours()
                folder.check_belongs_to(_earlier_fit(folder).get("run_id", "") if resumes else "")
        run(with_overrides(cfg, {"TRAIN.MODEL_SAVE_DIR": folder.path / UNFITTED}))
        trained = folder.path / UNFITTED / (BEST if do_eval else FINAL)
        with ranks.failing_together():
            if ranks.leads:
                _set_outdated_fit_aside(folder, trained)
    fitting = {
        PRETRAINED: trained,
        "TRAIN.RESUME_MODEL_DIR": "auto",
        "TRAIN.PRECISE_BN_EPOCH": 0,  # it would undo the fit's bias correction
        "SOLVER.BEGIN_EPOCH": 1,
        "SOLVER.NUM_EPOCHS": 0,
    }
    return run(with_overrides(cfg, fitting))


def _earlier_fit(folder: RunFolder) -> dict:
    """The manifest of a checkpoint in `folder` that such a run has fitted, or an empty one."""
    fits = (each for each in folder.manifests().values() if each["config"].get("QUANT.FIT_AFTER_TRAINING"))
    return next(fits, {})


def _set_outdated_fit_aside(folder: RunFolder, trained: Path) -> None:
    earlier = _earlier_fit(folder)
    if earlier and earlier["inputs"]["models"].get(PRETRAINED) != model_digest(trained):
        aside = folder.set_aside([*folder.manifests(), folder.path / METRICS])
        log.warning(f"{trained} has changed since it was fitted, so that fit moved to {aside}.")
