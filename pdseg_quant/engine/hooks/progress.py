"""A run's progress for people to read: the log lines and the bar."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import Any

import numpy as np
from tqdm import tqdm

from pdseg_quant.engine.clock import eta
from pdseg_quant.engine.evaluation import gathered
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.trainer import Hook, Trainer

log = logging.getLogger(__name__)

_READER_BOUND = 0.25  # the share of a step spent waiting that earns a warning
_STEPS_TO_JUDGE = 20


class Progress(Hook):
    def __init__(self, records: Records, every: int, with_scores: bool) -> None:
        self._records, self._every = records, every
        self.wants_scores = with_scores
        self._terms: list[dict[str, float]] = []
        self._costs: list[tuple[float, float]] = []  # seconds of each step: waiting for the reader, and all
        self._warned = False

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        hidden = None if trainer.ranks.leads else True  # None: shown only on a terminal
        bar = tqdm(
            total=trainer.schedule.total_steps, initial=trainer.step, disable=hidden, leave=False, unit="step"
        )
        self._bar = cleanup.enter_context(bar)
        self._tally, self._first_step = trainer.task.training_tally(), trainer.step + 1

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        self._bar.update()
        self._terms.append(result.terms)
        self._costs.append((trainer.reader_cost, trainer.batch_cost))
        if result.scores is not None:
            for scores, label in zip(result.scores, result.labels, strict=True):
                self._tally.add(scores, {"label": label})
        if trainer.step % self._every == 0:
            self._report(trainer, result)
            self._terms, self._costs, self._tally = [], [], trainer.task.training_tally()

    def state(self) -> Any:
        return {"terms": self._terms}

    def restore(self, state: Any) -> None:
        self._terms = list(state.get("terms", ()))

    def _report(self, trainer: Trainer, result: StepResult) -> None:
        terms = {
            name: float(np.mean([step[name] for step in self._terms if name in step]))
            for name in result.terms
        }
        loss, rate = sum(terms.values()), result.learning_rate
        waiting, whole = np.mean(self._costs, axis=0).tolist()
        costs = {"reader_cost": waiting, "batch_cost": whole, "ips": trainer.cfg.BATCH_SIZE / whole}
        scores = {}
        if result.scores is not None:
            tally = gathered(self._tally, trainer.task.training_tally(), trainer.ranks)
            scores = {name: value for name, value in tally.figures().items() if name != "loss"}
        # The first line is legacy PaddleSeg's, which scripts parse, so all else goes on a second.
        log.info(
            f"epoch={trainer.epoch} step={trainer.step} lr={rate:.5f} loss={loss:.4f} "
            + "".join(f"{name}={value:.5f} " for name, value in scores.items())
            + f"step/sec={1 / whole:.3f} | ETA {eta(trainer.schedule.total_steps - trainer.step, 1 / whole)}",
        )
        log.info("    " + " ".join(f"{name}: {value:.4f}" for name, value in (terms | costs).items()))
        figures = {"lr": rate, "loss": loss, **terms, **scores, **costs, "steps_per_second": 1 / whole}
        self._records.write(trainer, "train", figures)
        if trainer.step - self._first_step >= _STEPS_TO_JUDGE:
            self._warn_if_reader_bound(waiting / whole)

    def _warn_if_reader_bound(self, share: float) -> None:
        if share > _READER_BOUND and not self._warned:
            self._warned = True
            log.warning(
                f"The reader is the bottleneck: {share:.0%} of each step is spent waiting for data. Try "
                "--use_mpio, more DATALOADER.NUM_WORKERS, or smaller files on a faster disk."
            )
