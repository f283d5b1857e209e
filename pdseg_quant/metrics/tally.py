"""Running scores, for any task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.metrics.pixels import PixelTally
from pdseg_quant.metrics.protocol import ProtocolTally
from pdseg_quant.metrics.retrieval import RetrievalTally
from pdseg_quant.metrics.top_k import TopKTally


class Tally(Protocol):
    headline: str  # the figure that stands for the model

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        """Count the network's output for one evaluation sample."""

    def figures(self) -> dict[str, float]:
        """For retrieval this searches the gallery, so ask once, at the end."""

    def summary(self) -> list[str]:
        """The log lines that end an evaluation."""

    def state(self) -> dict[str, np.ndarray]: ...

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        """Also count the samples behind another tally's `state`."""


def new_tally(cfg: Config) -> Tally:
    if cfg.TEST.PROTOCOL:
        return ProtocolTally(cfg.DATASET.NUM_CLASSES, cfg.DATASET.IGNORE_INDEX, cfg.TEST.PROTOCOL.auc_roc)
    if cfg.TASK == "segmentation":
        return PixelTally(cfg.DATASET.NUM_CLASSES, cfg.DATASET.IGNORE_INDEX)
    if cfg.TASK == "retrieval":
        return RetrievalTally(cfg.RETRIEVAL.RECALL_AT, cfg.RETRIEVAL.NORMALIZE, cfg.RETRIEVAL.BLOCK_SIZE)
    return TopKTally(cfg.DATASET.NUM_CLASSES)


def figure_names(cfg: Config) -> list[str]:
    return list(new_tally(cfg).figures())
