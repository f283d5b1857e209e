"""PreciseBN at an interval."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.errors import UserError
from pdseg_quant.methods.norm_statistics import NormEstimator, follows_batches
from pdseg_quant.programs.sync_norm import SyncNorm


class PreciseNorm(Hook):
    """Runs before evaluation and saving, so that both have the measured statistics."""

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        if not any(map(follows_batches, trainer.graph.nodes)):
            raise UserError("TRAIN.PRECISE_BN_EPOCH is set, but this network has no batch norm. Remove it.")
        sync_norm = SyncNorm.if_configured(trainer.cfg, trainer.ranks)
        self._estimator = NormEstimator(trainer.graph, trainer.cfg, trainer.session, sync_norm)

    def before_first_step(self, trainer: Trainer) -> None:
        if not trainer.schedule.total_steps:
            self._estimate(trainer)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        # Once the statistics are fixed, the weights adapt to those very values.
        if trainer.ends_epoch(trainer.cfg.TRAIN.PRECISE_BN_EPOCH) and not trainer.stepper.norms_are_fixed(
            trainer.step
        ):
            self._estimate(trainer)

    def _estimate(self, trainer: Trainer) -> None:
        ranks = trainer.ranks
        with ranks.communicating():
            moments = self._estimator.moments(self._parts(trainer))
        trainer.session.write(self._estimator.statistics_for(ranks.total(moments) / ranks.count))

    def _parts(self, trainer: Trainer) -> Iterator[np.ndarray]:
        """This rank's batches, in the parts that training runs them in."""
        data, total = trainer.data, trainer.cfg.TRAIN.PRECISE_BN_BATCHES
        tickets = data.tickets(trainer.epoch, trainer.ranks)
        with closing(data.images(tickets, total, "Measuring the norms' statistics")) as batches:
            for _ in range(total):
                with trainer.ranks.failing_together():
                    images = next(batches)
                yield from np.split(images, trainer.cfg.SOLVER.ACCUMULATION_STEPS)
                trainer.watchdog.beat()
