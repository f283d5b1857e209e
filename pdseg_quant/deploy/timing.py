"""Latency, measured so that a busy machine slows every candidate alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence

import numpy as np

from pdseg_quant.deploy.runtimes.base import Run

_MIN_ROUNDS = 3


def interleaved_latencies(
    runs: Sequence[Run], batch: np.ndarray, seconds: float, max_rounds: int, pause: float = 0.0
) -> list[float]:
    """Median milliseconds. Each turn runs twice and times the second, so that its caches are its own.

    A `pause` before each turn lets the previous runtime's idle threads stop spinning.
    """
    times: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + seconds
    for finished in range(max_rounds):
        if finished >= _MIN_ROUNDS and time.perf_counter() > deadline:
            break
        for run, taken in zip(runs, times, strict=True):
            time.sleep(pause)
            run(batch)
            start = time.perf_counter()
            run(batch)
            taken.append(time.perf_counter() - start)
    return [1000 * statistics.median(taken) for taken in times]
