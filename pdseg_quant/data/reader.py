"""Batches, read ahead by threads or processes and delivered in order."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice, tee

import numpy as np

from pdseg_quant.data.parallel import map_ahead, usable_cores
from pdseg_quant.data.sampler import Ticket
from pdseg_quant.data.samples import Sample, Samples
from pdseg_quant.data.workers import worker_processes


def read_batches(
    samples: Samples, batches: Iterable[Sequence[Ticket]], *, workers: int, processes: bool, buffer: int
) -> Generator[Sample]:
    """Each batch's samples, stacked. At most `buffer` are read ahead. Closing it ends the workers."""
    workers = min(workers, usable_cores(), buffer)
    requested, delivered = tee(batches)
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(workers, "reader")
        stack.callback(threads.shutdown, cancel_futures=True)
        load = stack.enter_context(worker_processes(samples, workers)) if processes else samples.load
        loaded = map_ahead(threads, lambda ticket: load(*ticket), chain.from_iterable(requested), buffer)
        for tickets in delivered:
            batch = list(islice(loaded, len(tickets)))
            yield {name: np.stack([sample[name] for sample in batch]) for name in batch[0]}
