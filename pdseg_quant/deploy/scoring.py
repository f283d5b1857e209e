"""From resized images or clips to predictions, the same way for a file and for the simulation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from pdseg_quant.data.memory import is_out_of_memory
from pdseg_quant.data.preprocessing import size_of
from pdseg_quant.deploy.contents import MANIFEST
from pdseg_quant.deploy.endings import RAW
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import ReplacingRuntime, Runtime
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.tasks.predictions import Classes, Embeddings, Masks, Prediction, Scorer
from pdseg_quant.tasks.protocol import following

T = TypeVar("T")


@dataclass(frozen=True)
class Values(Embeddings):
    """An output of any shape, compared as one long vector. It may have no batch axis, so images go singly."""

    @property
    def batch_size(self) -> int:
        return 1


def prediction_of(manifest: Manifest) -> Prediction:
    if manifest.task == RAW:
        return Values(manifest.preprocessing, normalize=False)
    if manifest.per_pixel:
        tiles = manifest.tile_size, manifest.tile_overlap
        masks = Masks(
            manifest.preprocessing, manifest.num_classes, *tiles, manifest.fixed_size, manifest.size_multiple
        )
        return following(masks, manifest.protocol)
    if manifest.task == "retrieval":
        return Embeddings(manifest.preprocessing, normalize=manifest.normalize_embeddings)
    return Classes(manifest.preprocessing, manifest.num_segments)


def file_scorer(runtime: Runtime, threads: int | None = None) -> Scorer:
    """It raises MemoryError if memory runs out, and RunError for any other failure of the runtime."""
    manifest, path = runtime.manifest, runtime.files[0]
    run = _loaded(runtime, lambda: runtime.load(threads))

    def score(images: np.ndarray) -> np.ndarray:
        result = run(images)
        if runtime.interface:
            return scores_in(result, images, manifest)
        if manifest.end_to_end:
            return votes(result, manifest.num_classes)
        if manifest.has_classes and result.shape[1] != manifest.num_classes:
            raise UserError(
                f"{path} gives {result.shape[1]} classes, but the {MANIFEST} beside it has "
                f"{manifest.num_classes}. They are from different exports: copy the whole folder again."
            )
        if runtime.gives_probabilities:  # tiles and frames are averaged before the softmax
            np.log(np.maximum(result, np.finfo(np.float32).tiny, out=result), out=result)
        return result

    return score


def file_outputs(runtime: Runtime, threads: int | None = None) -> Callable[[np.ndarray], list[np.ndarray]]:
    """As `file_scorer`, but for all the outputs of a file that has its source's, as they are."""
    assert isinstance(runtime, ReplacingRuntime)
    return _loaded(runtime, lambda: partial(runtime.run, runtime.open(threads)))


def scores_in(output: np.ndarray, images: np.ndarray, manifest: Manifest) -> np.ndarray:
    """The scores that the first output of a source file, or of its replacement, holds for these images."""
    assert manifest.interface
    size = size_of(images[0]) if manifest.per_pixel else None
    return manifest.interface.scores(output, manifest.num_classes, size)


def _loaded(runtime: Runtime, load: Callable[[], Callable[[np.ndarray], T]]) -> Callable[[np.ndarray], T]:
    """What `load` gives, but for uint8 images, and with our errors for the runtime's."""
    path = runtime.files[0]
    try:
        run = load()
    except Exception as error:  # each runtime has exception types of its own
        raise RunError(f"{runtime.title} cannot load {path}: {error}") from error

    def on_images(images: np.ndarray) -> T:
        try:
            return run(runtime.manifest.file_input(images))
        except Exception as error:
            if is_out_of_memory(error):
                raise MemoryError(str(error)) from error
            size = f"{images.shape[2]}x{images.shape[1]}"
            raise RunError(f"{runtime.title} cannot run {path} on a {size} image: {error}") from error

    return on_images


def votes(labels: np.ndarray, classes: int) -> np.ndarray:
    """Scores for NHW labels: one vote for each pixel's class, which overlapping tiles can add up."""
    return (labels[:, None] == np.arange(classes, dtype=np.uint8)[:, None, None]).astype(np.float32)


def batched(items: Iterable[T], prediction: Prediction) -> Iterator[list[T]]:
    """As many at a time as `prediction` takes."""
    remaining = iter(items)
    while batch := list(islice(remaining, prediction.batch_size)):
        yield batch
