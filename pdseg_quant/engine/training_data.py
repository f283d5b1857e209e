"""A run's training samples, parsed once, and the batches that its loop and its measurements read."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.sampler import Ticket, epoch_batches, training_batches
from pdseg_quant.data.samples import Sample, Samples
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.progress import track
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.tasks.task import frames


@dataclass(frozen=True)
class TrainingData:
    cfg: Config
    samples: Samples
    processes: bool = False  # to read in, instead of threads

    def tickets(self, first_epoch: int, ranks: Ranks) -> Iterator[list[Ticket]]:
        """This rank's part of each training batch, without end."""
        for epoch in count(first_epoch):
            yield from training_batches(self.cfg, self.samples, epoch, ranks.rank, ranks.count)

    def read(self, tickets: Iterable[list[Ticket]]) -> Generator[Sample]:
        loader = self.cfg.DATALOADER
        return read_batches(
            self.samples,
            tickets,
            workers=loader.NUM_WORKERS,
            buffer=loader.BUF_SIZE,
            processes=self.processes,
        )

    def images(self, tickets: Iterable[list[Ticket]], batches: int, title: str) -> Generator[np.ndarray]:
        """The first `batches` as NCHW images, with their progress shown under `title`."""
        with closing(self.read(islice(tickets, batches))) as read:
            yield from track((frames(batch["image"]) for batch in read), title, batches, "batches")

    def calibration_images(self, batches: int, title: str) -> Generator[np.ndarray]:
        """The batches are the same whatever the number of ranks, so that what is measured on them is too."""
        total, seed = len(self.samples), self.cfg.SEED
        size = min(self.cfg.BATCH_SIZE, task_for(self.cfg).calibration_batch_size, total)
        tickets = (batch for epoch in count(1) for batch in epoch_batches(total, size, seed, epoch))
        return replace(self, processes=False).images(tickets, batches, title)
