"""One optimizer step: the Programs that take it, and the state that they keep."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pdseg_quant.data.sampler import Ticket
from pdseg_quant.data.samples import Sample
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.errors import RunError
from pdseg_quant.graph.core import INPUT, Graph, Weights
from pdseg_quant.methods.norm_statistics import with_norm_momentum
from pdseg_quant.programs.buckets import ShardedBuckets
from pdseg_quant.programs.builder import build_training
from pdseg_quant.programs.forward import SAMPLE_SEEDS, sample_seeds
from pdseg_quant.programs.optimizer import LEARNING_RATE, LOSS_SCALE, Optimizer, Policy, with_groups
from pdseg_quant.programs.precision import LossScale
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.shared_memory import can_share, share_variables
from pdseg_quant.quant.learning import learned_ranges, with_fixed_ranges
from pdseg_quant.tasks.task import LABEL, Task, frames

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepResult:
    terms: dict[str, float]  # of the loss, over all ranks
    learning_rate: float
    labels: np.ndarray  # this rank's
    scores: np.ndarray | None  # this rank's, if a hook wants them and the loss has any
    news: np.ndarray  # a row for each rank


class Stepper:
    def __init__(
        self, start: Checkpoint, schedule: Schedule, task: Task, session: Session, ranks: Ranks
    ) -> None:
        self._start, self._cfg, self._schedule = start, start.cfg, schedule
        self._task, self._session, self._ranks = task, session, ranks
        model = start.cfg.MODEL
        self._scale = LossScale.resuming(model.SCALE_LOSS, start.optimizer) if model.FP16 else None
        self._sharing = ranks if can_share(session, ranks) else None
        optimizer = self._optimizer_for(start.graph)
        initial = optimizer.initial_state()
        self._state_keys = list(initial)
        if self._sharing:
            updated = {key: start.graph.weights[key] for key in optimizer.policies} | initial
            share_variables({key: array.shape for key, array in updated.items()}, session, ranks)
        session.write(start.graph.weights | {key: start.optimizer.get(key, initial[key]) for key in initial})
        self._built_for: tuple[bool, bool] | None = None
        if start.step < schedule.total_steps:
            self._prepare(start.step + 1)

    def state(self) -> Weights:
        return self._session.read(self._state_keys) | (self._scale.state() if self._scale else {})

    def norms_are_fixed(self, step: int) -> bool:
        return self._is_late(step, self._cfg.QUANT.FREEZE_NORMS_AT)

    def take(
        self,
        step: int,
        batch: Sample,
        tickets: list[Ticket],
        wants_scores: bool,
        news: Callable[[], Sequence[float]] = tuple,
    ) -> StepResult:
        """`news` gives numbers for all ranks to hear. They travel with the losses, in one collective."""
        self._prepare(step)
        programs, ranks = self._programs, self._ranks
        scaling = {LOSS_SCALE: np.array(self._scale.value, np.float32)} if self._scale else {}
        extras = {"scores": programs.scores if wants_scores else None, "checksum": programs.checksum}
        fetch = programs.terms | {name: value for name, value in extras.items() if value is not None}
        with ranks.communicating():
            parts = [
                dict(
                    zip(
                        fetch,
                        self._session.run(programs.gradients, feed | scaling, [*fetch.values()]),
                        strict=True,
                    )
                )
                for feed in self._feeds(batch, tickets)
            ]
        own = [np.mean([part[name].item() for part in parts]) for name in programs.terms]
        own.append(not np.isfinite(parts[-1]["checksum"]).all())
        ranks.finish_sums()
        rows = ranks.gather(np.array([*own, *news()], float))
        *losses, overflowed = rows[:, : len(own)].mean(0)
        if not math.isfinite(sum(losses)):
            raise self.diverged(f"The loss is {sum(losses)} at step {step}")
        if overflowed and not self._scale:  # a ReLU can turn a NaN into a number, and hide it from the loss
            raise self.diverged(f"The gradients are not finite at step {step}")
        rate = self._schedule.learning_rate(step)
        if overflowed:
            log.info(
                f"Skipped step {step}: its gradients overflowed at the loss scale {scaling[LOSS_SCALE]:g}."
            )
            self._session.write(self._optimizer.empty_buckets())
        else:
            with ranks.communicating():
                self._session.run(programs.update, {LEARNING_RATE: np.full(1, rate, np.float32), **scaling})
            if self._sharing:
                ranks.barrier()
        if self._scale:
            self._scale.record(bool(overflowed))
        scores = np.concatenate([part["scores"] for part in parts]) if "scores" in fetch else None
        terms = dict(zip(programs.terms, map(float, losses), strict=True))
        return StepResult(terms, rate, batch["label"], scores, rows[:, len(own) :])

    def diverged(self, problem: str) -> RunError:
        return RunError(
            f"{problem}, so training stopped. The checkpoints in {self._cfg.TRAIN.MODEL_SAVE_DIR} are from "
            "before that. Lower SOLVER.LR or turn on SOLVER.LR_WARMUP."
        )

    def _feeds(self, batch: Sample, tickets: list[Ticket]) -> list[Sample]:
        images, parts = frames(batch["image"]), self._cfg.SOLVER.ACCUMULATION_STEPS
        seeds = sample_seeds(self._cfg.SEED, tickets).repeat(len(images) // len(tickets))  # one for a clip
        feed = {INPUT: images, LABEL: batch["label"].astype(np.int64), SAMPLE_SEEDS: seeds}
        return [{name: np.split(array, parts)[part] for name, array in feed.items()} for part in range(parts)]

    def _is_late(self, step: int, share: float | None) -> bool:
        return self._start.graph.quantized and share is not None and step > share * self._schedule.total_steps

    def _prepare(self, step: int) -> None:
        """Build the Programs, and again when the ranges or the norms become fixed."""
        fixed_ranges, fixed_norms = (
            self._is_late(step, self._cfg.QUANT.FREEZE_RANGES_AT),
            self.norms_are_fixed(step),
        )
        if self._built_for == (fixed_ranges, fixed_norms):
            return
        self._built_for = fixed_ranges, fixed_norms
        graph = with_fixed_ranges(self._start.graph) if fixed_ranges else self._start.graph
        graph = with_norm_momentum(graph, None) if fixed_norms else graph
        self._optimizer = self._optimizer_for(graph)
        if isinstance(buckets := self._optimizer.buckets, ShardedBuckets):
            share_variables(buckets.shapes(), self._session, self._ranks)
        self._session.write(self._optimizer.empty_buckets())
        self._programs = build_training(
            graph, self._optimizer, self._task, self._cfg, self._session, self._ranks
        )

    def _optimizer_for(self, graph: Graph) -> Optimizer:
        ranges = {key: Policy(*policy) for key, policy in learned_ranges(graph, self._cfg).items()}
        policies = with_groups(self._start.policies, self._cfg.SOLVER) | ranges
        # In the order of their first use. Those of the loss come last.
        in_order = dict.fromkeys([*(key for node in graph.nodes for key in node.params.values()), *policies])
        ordered = {key: policies[key] for key in in_order if key in policies}
        return Optimizer(graph.weights, ordered, self._cfg.SOLVER, self._sharing)
