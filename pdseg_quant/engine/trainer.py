"""The one loop. It knows nothing of tasks or quantization; all else that happens in a run is a hook."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice, tee
from typing import Any

import numpy as np
import safetensors.numpy

from pdseg_quant.config import Config
from pdseg_quant.data.sampler import Ticket
from pdseg_quant.data.samples import Sample
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.interruption import StopRequest, Watchdog
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.engine.stepper import Stepper, StepResult
from pdseg_quant.engine.training_data import TrainingData
from pdseg_quant.errors import Interrupted, RunError, UserError
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.tasks.task import Task


class Hook:
    """Runs on every rank. Whatever `state` returns is saved, and comes back to `restore` on a resume."""

    wants_scores = False

    def check(self, cfg: Config) -> None:
        """On rank 0, before any work: refuse if a file that is not ours lies where the hook would write."""

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        """Open what the hook needs, without talking to other ranks."""

    def before_first_step(self, trainer: Trainer) -> None: ...

    def is_due(self, trainer: Trainer) -> bool:
        """For what goes by a clock. It is asked during each step, and rank 0's answer holds on all ranks."""
        return False

    def after_step(self, trainer: Trainer, result: StepResult) -> None: ...

    def finish(self, trainer: Trainer) -> None:
        """After the last step of a run that was not interrupted."""

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None: ...


class Trainer:
    def __init__(
        self, start: Checkpoint, data: TrainingData, task: Task, session: Session, ranks: Ranks
    ) -> None:
        self.cfg, self.graph, self.step = start.cfg, start.graph, start.step
        self.data, self.task, self.session, self.ranks = data, task, session, ranks
        self.schedule = Schedule(self.cfg.SOLVER, start.samples, self.cfg.BATCH_SIZE)
        self.watchdog = Watchdog(self.cfg.TRAIN.RANK_TIMEOUT, ranks)
        self.stop_signal = 0  # once set, it is set on all ranks
        self.hooks: Sequence[Hook] = ()
        self.due: list[Hook] = []  # those whose `is_due` held in the last step
        self._batch: Sample | None = None
        self._start = start
        self.reader_cost = self.batch_cost = 0.0  # the last step's seconds: waiting for data, and in all
        self.stepper = Stepper(start, self.schedule, task, session, ranks)

    @property
    def epoch(self) -> int:
        return self.schedule.epoch_of(self.step)

    def ends_epoch(self, every: int) -> bool:
        """Whether the last step ended an epoch whose number is a multiple of `every`, or the run."""
        return (
            self.step % (self.schedule.steps_per_epoch * every) == 0 or self.step == self.schedule.total_steps
        )

    def run(self, hooks: Sequence[Hook], deadline: float) -> None:
        self.hooks = hooks
        tickets, ahead = tee(self._tickets())
        with ExitStack() as cleanup:
            stop = cleanup.enter_context(StopRequest())
            cleanup.enter_context(self.watchdog)
            with self.ranks.failing_together():
                batches = cleanup.enter_context(closing(self.data.read(ahead)))
                for hook in hooks:
                    if (state := self._start.hooks.get(type(hook).__name__)) is not None:
                        hook.restore(state)
                    hook.start(self, cleanup)
            for hook in hooks:
                hook.before_first_step(self)
            for batch_tickets in tickets:
                if time.monotonic() > deadline:
                    stop.signal = stop.signal or signal.SIGTERM
                result = self._take_step(batches, batch_tickets, stop)
                for hook in hooks:
                    hook.after_step(self, result)
                    self.watchdog.beat()
                if self.stop_signal and self.step < self.schedule.total_steps:
                    raise Interrupted(self.stop_signal, self.step)
            for hook in hooks:
                hook.finish(self)

    def adopt_leaders_statistics(self) -> None:
        """Unsynchronized norms drift apart. Rank 0's are the ones that are saved, so the ones to score."""
        if self.ranks.count > 1:
            own = self.session.read(self.graph.weights.keys() - self._start.policies.keys())
            self.session.write(safetensors.numpy.load(self.ranks.broadcast(safetensors.numpy.save(own))))

    def checkpoint(self) -> Checkpoint:
        """The run as it stands."""
        weights = self.session.read(self.graph.weights)
        for key, array in weights.items():
            if not np.isfinite(array).all() and np.isfinite(self.graph.weights[key]).all():  # a mask has -inf
                raise self.stepper.diverged(f"'{key}' is no longer finite after step {self.step}")
        states = {type(hook).__name__: hook.state() for hook in self.hooks}
        return replace(
            self._start,
            graph=replace(self.graph, weights=weights),
            step=self.step,
            optimizer=self.stepper.state(),
            hooks={
                **self._start.hooks,
                **{name: state for name, state in states.items() if state is not None},
            },
        )

    def _tickets(self) -> Iterator[list[Ticket]]:
        epochs_done, steps_done = divmod(self._start.step, self.schedule.steps_per_epoch)
        steps_left = max(self.schedule.total_steps - self._start.step, 0)
        return islice(self.data.tickets(epochs_done + 1, self.ranks), steps_done, steps_done + steps_left)

    def _take_step(self, batches: Iterator[Sample], tickets: list[Ticket], stop: StopRequest) -> StepResult:
        """All that the ranks must agree on travels with the step's losses."""
        began = time.perf_counter()
        batch, failure = self._next_batch(batches)
        self.reader_cost = time.perf_counter() - began
        result = self.stepper.take(
            self.step + 1,
            batch,
            tickets,
            any(hook.wants_scores for hook in self.hooks),
            lambda: [failure is not None, stop.signal, *(hook.is_due(self) for hook in self.hooks)],
        )
        failed, signals, *due = result.news.T
        if failed.any():
            with self.ranks.failing_together():
                if failure:
                    raise failure
        self.step += 1
        # A signal is acted on only here, where every rank hears of it at the same step.
        self.stop_signal = int(signals.max())
        self.due = [hook for hook, answers in zip(self.hooks, due, strict=True) if answers[0]]
        self.batch_cost = time.perf_counter() - began
        return result

    def _next_batch(self, batches: Iterator[Sample]) -> tuple[Sample, Exception | None]:
        """A rank that cannot read its batch runs its last one again, since the others are in the step
        already. Then the run ends with its error, and nothing of that step is saved."""
        if self._batch is None or self.ranks.count == 1:
            with self.ranks.failing_together():
                self._batch = next(batches)
            return self._batch, None
        try:
            self._batch = next(batches)
        except (UserError, RunError) as error:
            return self._batch, error
        return self._batch, None
