"""What the builder and the loop ask of a job."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from pdseg_quant.data.samples import Sample, Samples
from pdseg_quant.graph.core import Graph

Network = Callable[[np.ndarray], np.ndarray]  # normalized NCHW images to the first output


class OverRanks(Protocol):
    """Lets a loss agree with the other ranks on its denominators."""

    count: int

    def mean(self, value: Any) -> Any: ...


class Tally(Protocol):
    """Running scores. `totals` add up over samples and over ranks."""

    totals: np.ndarray

    def add(self, scores: np.ndarray, label: np.ndarray) -> None:
        """Count one sample."""

    @property
    def score(self) -> float:
        """What decides the best model."""

    def figures(self) -> dict[str, float]: ...

    def summary(self) -> list[str]:
        """The log lines that end an evaluation."""


class Task(Protocol):
    num_outputs: int

    def train_samples(self) -> Samples: ...

    def eval_samples(self) -> Samples: ...

    def loss(self, heads: Sequence[Any], ranks: OverRanks) -> Any:
        """Add the label inputs and the loss to the Program being built."""

    def feed(self, batch: Sample) -> Sample: ...

    def prediction_graph(self, graph: Graph) -> Graph: ...

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray:
        """The scores of one evaluation sample."""

    def new_tally(self) -> Tally: ...
