"""The one loop. It knows nothing of tasks or quantization; all else that happens in a run is a hook."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any

import numpy as np
import safetensors.numpy

from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.sampler import epoch_batches
from pdseg_quant.data.samples import Sample
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.interruption import StopRequest, Watchdog
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.errors import Interrupted, RunError
from pdseg_quant.programs.builder import build_training
from pdseg_quant.programs.forward import SAMPLE_SEEDS, sample_seeds
from pdseg_quant.programs.optimizer import LEARNING_RATE, Optimizer
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.tasks.task import Task

Tickets = list[tuple[int, int]]  # (epoch, index) of each sample in a batch


@dataclass(frozen=True)
class StepResult:
    loss: float  # over all ranks
    learning_rate: float
    labels: np.ndarray  # this rank's
    scores: np.ndarray | None  # this rank's, if a hook wants them


class Hook:
    """Runs on every rank. Whatever `state` returns is saved, and comes back to `restore` on a resume."""

    wants_scores = False

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        """Open what the hook needs, without talking to other ranks."""

    def before_first_step(self, trainer: Trainer) -> None: ...

    def after_step(self, trainer: Trainer, result: StepResult) -> None: ...

    def finish(self, trainer: Trainer) -> None:
        """After the last step of a run that was not interrupted."""

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None: ...


class Trainer:
    def __init__(
        self, start: Checkpoint, task: Task, session: Session, ranks: Ranks, processes: bool
    ) -> None:
        self.cfg, self.graph, self.step = start.cfg, start.graph, start.step
        self.task, self.session, self.ranks, self.processes = task, session, ranks, processes
        self.schedule = Schedule(self.cfg.SOLVER, start.samples, self.cfg.BATCH_SIZE)
        self.watchdog = Watchdog(self.cfg.TRAIN.RANK_TIMEOUT, ranks)
        self.stop_signal = 0  # once set, it is set on all ranks
        self.hooks: Sequence[Hook] = ()
        self._start = start
        optimizer = Optimizer(self.graph.weights, start.policies, self.cfg.SOLVER)
        state = optimizer.initial_state() | start.optimizer
        self._optimizer_keys = list(state)
        session.write(self.graph.weights | state | optimizer.empty_buckets())
        self._programs = build_training(self.graph, start.policies, optimizer, task, self.cfg, session, ranks)

    @property
    def epoch(self) -> int:
        return self.schedule.epoch_of(self.step)

    @property
    def at_snapshot_epoch(self) -> bool:
        period = self.schedule.steps_per_epoch * self.cfg.TRAIN.SNAPSHOT_EPOCH
        return self.step % period == 0 or self.step == self.schedule.total_steps

    def run(self, hooks: Sequence[Hook]) -> None:
        self.hooks = hooks
        loader = self.cfg.DATALOADER
        tickets, ahead = tee(self._tickets())
        with ExitStack() as cleanup:
            stop = cleanup.enter_context(StopRequest())
            cleanup.enter_context(self.watchdog)
            with self.ranks.failing_together():
                options = {
                    "workers": loader.NUM_WORKERS,
                    "buffer": loader.BUF_SIZE,
                    "processes": self.processes,
                }
                batches = cleanup.enter_context(
                    closing(read_batches(self.task.train_samples(), ahead, **options))
                )
                for hook in hooks:
                    if (state := self._start.hooks.get(type(hook).__name__)) is not None:
                        hook.restore(state)
                    hook.start(self, cleanup)
            for hook in hooks:
                hook.before_first_step(self)
            for batch_tickets in tickets:
                with self.ranks.failing_together():
                    batch = next(batches)
                result = self._take_step(batch, batch_tickets, stop)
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
            if not np.isfinite(array).all():
                raise self._diverged(f"'{key}' is no longer finite after step {self.step}")
        states = {type(hook).__name__: hook.state() for hook in self.hooks}
        return replace(
            self._start,
            graph=replace(self.graph, weights=weights),
            step=self.step,
            optimizer=self.session.read(self._optimizer_keys),
            hooks={
                **self._start.hooks,
                **{name: state for name, state in states.items() if state is not None},
            },
        )

    def _tickets(self) -> Iterator[Tickets]:
        epochs_done, steps_done = divmod(self._start.step, self.schedule.steps_per_epoch)
        for epoch in range(epochs_done + 1, self.cfg.SOLVER.NUM_EPOCHS + 1):
            order = (self._start.samples, self.cfg.BATCH_SIZE, self.cfg.SEED, epoch)
            yield from epoch_batches(*order, self.ranks.rank, self.ranks.count)[steps_done:]
            steps_done = 0

    def _take_step(self, batch: Sample, tickets: Tickets, stop: StopRequest) -> StepResult:
        programs, parts = self._programs, self.cfg.SOLVER.ACCUMULATION_STEPS
        wants_scores = any(hook.wants_scores for hook in self.hooks)
        fetch = [programs.loss, programs.scores] if wants_scores else [programs.loss]
        feed = {**self.task.feed(batch), SAMPLE_SEEDS: sample_seeds(self.cfg.SEED, tickets)}
        with self.ranks.communicating():
            fetched = [
                self.session.run(
                    programs.gradients, {k: np.split(v, parts)[part] for k, v in feed.items()}, fetch
                )
                for part in range(parts)
            ]
        own_loss = sum(values[0].item() for values in fetched) / parts
        # A signal is acted on only here, where every rank hears of it at the same step.
        losses, signals, signalled = self.ranks.total(
            np.array([own_loss, stop.signal, bool(stop.signal)], float)
        )
        if not math.isfinite(losses):
            raise self._diverged(f"The loss is {losses} at step {self.step + 1}")
        self.stop_signal = round(signals / max(signalled, 1))
        self.step += 1
        rate = self.schedule.learning_rate(self.step)
        with self.ranks.communicating():
            self.session.run(programs.update, {LEARNING_RATE: np.full(1, rate, np.float32)})
        scores = np.concatenate([values[1] for values in fetched]) if wants_scores else None
        return StepResult(losses / self.ranks.count, rate, batch["label"], scores)

    def _diverged(self, problem: str) -> RunError:
        return RunError(
            f"{problem}, so training stopped. The checkpoints in {self.cfg.TRAIN.MODEL_SAVE_DIR} are from "
            "before that. Lower SOLVER.LR or turn on SOLVER.LR_WARMUP."
        )
