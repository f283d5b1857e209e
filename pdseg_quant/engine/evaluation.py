"""Scoring a network on the validation data, each rank taking its share."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing

import safetensors.numpy

from pdseg_quant.config import Config
from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.samples import eval_samples
from pdseg_quant.engine.clock import eta
from pdseg_quant.metrics.tally import Tally, new_tally
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.tasks.task import Network

log = logging.getLogger(__name__)


def evaluate_network(
    network: Network, cfg: Config, ranks: Ranks, processes: bool, on_batch: Callable[[], None]
) -> Tally:
    """Every rank's results, which are also logged."""
    began, task, tally, loader = time.perf_counter(), task_for(cfg), new_tally(cfg), cfg.DATALOADER
    with ranks.failing_together():
        samples, size = eval_samples(cfg), task.eval_batch_size
        # The batches are the same whatever the number of ranks, and so is the rounding in them.
        starts = range(0, len(samples), size)[ranks.rank :: ranks.count]
        share = [[(0, index) for index in range(len(samples))[start : start + size]] for start in starts]
        ahead = min(loader.BUF_SIZE, loader.NUM_WORKERS * size)  # few, since these may be whole images
        with closing(
            read_batches(samples, share, workers=loader.NUM_WORKERS, processes=processes, buffer=ahead)
        ) as batches:
            for step, batch in enumerate(batches, 1):
                for index, scores in enumerate(task.predict(network, batch["image"])):
                    tally.add(scores, {name: array[index] for name, array in batch.items()})
                speed = step / (time.perf_counter() - began)
                log.info(
                    f"[EVAL]step={step} {task.describe(tally, finished=False)}step/sec={speed:.2f} | ETA "
                    f"{eta(len(share) - step, speed)}",
                    extra={"each_sample": True},
                )
                on_batch()
    tally = gathered(tally, new_tally(cfg), ranks)
    log.info(f"[EVAL]#image={len(samples)} {task.describe(tally, finished=True)}".rstrip())
    for line in tally.summary():
        log.info(f"[EVAL]{line}")
    return tally


def gathered(own: Tally, empty: Tally, ranks: Ranks) -> Tally:
    """`empty`, filled with every rank's tally."""
    content = safetensors.numpy.save(own.state())
    for rank in range(ranks.count):
        empty.merge(safetensors.numpy.load(ranks.broadcast(content, rank)))
    return empty
