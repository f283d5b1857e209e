"""How long a run is, and its learning rate at each step."""

from __future__ import annotations

import math
from bisect import bisect
from dataclasses import dataclass

from pdseg_quant.config import Config
from pdseg_quant.config.components import Component


@dataclass(frozen=True)
class Schedule:
    solver: Config
    samples: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return self.samples // self.batch_size

    @property
    def first_step(self) -> int:
        return (self.solver.BEGIN_EPOCH - 1) * self.steps_per_epoch

    @property
    def total_steps(self) -> int:
        epochs, steps = self.solver.NUM_EPOCHS, self.solver.NUM_STEPS
        return steps if steps and epochs else epochs * self.steps_per_epoch

    def epoch_of(self, step: int) -> int:
        """Steps and epochs count from 1."""
        return (step - 1) // self.steps_per_epoch + 1

    def learning_rate(self, step: int) -> float:
        base, spec = self.solver.LR, self.solver.SCHEDULE
        if not spec:
            return self._legacy_rate(step)
        done, warm_up = step - 1, spec.warmup_iters
        if done < warm_up:
            return spec.warmup_start_lr + (base - spec.warmup_start_lr) * done / warm_up
        return _decayed(spec, base, done - warm_up, max(self.total_steps - warm_up, 1))

    def _legacy_rate(self, step: int) -> float:
        """Legacy PaddleSeg's formulas, which count the partial batch that the loop drops."""
        solver = self.solver
        per_epoch = math.ceil(self.samples / self.batch_size)
        warm_up = solver.LR_WARMUP_STEPS if solver.LR_WARMUP else -1
        if step <= warm_up:
            return solver.LR * step / warm_up
        elapsed = step - 1 - max(warm_up, 0)
        span = (solver.NUM_STEPS or solver.NUM_EPOCHS * per_epoch) - warm_up
        if solver.LR_STEP == "epoch":
            elapsed = max(elapsed - (step - 1) % self.steps_per_epoch, 0)
        elif solver.LR_STEP is None and solver.LR_POLICY == "cosine":
            elapsed -= elapsed % per_epoch
        if solver.LR_POLICY == "poly":
            return solver.LR * (1 - elapsed / span) ** solver.POWER
        if solver.LR_POLICY == "piecewise":
            return solver.LR * solver.GAMMA ** sum(
                elapsed >= epoch * per_epoch for epoch in solver.DECAY_EPOCH
            )
        return solver.LR / 2 * (1 + math.cos(math.pi * elapsed / span))


def _decayed(spec: Component, base: float, done: int, length: int) -> float:
    """The rate of the class with that name in `paddle.optimizer.lr`, after `done` of `length` steps."""
    match spec["type"]:
        case "PolynomialDecay":
            span = spec["decay_steps"] or length
            span *= max(math.ceil(done / span), 1) if spec["cycle"] else 1
            return (base - spec["end_lr"]) * (1 - min(done / span, 1)) ** spec["power"] + spec["end_lr"]
        case "PiecewiseDecay":
            return base * spec["values"][bisect(spec["boundaries"], done)] / spec["values"][0]
        case "StepDecay":
            return base * spec["gamma"] ** (done // spec["step_size"])
        case "MultiStepDecay":
            return base * spec["gamma"] ** bisect(spec["milestones"], done)
        case "ExponentialDecay":
            return base * spec["gamma"] ** done
        case "NaturalExpDecay":
            return base * math.exp(-spec["gamma"] * done)
        case "InverseTimeDecay":
            return base / (1 + spec["gamma"] * done)
        case "CosineAnnealingDecay":
            return (
                spec["eta_min"]
                + (base - spec["eta_min"]) * (1 + math.cos(math.pi * done / spec["T_max"])) / 2
            )
    raise ValueError(spec)
