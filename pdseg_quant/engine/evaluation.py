"""Scoring a network on the validation list, each rank taking its share."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing

from pdseg_quant.config import Config
from pdseg_quant.data.reader import read_batches
from pdseg_quant.engine.clock import eta
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.tasks.task import Network, Tally, Task

log = logging.getLogger(__name__)


def evaluate_network(
    network: Network,
    task: Task,
    tally: Tally,
    loader: Config,
    ranks: Ranks,
    processes: bool,
    on_sample: Callable[[], None],
) -> None:
    """Fill `tally` with every rank's results, and log them."""
    began = time.perf_counter()
    with ranks.failing_together():
        samples = task.eval_samples()
        share = [[(0, index)] for index in range(ranks.rank, len(samples), ranks.count)]
        # These are whole images, so read only a few ahead.
        options = {"workers": loader.NUM_WORKERS, "buffer": min(loader.BUF_SIZE, loader.NUM_WORKERS)}
        with closing(read_batches(samples, share, processes=processes, **options)) as batches:
            for step, batch in enumerate(batches, 1):
                tally.add(task.predict(network, batch["image"][0]), batch["label"][0])
                figures, speed = tally.figures(), step / (time.perf_counter() - began)
                log.info(
                    f"[EVAL]step={step} loss={figures['loss']:.5f} acc={figures['acc']:.4f} "
                    f"IoU={tally.score:.4f} step/sec={speed:.2f} | ETA {eta(len(share) - step, speed)}",
                    extra={"each_sample": True},
                )
                on_sample()
    tally.totals = ranks.total(tally.totals)
    log.info(f"[EVAL]#image={len(samples)} acc={tally.figures()['acc']:.4f} IoU={tally.score:.4f}")
    for line in tally.summary():
        log.info(f"[EVAL]{line}")
