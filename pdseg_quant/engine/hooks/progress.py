"""A run's progress for people to read: the log lines and the bar."""

from __future__ import annotations

import logging
import time
from contextlib import ExitStack
from typing import Any

from tqdm import tqdm

from pdseg_quant.engine.clock import eta
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.trainer import Hook, StepResult, Trainer

log = logging.getLogger(__name__)


class Progress(Hook):
    def __init__(self, records: Records, every: int, debug: bool) -> None:
        self._records, self._every = records, every
        self.wants_scores = debug
        self._losses: list[float] = []

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        hidden = None if trainer.ranks.leads else True  # None: shown only on a terminal
        bar = tqdm(
            total=trainer.schedule.total_steps, initial=trainer.step, disable=hidden, leave=False, unit="step"
        )
        self._bar = cleanup.enter_context(bar)
        self._begin_window(trainer)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        self._bar.update()
        self._losses.append(result.loss)
        if result.scores is not None:
            for scores, label in zip(result.scores, result.labels, strict=True):
                self._tally.add(scores, label)
        if trainer.step % self._every == 0:
            self._report(trainer, result.learning_rate)
            self._losses = []
            self._begin_window(trainer)

    def state(self) -> Any:
        return {"losses": self._losses}

    def restore(self, state: Any) -> None:
        self._losses = list(state["losses"])

    def _begin_window(self, trainer: Trainer) -> None:
        self._began, self._first_step = time.perf_counter(), trainer.step
        self._tally = trainer.task.new_tally()

    def _report(self, trainer: Trainer, rate: float) -> None:
        loss = sum(self._losses) / len(self._losses)
        speed = (trainer.step - self._first_step) / (time.perf_counter() - self._began)
        scores = {}
        if self.wants_scores:
            self._tally.totals = trainer.ranks.total(self._tally.totals)
            scores = {name: value for name, value in self._tally.figures().items() if name != "loss"}
        log.info(
            f"epoch={trainer.epoch} step={trainer.step} lr={rate:.5f} loss={loss:.4f} "
            + "".join(f"{name}={value:.5f} " for name, value in scores.items())
            + f"step/sec={speed:.3f} | ETA {eta(trainer.schedule.total_steps - trainer.step, speed)}",
        )
        self._records.write(trainer, "train", {"lr": rate, "loss": loss, **scores, "steps_per_second": speed})
