"""What benchmarks/training.py hands to each trainer, and how they talk. It needs numpy alone."""

import json
import math
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass
class Job:
    config: dict  # flattened
    graph: dict  # Graph.to_json() of the float network
    shapes: dict  # of every tensor, for one image
    trainable: list
    weights: dict
    batch: dict  # image and label

    def save(self, folder):
        (folder / "job.json").write_text(json.dumps([self.config, self.graph, self.shapes, self.trainable]))
        np.savez(folder / "weights.npz", **self.weights)
        np.savez(folder / "batch.npz", **self.batch)

    @classmethod
    def load(cls, folder):
        arrays = (dict(np.load(folder / f"{name}.npz")) for name in ("weights", "batch"))
        return cls(*json.loads((folder / "job.json").read_text()), *arrays)


def serve(prepare):
    """`prepare(job, quantize)` returns a function that takes one step and returns its loss.

    A first line says that it is ready. Each line of input is answered with the seconds of one step.
    """
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print
    folder, kind = sys.argv[1:]
    step = prepare(Job.load(Path(folder)), kind == "qat")
    print(0, file=answers)
    for _ in sys.stdin:
        began = time.perf_counter()
        loss = step()
        seconds = time.perf_counter() - began
        if not math.isfinite(loss):
            sys.exit(f"The loss is {loss}.")
        print(seconds, file=answers)
