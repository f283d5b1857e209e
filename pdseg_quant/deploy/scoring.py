"""From resized images or clips to their scores, the same way for a file and for the simulation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import RunError
from pdseg_quant.tasks.task import frames, whole_image_batch_size
from pdseg_quant.tasks.tiling import predict_scores

Scorer = Callable[[np.ndarray], np.ndarray]  # a padded uint8 NHWC batch to [N, K, ...] scores or embeddings
T = TypeVar("T")


def file_scorer(runtime: Runtime, threads: int | None = None) -> Scorer:
    manifest, path = runtime.manifest, runtime.files[0]
    try:
        run = runtime.load(threads)
    except Exception as error:  # each runtime has exception types of its own
        raise RunError(f"{runtime.title} cannot load {path}: {error}") from error

    def score(images: np.ndarray) -> np.ndarray:
        try:
            result = run(manifest.file_input(images))
        except Exception as error:
            size = f"{images.shape[2]}x{images.shape[1]}"
            raise RunError(f"{runtime.title} cannot run {path} on a {size} image: {error}") from error
        if manifest.end_to_end:
            return votes(result, manifest.num_classes)
        if runtime.gives_probabilities:  # tiles and frames are averaged before the softmax
            return np.log(np.maximum(result, np.finfo(np.float32).tiny))
        return result

    return score


def votes(labels: np.ndarray, classes: int) -> np.ndarray:
    """Scores for NHW labels: one vote for each pixel's class, which overlapping tiles can add up."""
    return (labels[:, None] == np.arange(classes, dtype=np.uint8)[:, None, None]).astype(np.float32)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Of one image's or clip's classes."""
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def unit_length(embeddings: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(embeddings, axis=-1, keepdims=True)
    return embeddings / np.where(lengths > 0, lengths, np.float32(1))


def batched(items: Iterable[T], manifest: Manifest) -> Iterator[list[T]]:
    """As many at a time as `batch_scores` takes. Images to segment differ in size, so they go alone."""
    size = 1 if manifest.per_pixel else whole_image_batch_size(manifest.size, manifest.num_segments)
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batch_scores(scorer: Scorer, images: Sequence[np.ndarray], manifest: Manifest) -> np.ndarray:
    """[N, K, H, W] or [N, K], valid until `scorer` is called again. A clip gets the mean of its frames."""
    if manifest.per_pixel:
        (image,) = images
        tiling = manifest.tile_size, manifest.tile_overlap, manifest.size if manifest.fixed_size else None
        return predict_scores(scorer, image, manifest.preprocessing, *tiling)[None]
    scores = scorer(network_input(images, manifest))
    return scores.reshape(len(images), manifest.num_segments, -1).mean(axis=1)


def network_input(images: Sequence[np.ndarray], manifest: Manifest) -> np.ndarray:
    """Images, or the frames of clips, as one uint8 NHWC batch of the manifest's size."""
    width, height = manifest.size
    return np.stack(
        [manifest.preprocessing.pad(frame[:height, :width]) for image in images for frame in frames(image)]
    )


def scored(
    scorer: Scorer, samples: Iterable[Sample], manifest: Manifest
) -> Iterator[tuple[Sample, np.ndarray]]:
    """Each evaluation sample with its scores, which are valid until the next is asked for."""
    for batch in batched(samples, manifest):
        yield from zip(batch, batch_scores(scorer, [s["image"] for s in batch], manifest), strict=True)
