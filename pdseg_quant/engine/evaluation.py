"""Scoring a network on the validation data, each rank taking its share."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing

import safetensors.numpy

from pdseg_quant.config import Config
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.samples import Sample, Samples, eval_samples
from pdseg_quant.engine.clock import eta
from pdseg_quant.metrics.tally import Tally, new_tally
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.tasks.predictions import Prediction, Scorer
from pdseg_quant.tasks.registry import task_for

log = logging.getLogger(__name__)


def evaluate_network(
    network: Simulator, cfg: Config, ranks: Ranks, processes: bool, on_batch: Callable[[], None]
) -> Tally:
    """Every rank's results, which are also logged."""
    began, task, tally = time.perf_counter(), task_for(cfg), new_tally(cfg)
    with ranks.failing_together():
        prediction, samples = task.prediction(network.graph), eval_samples(cfg)
        scorer, size = prediction.normalizing(network), prediction.batch_size
        # The batches are the same whatever the number of ranks, and so is the rounding in them.
        starts = range(0, len(samples), size)[ranks.rank :: ranks.count]
        share = [range(len(samples))[start : start + size] for start in starts]
        with closing(_batches(samples, share, cfg, processes)) as batches:
            for step, indices in enumerate(share, 1):
                with enough_memory(samples.describe(indices[0]), prediction.memory_fix):
                    _count(next(batches), prediction, scorer, tally, on_batch)
                speed = step / (time.perf_counter() - began)
                log.info(
                    f"[EVAL]step={step} {task.describe(tally, finished=False)}step/sec={speed:.2f} | ETA "
                    f"{eta(len(share) - step, speed)}",
                    extra={"each_sample": True},
                )
    tally = gathered(tally, new_tally(cfg), ranks)
    log.info(f"[EVAL]#image={len(samples)} {task.describe(tally, finished=True)}".rstrip())
    for line in tally.summary():
        log.info(f"[EVAL]{line}")
    return tally


def _batches(samples: Samples, share: list[range], cfg: Config, processes: bool) -> Generator[Sample]:
    if cfg.TEST.TILE_SIZE:  # these are large, and take far longer to predict than to read
        return ({name: array[None] for name, array in samples.load(0, index).items()} for (index,) in share)
    workers, tickets = cfg.DATALOADER.NUM_WORKERS, [[(0, index) for index in indices] for indices in share]
    # Few, since these may be whole images.
    ahead = min(cfg.DATALOADER.BUF_SIZE, workers * max(map(len, share), default=1))
    return read_batches(samples, tickets, workers=workers, processes=processes, buffer=ahead)


def _count(
    batch: Sample, prediction: Prediction, scorer: Scorer, tally: Tally, on_part: Callable[[], None]
) -> None:
    for part in prediction.parts(scorer, batch["image"]):
        for index, scores in enumerate(part.scores):
            tally.add(scores, part.of({name: array[index] for name, array in batch.items()}))
        on_part()


def gathered(own: Tally, empty: Tally, ranks: Ranks) -> Tally:
    """`empty`, filled with every rank's tally."""
    content = safetensors.numpy.save(own.state())
    for rank in range(ranks.count):
        empty.merge(safetensors.numpy.load(ranks.broadcast(content, rank)))
    return empty
