"""QUANT.FIT_AFTER_TRAINING: a run with 8-bit weights, and then one of no steps that fits them to their bits.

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
from pdseg_quant.config.layer_bits import FLOAT_BITS, LayerBits
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.config.targets import FULL_BITS
from pdseg_quant.engine.checkpoint import model_digest
from pdseg_quant.engine.run_folder import BEST, FINAL, METRICS, WIDE, RunFolder
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.workflows.sources import PRETRAINED

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def fits_after_training(cfg: Config) -> bool:
    narrow = flatten(with_overrides(cfg, _wide_weights(cfg))) != flatten(cfg)
    return bool(cfg.QUANT.FIT_AFTER_TRAINING and cfg.SOLVER.NUM_EPOCHS and narrow)


def train_then_fit(cfg: Config, run: Callable[[Config], Result], do_eval: bool, ranks: Ranks) -> Result:
    folder, resumes = RunFolder(cfg.TRAIN.MODEL_SAVE_DIR), bool(cfg.TRAIN.RESUME_MODEL_DIR)
    with ExitStack() as cleanup:
        with ranks.failing_together():
            if ranks.leads:  # now, and not when the training is done
                cleanup.enter_context(folder.locked())
                folder.check_is_ours()
                folder.check_belongs_to(_earlier_fit(folder).get("run_id", "") if resumes else "")
        run(with_overrides(cfg, _wide_weights(cfg) | {"TRAIN.MODEL_SAVE_DIR": folder.path / WIDE}))
        trained = folder.path / WIDE / (BEST if do_eval else FINAL)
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


def _wide_weights(cfg: Config) -> dict[str, object]:
    entries = (
        each if each.weight in (None, FLOAT_BITS) else each._replace(weight=FULL_BITS)
        for each in map(LayerBits.parse, cfg.QUANT.LAYER_BITS)
    )
    return {"QUANT.WEIGHT_BITS": FULL_BITS, "QUANT.LAYER_BITS": [*map(str, entries)]}


def _earlier_fit(folder: RunFolder) -> dict:
    """The manifest of a checkpoint in `folder` that such a run has fitted, or an empty one."""
    fits = (each for each in folder.manifests().values() if each["config"].get("QUANT.FIT_AFTER_TRAINING"))
    return next(fits, {})


def _set_outdated_fit_aside(folder: RunFolder, trained: Path) -> None:
    earlier = _earlier_fit(folder)
    if earlier and earlier["inputs"]["models"].get(PRETRAINED) != model_digest(trained):
        aside = folder.set_aside([*folder.manifests(), folder.path / METRICS])
        log.warning(f"{trained} has changed since it was fitted, so that fit moved to {aside}.")
