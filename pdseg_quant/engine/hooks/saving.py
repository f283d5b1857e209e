"""Snapshots, the best model and the final one."""

from __future__ import annotations

import logging
import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from pdseg_quant.engine.checkpoint import save_checkpoint
from pdseg_quant.engine.evaluation import evaluate_network
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.run_folder import BEST, FINAL, RunFolder
from pdseg_quant.engine.trainer import Hook, StepResult, Trainer
from pdseg_quant.programs.simulator import Simulator

log = logging.getLogger(__name__)


def _save(trainer: Trainer, folder: RunFolder, name: str) -> None:
    with trainer.ranks.failing_together():
        if trainer.ranks.leads:
            save_checkpoint(trainer.checkpoint(), folder.path / name)


class BestModel(Hook):
    """Evaluates at each snapshot epoch. It runs before `Snapshots`, so that those hold the score."""

    def __init__(self, folder: RunFolder, records: Records) -> None:
        self._folder, self._records = folder, records
        self.best: float | None = None
        self._due = False

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        graph = trainer.task.prediction_graph(trainer.graph)
        self._network = Simulator(graph, sharing=trainer.session, engine=trainer.cfg.QUANT.ENGINE)

    def before_first_step(self, trainer: Trainer) -> None:
        self._evaluate_if_due(trainer)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        self._due = trainer.at_snapshot_epoch
        # A launcher soon kills a job that it has told to stop. The resumed run makes up for the evaluation.
        if not trainer.stop_signal or trainer.step == trainer.schedule.total_steps:
            self._evaluate_if_due(trainer)

    def state(self) -> Any:
        return {"best": self.best, "due": self._due}

    def restore(self, state: Any) -> None:
        self.best, self._due = state["best"], state["due"]

    def _evaluate_if_due(self, trainer: Trainer) -> None:
        if not self._due:
            return
        trainer.adopt_leaders_statistics()
        self._network.refresh()
        tally, loader, beat = trainer.task.new_tally(), trainer.cfg.DATALOADER, trainer.watchdog.beat
        evaluate_network(self._network, trainer.task, tally, loader, trainer.ranks, trainer.processes, beat)
        self._due = False
        self._records.write(trainer, "eval", tally.figures())
        if self.best is None or tally.score > self.best:
            self.best = tally.score
            _save(trainer, self._folder, BEST)
            source, target = (self._folder.path / name for name in (str(trainer.epoch), BEST))
            log.info(f"Save best model {source} to {target}, mIoU = {tally.score:.4f}")


class Snapshots(Hook):
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        self._saved_at = time.monotonic()

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        if trainer.at_snapshot_epoch:
            self._snapshot(trainer, str(trainer.epoch))
        elif trainer.stop_signal or self._overdue(trainer):
            self._snapshot(trainer, f"step_{trainer.step}")

    def finish(self, trainer: Trainer) -> None:
        self._snapshot(trainer, FINAL)

    def _overdue(self, trainer: Trainer) -> bool:
        if not (minutes := trainer.cfg.TRAIN.SNAPSHOT_MINUTES):
            return False
        return bool(
            trainer.ranks.total(np.array([time.monotonic() - self._saved_at >= 60 * minutes], int))[0]
        )

    def _snapshot(self, trainer: Trainer, name: str) -> None:
        log.info(f"Save model checkpoint to {self._folder.path / name}")
        _save(trainer, self._folder, name)
        self._saved_at = time.monotonic()
        if trainer.ranks.leads and (keep := trainer.cfg.TRAIN.KEEP_SNAPSHOTS):
            self._folder.cap_snapshots(keep, trainer.step)
