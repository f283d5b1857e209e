"""From resized images or clips to predictions, the same way for a file and for the simulation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from pdseg_quant.data.memory import is_out_of_memory
from pdseg_quant.deploy.contents import MANIFEST
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.tasks.predictions import Classes, Embeddings, Masks, Prediction, Scorer

T = TypeVar("T")


def prediction_of(manifest: Manifest) -> Prediction:
    if manifest.per_pixel:
        tiles = manifest.tile_size, manifest.tile_overlap
        return Masks(
            manifest.preprocessing, manifest.num_classes, *tiles, manifest.fixed_size, manifest.size_multiple
        )
    if manifest.task == "retrieval":
        return Embeddings(manifest.preprocessing, normalize=manifest.normalize_embeddings)
    return Classes(manifest.preprocessing, manifest.num_segments)


def file_scorer(runtime: Runtime, threads: int | None = None) -> Scorer:
    """It raises MemoryError if memory runs out, and RunError for any other failure of the runtime."""
    manifest, path = runtime.manifest, runtime.files[0]
    try:
        run = runtime.load(threads)
    except Exception as error:  # each runtime has exception types of its own
        raise RunError(f"{runtime.title} cannot load {path}: {error}") from error

    def score(images: np.ndarray) -> np.ndarray:
        try:
            result = run(manifest.file_input(images))
        except Exception as error:
            if is_out_of_memory(error):
                raise MemoryError(str(error)) from error
            size = f"{images.shape[2]}x{images.shape[1]}"
            raise RunError(f"{runtime.title} cannot run {path} on a {size} image: {error}") from error
        if manifest.end_to_end:
            return votes(result, manifest.num_classes)
        if manifest.task != "retrieval" and result.shape[1] != manifest.num_classes:
            raise UserError(
                f"{path} gives {result.shape[1]} classes, but the {MANIFEST} beside it has "
                f"{manifest.num_classes}. They are from different exports: copy the whole folder again."
            )
        if runtime.gives_probabilities:  # tiles and frames are averaged before the softmax
            np.log(np.maximum(result, np.finfo(np.float32).tiny, out=result), out=result)
        return result

    return score


def votes(labels: np.ndarray, classes: int) -> np.ndarray:
    """Scores for NHW labels: one vote for each pixel's class, which overlapping tiles can add up."""
    return (labels[:, None] == np.arange(classes, dtype=np.uint8)[:, None, None]).astype(np.float32)


def batched(items: Iterable[T], prediction: Prediction) -> Iterator[list[T]]:
    """As many at a time as `prediction` takes."""
    remaining = iter(items)
    while batch := list(islice(remaining, prediction.batch_size)):
        yield batch
