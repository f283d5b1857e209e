"""What the builder and the loop ask of a job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.metrics.tally import Tally
from pdseg_quant.tasks.predictions import Prediction

LABEL = "label"

Value = Any  # a tensor in the Program being built


class OverRanks(Protocol):
    """Lets a loss agree with the other ranks on its denominators."""

    count: int

    def mean(self, value: Value) -> Value: ...


class Objective(NamedTuple):
    terms: dict[str, Value]  # each already weighted; the loss is their sum
    scores: Value | None  # class scores of the training samples, for `training_tally`


class Task(Protocol):
    num_outputs: int  # the length of axis 1 of each head
    label_shape: Sequence[int]  # of one training sample's label
    calibration_batch_size: int
    always_scores_training: bool  # whether the log has training scores without --debug

    def loss_weights(self) -> Weights:
        """Initial values of the weights that the loss trains and the network does not hold."""

    def objective(
        self, heads: Sequence[Value], label: Value, weights: Mapping[str, Value], ranks: OverRanks
    ) -> Objective: ...

    def soft_scores(self, head: Value) -> Value:
        """What one network teaches another: the logits, along axis 1, of a distribution."""

    def prediction_graph(self, graph: Graph) -> Graph:
        """The network that ships."""

    def prediction(self, graph: Graph) -> Prediction:
        """How images become predictions on `graph`, a `prediction_graph`."""

    def training_tally(self) -> Tally: ...

    def describe(self, tally: Tally, finished: bool) -> str:
        """An evaluation's figures, for its log lines."""


def frames(batch: np.ndarray) -> np.ndarray:
    """A batch of images, or of clips, as a batch of images."""
    return batch.reshape(-1, *batch.shape[-3:])
