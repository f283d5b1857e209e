"""How long a run is, and its learning rate at each step."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pdseg_quant.config import Config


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
        return self.solver.NUM_EPOCHS * self.steps_per_epoch

    def epoch_of(self, step: int) -> int:
        """Steps and epochs count from 1."""
        return (step - 1) // self.steps_per_epoch + 1

    def learning_rate(self, step: int) -> float:
        """Legacy PaddleSeg's formulas, which count the partial batch that the loop drops."""
        solver = self.solver
        per_epoch = math.ceil(self.samples / self.batch_size)
        warm_up = solver.LR_WARMUP_STEPS if solver.LR_WARMUP else -1
        if step <= warm_up:
            return solver.LR * step / warm_up
        elapsed = step - 1 - max(warm_up, 0)
        span = solver.NUM_EPOCHS * per_epoch - warm_up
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
