"""Snapshots, the best model and the final one."""

from __future__ import annotations

import logging
import time
from contextlib import ExitStack
from typing import Any

from pdseg_quant.config import Config
from pdseg_quant.engine.checkpoint import Checkpoint, load_checkpoint, on_all_ranks, save_checkpoint
from pdseg_quant.engine.evaluation import evaluate_network
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.run_folder import BEST, FINAL, LATEST, RunFolder
from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.students import shipped_student, student_of
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.errors import UserError
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.members import STUDENTS, members, part
from pdseg_quant.metrics.tally import figure_names, new_tally
from pdseg_quant.programs.simulator import Simulator

log = logging.getLogger(__name__)


def deciding_metric(cfg: Config) -> str:
    names = {name.lower(): name for name in figure_names(cfg)}
    wanted = cfg.TRAIN.BEST_METRIC.strip() or new_tally(cfg).headline
    if wanted.lower() not in names:
        raise UserError(f"TRAIN.BEST_METRIC must be one of {', '.join(names.values())} here, not {wanted!r}.")
    return names[wanted.lower()]


def _snapshot_is_due(trainer: Trainer) -> bool:
    if every := trainer.cfg.TRAIN.SNAPSHOT_STEPS:
        return trainer.step % every == 0 or trainer.step == trainer.schedule.total_steps
    return trainer.ends_epoch(trainer.cfg.TRAIN.SNAPSHOT_EPOCH)


def _snapshot_name(trainer: Trainer) -> str:
    """PaddleSeg's: 2.x counts steps, and legacy epochs."""
    return f"iter_{trainer.step}" if trainer.cfg.TRAIN.SNAPSHOT_STEPS else str(trainer.epoch)


def _save(trainer: Trainer, folder: RunFolder, *names: str) -> None:
    with trainer.ranks.failing_together():
        if trainer.ranks.leads:
            save_checkpoint(trainer.checkpoint(), *(folder.path / name for name in names))


def _figures(network: Simulator, trainer: Trainer) -> dict[str, float]:
    return evaluate_network(
        network, trainer.cfg, trainer.ranks, trainer.data.processes, trainer.watchdog.beat
    ).figures()


class BestModel(Hook):
    """Evaluates each student at an interval. It runs before `Snapshots`, so that those hold the score."""

    def __init__(self, folder: RunFolder, records: Records) -> None:
        self._folder, self._records = folder, records
        self.best: float | None = None
        self._step: int | None = None  # that scored it
        self._due = False
        self._rescore = False  # the best model's score is from other data or settings

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        self._metric, self._networks = deciding_metric(trainer.cfg), []
        for student in filter(members(trainer.graph).__contains__, STUDENTS):
            graph = trainer.task.prediction_graph(without_final_softmax(part(trainer.graph, student)))
            self._networks.append(Simulator(graph, sharing=trainer.session, engine=trainer.cfg.QUANT.ENGINE))
        self._due |= not trainer.schedule.total_steps

    def before_first_step(self, trainer: Trainer) -> None:
        if self._rescore:
            self._score_best_again(trainer)
        self._evaluate_if_due(trainer)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        every = trainer.cfg.TRAIN.EVAL_EPOCH
        self._due = trainer.ends_epoch(every) if every else _snapshot_is_due(trainer)
        # A launcher soon kills a job that it has told to stop. The resumed run makes up for the evaluation.
        if not trainer.stop_signal or trainer.step == trainer.schedule.total_steps:
            self._evaluate_if_due(trainer)

    def state(self) -> Any:
        return {"best": self.best, "step": self._step, "due": self._due}

    def restore(self, state: Any) -> None:
        self.best, self._due = state["best"], state["due"]
        self._step, self._rescore = state.get("step"), state.get("rescore", False)

    def _score_best_again(self, trainer: Trainer) -> None:
        path, ranks = self._folder.path / BEST, trainer.ranks
        saved: Checkpoint | None = None
        with ranks.failing_together():
            if ranks.leads:
                saved = load_checkpoint(path)
        student = student_of(on_all_ranks(saved, ranks), shipped_student(trainer.cfg))
        graph = trainer.task.prediction_graph(without_final_softmax(student.graph))
        network = Simulator(graph, trainer.cfg.DEVICE, engine=trainer.cfg.QUANT.ENGINE)
        self.best = _figures(network, trainer)[self._metric]
        log.info(f"The score to beat is that of {path} on this data: {self._metric} = {self.best:.4f}")

    def _evaluate_if_due(self, trainer: Trainer) -> None:
        if not self._due:
            return
        trainer.adopt_leaders_statistics()
        scores = [self._score(trainer, student) for student in range(len(self._networks))]
        score, sign = scores[shipped_student(trainer.cfg) - 1], -1 if self._metric == "loss" else 1
        self._due = False
        if self.best is None or sign * score > sign * self.best:
            self.best, self._step = score, trainer.step
            _save(trainer, self._folder, BEST)
            source, target = (self._folder.path / name for name in (_snapshot_name(trainer), BEST))
            log.info(f"Save best model {source} to {target}, {self._metric} = {score:.4f}")

    def _score(self, trainer: Trainer, student: int) -> float:
        if len(self._networks) > 1:
            log.info(f"Student {student + 1}:")
        network = self._networks[student]
        network.refresh()
        figures = _figures(network, trainer)
        self._records.write(trainer, "eval_peer" if student else "eval", figures)
        return figures[self._metric]


class Snapshots(Hook):
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        self._saved_at = time.monotonic()

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        if _snapshot_is_due(trainer):
            self._snapshot(trainer, _snapshot_name(trainer))
        elif trainer.stop_signal or self in trainer.due:
            self._snapshot(trainer, f"step_{trainer.step}")

    def finish(self, trainer: Trainer) -> None:
        self._snapshot(trainer, FINAL)

    def is_due(self, trainer: Trainer) -> bool:
        minutes = trainer.cfg.TRAIN.SNAPSHOT_MINUTES
        return bool(minutes) and time.monotonic() - self._saved_at >= 60 * minutes

    def _snapshot(self, trainer: Trainer, name: str) -> None:
        log.info(f"Save model checkpoint to {self._folder.path / name}")
        _save(trainer, self._folder, name, LATEST)
        self._saved_at = time.monotonic()
        if trainer.ranks.leads and (keep := trainer.cfg.TRAIN.KEEP_SNAPSHOTS):
            self._folder.cap_snapshots(keep)
