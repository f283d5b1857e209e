"""Float training and QAT, on one device or many."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import on_device, with_overrides
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.samples import eval_splits, train_samples
from pdseg_quant.deploy.preflight import check_exportable
from pdseg_quant.engine import checkpoint
from pdseg_quant.engine.hooks.precise_norm import PreciseNorm
from pdseg_quant.engine.hooks.profiling import Profiling
from pdseg_quant.engine.hooks.progress import Progress
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.hooks.saving import BestModel, Snapshots, deciding_metric
from pdseg_quant.engine.run_folder import BEST, FINAL, RunFolder
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.programs.devices import check_half_precision
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.epoch_exports import EpochExports
from pdseg_quant.workflows.resuming import checkpoint_to_resume, resumed
from pdseg_quant.workflows.starting import fresh_start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    final: Path
    best_model: Path | None  # None without do_eval
    best_score: float | None


def train(
    cfg: Config,
    *,
    quantize: bool = False,
    do_eval: bool = False,
    not_quant_pattern: Sequence[str] = (),
    use_gpu: bool = False,
    use_mpio: bool = False,
    log_steps: int = 10,
    debug: bool = False,
    vdl_log_dir: str | None = None,
    profiler_path: str | None = None,
    time_limit: float = math.inf,
) -> TrainResult:
    """Train in float, or with `quantize` do QAT. Under a launcher, every rank calls this.

    After `time_limit` seconds the run saves and stops, as it does on SIGTERM.
    """
    deadline = time.monotonic() + time_limit
    cfg = _for_this_run(on_device(cfg, use_gpu), quantize, not_quant_pattern)
    ranks = Ranks(cfg.DEVICE)
    task, folder = task_for(cfg), RunFolder(cfg.TRAIN.MODEL_SAVE_DIR)
    with ExitStack() as cleanup:
        start = None
        with ranks.failing_together():
            if ranks.leads:
                _check_options(cfg, ranks, quantize, log_steps)
                _check_data(cfg, do_eval or cfg.TRAIN.EXPORT_EPOCH > 0)
                cleanup.enter_context(folder.locked())
                start = _starting_point(cfg, folder, quantize)
                check_exportable(freeze(task.prediction_graph(start.graph)), cfg)
        start = _on_all_ranks(start, ranks, folder)

        records = Records(folder.path, vdl_log_dir)
        best = BestModel(folder, records)
        hooks: list[Hook | None] = [
            records,
            Progress(records, log_steps, debug or task.always_scores_training),
            Profiling(profiler_path) if profiler_path else None,
            PreciseNorm() if cfg.TRAIN.PRECISE_BN_EPOCH else None,
            best if do_eval else None,
            EpochExports(folder, records) if cfg.TRAIN.EXPORT_EPOCH else None,
            Snapshots(folder),
        ]
        Trainer(start, task, Session(cfg.DEVICE), ranks, use_mpio).run(
            [hook for hook in hooks if hook], deadline
        )
    return TrainResult(folder.path / FINAL, None if best.best is None else folder.path / BEST, best.best)


def _starting_point(cfg: Config, folder: RunFolder, quantize: bool) -> checkpoint.Checkpoint:
    samples = len(train_samples(cfg))
    if samples < cfg.BATCH_SIZE:
        raise UserError(
            f"BATCH_SIZE is {cfg.BATCH_SIZE}, but the training list has {samples} images. Lower it."
        )
    found = checkpoint_to_resume(cfg.TRAIN.RESUME_MODEL_DIR, folder)
    folder.check_belongs_to(found[1].run_id if found else "")
    return (
        resumed(found[1], found[0], cfg, samples, quantize, folder)
        if found
        else fresh_start(cfg, samples, quantize)
    )


def _on_all_ranks(
    start: checkpoint.Checkpoint | None, ranks: Ranks, folder: RunFolder
) -> checkpoint.Checkpoint:
    """The other ranks get their state from rank 0, so they need no disk in common with it."""
    files = checkpoint.to_files(start) if start and ranks.count > 1 else {}
    files = {name: ranks.broadcast(files.get(name, b"")) for name in checkpoint.FILES}
    return start or checkpoint.from_files(files, folder.path)


def _for_this_run(cfg: Config, quantize: bool, patterns: Sequence[str]) -> Config:
    default_folder = Path("output", cfg.RECIPE or cfg.MODEL.MODEL_NAME, "quant" if quantize else "float")
    changes = {"TRAIN.MODEL_SAVE_DIR": cfg.TRAIN.MODEL_SAVE_DIR or str(default_folder)}
    if patterns and not quantize:
        raise UserError("not_quant_pattern applies to QAT. Use train_quant, or pass quantize=True.")
    if patterns:
        changes["QUANT.NOT_QUANT_PATTERN"] = patterns
    if quantize:
        changes |= {
            f"SOLVER.{key}": cfg.QUANT[key] for key in ("LR", "NUM_EPOCHS") if cfg.QUANT[key] is not None
        }
    return with_overrides(cfg, changes)


def _check_options(cfg: Config, ranks: Ranks, quantize: bool, log_steps: int) -> None:
    if quantize and cfg.QUANT.ENGINE == "paddleslim" and ranks.count > 1:
        raise UserError(
            "QUANT.ENGINE paddleslim runs on one rank. On several, use QUANT.SCHEME legacy instead."
        )
    if cfg.MODEL.FP16:
        check_half_precision(cfg.DEVICE)
    if (
        not quantize
        and not cfg.SOLVER.NUM_EPOCHS
        and not (cfg.PRUNE.RATIO or cfg.PRUNE.FLOPS_RATIO or cfg.TRAIN.PRECISE_BN_EPOCH)
    ):
        raise UserError(
            "SOLVER.NUM_EPOCHS is 0, so `train` has nothing to do. To calibrate only, use `train_quant`."
        )
    if cfg.TEST.STUDENT == 2 and not (cfg.MUTUAL.ENABLE or cfg.TRAIN.PRETRAINED_MODEL_DIR):
        raise UserError("TEST.STUDENT is 2, but there is one student. Remove it, or set MUTUAL.ENABLE.")
    deciding_metric(cfg)
    if log_steps < 1:
        raise UserError(f"--log_steps must be at least 1, not {log_steps}.")
    parts = cfg.SOLVER.ACCUMULATION_STEPS
    if cfg.BATCH_SIZE % (ranks.count * parts):
        raise UserError(
            f"BATCH_SIZE {cfg.BATCH_SIZE} is the total over all ranks, and does not divide among "
            f"{ranks.count} rank(s) with SOLVER.ACCUMULATION_STEPS {parts}. Make it a multiple of "
            f"{ranks.count * parts}."
        )


def _check_data(cfg: Config, do_eval: bool) -> None:
    report = check_dataset(cfg, ["train", *eval_splits(cfg)] if do_eval else ["train"])
    report.raise_if_failed()
    for warning in report.warnings:
        log.warning(warning)
