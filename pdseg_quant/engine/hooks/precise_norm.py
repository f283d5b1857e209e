"""PreciseBN at an interval."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain, count, islice

import numpy as np

from pdseg_quant.data.sampler import training_batches
from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.errors import UserError
from pdseg_quant.programs.norm_statistics import NormEstimator, follows_batches
from pdseg_quant.programs.sync_norm import SyncNorm
from pdseg_quant.tasks.task import frames

log = logging.getLogger(__name__)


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
        log.info(f"Measuring the norms' statistics on {trainer.cfg.TRAIN.PRECISE_BN_BATCHES} batches.")
        ranks = trainer.ranks
        with ranks.communicating():
            moments = self._estimator.moments(self._images(trainer))
        trainer.session.write(self._estimator.statistics_for(ranks.total(moments) / ranks.count))

    def _images(self, trainer: Trainer) -> Iterator[np.ndarray]:
        cfg, ranks = trainer.cfg, trainer.ranks
        epochs = (
            training_batches(cfg, trainer.samples, epoch, ranks.rank, ranks.count)
            for epoch in count(trainer.epoch)
        )
        with closing(
            trainer.read(islice(chain.from_iterable(epochs), cfg.TRAIN.PRECISE_BN_BATCHES))
        ) as batches:
            for _ in range(cfg.TRAIN.PRECISE_BN_BATCHES):
                with ranks.failing_together():
                    batch = next(batches)
                yield from np.split(frames(batch["image"]), cfg.SOLVER.ACCUMULATION_STEPS)
                trainer.watchdog.beat()
