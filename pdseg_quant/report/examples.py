"""The samples on which the float and the quantized model differ most, or else a float model errs most."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.samples import has_label
from pdseg_quant.tasks.predictions import probabilities, unit_length


@dataclass(order=True)
class Example:
    weight: float  # what it is chosen by
    place: int  # among the verified samples
    difference: float = field(compare=False)  # share of pixels, of probability, or 1 - cosine
    sample: Sample = field(compare=False)
    predictions: list[np.ndarray] = field(compare=False)  # the float model's, then any quantized one's


class Examples:
    """Watches a verification, and keeps FREEZE.REPORT_IMAGES of its samples."""

    def __init__(self, cfg: Config, quantized: bool) -> None:
        self._cfg, self._quantized, self._seen = cfg, quantized, 0
        self._kept: list[Example] = []
        self._gallery: list[tuple[int, int, list[np.ndarray]]] = []  # place, unique id, embeddings

    def watch(self, sample: Sample, trained: np.ndarray, *files: np.ndarray) -> None:
        """The last file of a quantized model is the float one."""
        place, room = self._seen, self._cfg.FREEZE.REPORT_IMAGES
        self._seen += 1
        if not room or "label" not in sample:  # a generated image would show nothing
            return
        predictions = [files[-1], trained] if self._quantized else [trained]
        if self._cfg.TASK in ("classification", "video"):
            predictions = list(map(probabilities, predictions))
        if not sample.get("is_query", True):
            self._gallery.append((place, int(sample["unique_id"]), predictions))
            return
        difference, changed = (
            self._between(*predictions) if self._quantized else self._error(predictions[0], sample)
        )
        if difference > 0:
            heapq.heappush(self._kept, Example(difference + changed, place, difference, sample, predictions))
            if len(self._kept) > room:
                heapq.heappop(self._kept)

    def chosen(self) -> list[Example]:
        return sorted(self._kept, reverse=True)

    def nearest(self, query: Example) -> list[int]:
        """For each model, the place of the gallery image that it finds first."""
        own = int(query.sample["unique_id"])
        gallery = [
            (place, vectors) for place, unique_id, vectors in self._gallery if unique_id != own or own < 0
        ]
        return [
            max(gallery, key=lambda image: float(image[1][model] @ embedding))[0]
            for model, embedding in enumerate(query.predictions if gallery else ())
        ]

    def _between(self, first: np.ndarray, second: np.ndarray) -> tuple[float, bool]:
        """How far apart two predictions are, and whether an image's or a clip's class changes."""
        if self._cfg.TASK == "retrieval":
            return 1 - float(unit_length(first) @ unit_length(second)), False
        if self._cfg.TASK == "segmentation":
            return float(np.mean(first != second)), False
        return float(np.abs(first - second).sum() / 2), bool(first.argmax() != second.argmax())

    def _error(self, prediction: np.ndarray, sample: Sample) -> tuple[float, bool]:
        label = sample["label"]
        if self._cfg.TASK == "retrieval" or not has_label(sample, self._cfg):
            return 0.0, False
        if self._cfg.TASK == "segmentation":
            return float(np.mean((prediction != label)[label != self._cfg.DATASET.IGNORE_INDEX])), False
        return 1 - float(prediction[label]), bool(prediction.argmax() != label)
