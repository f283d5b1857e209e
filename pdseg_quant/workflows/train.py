"""Float training and QAT, on one device or many."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from pdseg_quant import progress
from pdseg_quant.config import Config
from pdseg_quant.config.loading import on_device, with_overrides
from pdseg_quant.config.targets import FULL_BITS, check_served
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.samples import Samples, eval_splits, train_samples
from pdseg_quant.deploy.preflight import check_exportable
from pdseg_quant.engine.checkpoint import Checkpoint, on_all_ranks
from pdseg_quant.engine.hooks.precise_norm import PreciseNorm
from pdseg_quant.engine.hooks.profiling import Profiling
from pdseg_quant.engine.hooks.progress import Progress
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.hooks.saving import BestModel, Snapshots, deciding_metric
from pdseg_quant.engine.interruption import Watchdog
from pdseg_quant.engine.run_folder import BEST, FINAL, RunFolder
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.engine.students import starting_student
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.engine.training_data import TrainingData
from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze, with_weight_bits
from pdseg_quant.programs.devices import check_half_precision
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.data_check import check_data, help_check_data
from pdseg_quant.workflows.epoch_exports import EpochExports
from pdseg_quant.workflows.late_fit import fits_after_training, train_then_fit
from pdseg_quant.workflows.resuming import (
    check_length,
    checkpoint_to_resume,
    continue_in,
    resumed,
    resumed_config,
)
from pdseg_quant.workflows.sources import model_digests
from pdseg_quant.workflows.starting import fresh_start, opened_start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    final: Path
    best_model: Path | None  # None without do_eval
    best_score: float | None


@on_chosen_kernels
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

    def run(cfg: Config) -> TrainResult:
        task, folder = task_for(cfg), RunFolder(cfg.TRAIN.MODEL_SAVE_DIR)
        records = Records(folder.path, vdl_log_dir)
        best = BestModel(folder, records)
        wanted: list[Hook | None] = [
            records,
            Progress(records, log_steps, debug or task.always_scores_training),
            Profiling(profiler_path) if profiler_path else None,
            PreciseNorm() if cfg.TRAIN.PRECISE_BN_EPOCH else None,
            best if do_eval else None,
            EpochExports(folder, records) if cfg.TRAIN.EXPORT_EPOCH else None,
            Snapshots(folder),
        ]
        hooks = [hook for hook in wanted if hook]
        with ExitStack() as cleanup:
            start, samples = None, None
            with Watchdog(cfg.TRAIN.RANK_TIMEOUT, ranks, by_heartbeat=True):
                with ranks.failing_together():
                    if ranks.leads:
                        _check_options(cfg, ranks, quantize, log_steps)
                        cleanup.enter_context(folder.locked())
                        folder.check_is_ours()
                        for hook in hooks:
                            hook.check(cfg)
                        start, samples = _starting_point(cfg, folder, quantize, do_eval, ranks)
                    else:
                        help_check_data(ranks)
                start = on_all_ranks(start, ranks)
                with ranks.failing_together():
                    data = TrainingData(start.cfg, samples or train_samples(start.cfg), use_mpio)
                    with progress.Progress("Building the training step", announce=False):
                        trainer = Trainer(start, data, task, Session(cfg.DEVICE), ranks)
            trainer.run(hooks, deadline)
        return TrainResult(folder.path / FINAL, None if best.best is None else folder.path / BEST, best.best)

    return train_then_fit(cfg, run, do_eval, ranks) if quantize and fits_after_training(cfg) else run(cfg)


def _starting_point(
    cfg: Config, folder: RunFolder, quantize: bool, do_eval: bool, ranks: Ranks
) -> tuple[Checkpoint, Samples]:
    """The quick refusals come first. Nothing in `folder` changes until the last has passed."""
    with progress.Progress("Opening the model", announce=False):
        path, saved = checkpoint_to_resume(cfg.TRAIN.RESUME_MODEL_DIR, folder) or (folder.path, None)
        folder.check_belongs_to(saved.run_id if saved else "")
        cfg, source = (
            (resumed_config(saved, path, cfg, quantize), None) if saved else opened_start(cfg, quantize)
        )
    splits = ["train", *(eval_splits(cfg) if do_eval or cfg.TRAIN.EXPORT_EPOCH else ())]
    samples = _parsed(cfg, splits)
    if saved:
        check_length(saved, path, len(samples))
    log.info(_opening_line(cfg, len(samples), quantize))
    inputs = check_data(cfg, splits, samples, do_eval, saved, ranks)
    if len(samples) < cfg.BATCH_SIZE:
        raise UserError(
            f"BATCH_SIZE is {cfg.BATCH_SIZE}, but the training list has {len(samples)} images. Lower it."
        )
    if saved:
        start = resumed(saved, path, cfg, inputs)
    else:
        start = fresh_start(cfg, source, TrainingData(cfg, samples), quantize)
        start = replace(start, inputs=replace(inputs, models=model_digests(cfg)))
    with progress.Progress("Checking that the network can be exported", announce=False):
        shipped = with_weight_bits(start.graph, FULL_BITS) if fits_after_training(cfg) else start.graph
        check_exportable(freeze(task_for(cfg).prediction_graph(shipped)), cfg)
    return continue_in(folder, start, saved, path) if saved else start, samples


def _parsed(cfg: Config, splits: Sequence[str]) -> Samples:
    try:
        return train_samples(cfg)
    except UserError:
        check_dataset(cfg, splits).raise_if_failed()  # it names every fault, not only the first
        raise


def _opening_line(cfg: Config, samples: int, quantize: bool) -> str:
    schedule = Schedule(cfg.SOLVER, max(samples, cfg.BATCH_SIZE), cfg.BATCH_SIZE)  # too few are refused next
    steps, epochs = schedule.total_steps, schedule.epoch_of(schedule.total_steps)
    model = " from ".join(filter(None, (cfg.MODEL.MODEL_NAME, cfg.TRAIN.PRETRAINED_MODEL_DIR)))
    return (
        f"{'Quantizing' if quantize else 'Training'} {model} on {samples} "
        f"{'clips' if cfg.TASK == 'video' else 'images'}: {steps} steps in {epochs} "
        f"epoch{'' if epochs == 1 else 's'}, with batches of {cfg.BATCH_SIZE}. "
        f"Saving to {cfg.TRAIN.MODEL_SAVE_DIR}"
    )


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
    if quantize:
        check_served(cfg.FREEZE.FORMATS, cfg.QUANT.TARGET, cfg.QUANT.SCHEME)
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
    if starting_student(cfg) == 2 and not cfg.TRAIN.PRETRAINED_MODEL_DIR:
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
