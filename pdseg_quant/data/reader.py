"""Batches, read ahead by threads or processes and delivered in order."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice, starmap, tee

import numpy as np

from pdseg_quant.data.parallel import map_ahead, usable_cores
from pdseg_quant.data.sampler import Ticket
from pdseg_quant.data.samples import Sample, Samples
from pdseg_quant.data.workers import worker_processes

_RUNS_EACH = 4  # queued for each worker


def read_batches(
    samples: Samples, batches: Iterable[Sequence[Ticket]], *, workers: int, processes: bool, buffer: int
) -> Generator[Sample]:
    """Each batch's samples, stacked. At most `buffer` are read ahead. Closing it ends the workers."""
    workers = min(workers, usable_cores(), buffer)
    # A task for each sample would cost as much as reading a small image does.
    longest_run = max(1, buffer // (_RUNS_EACH * workers))
    requested, delivered = tee(batches)
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(workers, "reader")
        stack.callback(threads.shutdown, cancel_futures=True)
        load = stack.enter_context(worker_processes(samples, workers)) if processes else samples.load
        runs = (run for tickets in requested for run in _runs(tickets, workers, longest_run))
        loaded = chain.from_iterable(
            map_ahead(threads, lambda run: list(starmap(load, run)), runs, buffer // longest_run)
        )
        for tickets in delivered:
            batch = list(islice(loaded, len(tickets)))
            yield {name: np.stack([sample[name] for sample in batch]) for name in batch[0]}


def _runs(tickets: Sequence[Ticket], workers: int, longest: int) -> list[Sequence[Ticket]]:
    """A batch, cut so that every worker can take a part."""
    length = min(longest, len(tickets) // workers) or 1
    return [tickets[start : start + length] for start in range(0, len(tickets), length)]
