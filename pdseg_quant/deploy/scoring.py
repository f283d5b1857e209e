"""From a resized image to class scores and a mask, the same way for a file and for the simulation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import RunError
from pdseg_quant.tasks.tiling import predict_scores

Scorer = Callable[[np.ndarray], np.ndarray]  # a padded uint8 NHWC batch to NCHW scores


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
        if manifest.end_to_end:  # one vote for each pixel's label, which overlapping tiles can add up
            return (result[:, None] == np.arange(manifest.num_classes, dtype=np.uint8)[:, None, None]).astype(
                np.float32
            )
        if runtime.gives_probabilities and manifest.tile_size:  # so that tiles blend as scores do
            return np.log(np.maximum(result, np.finfo(np.float32).tiny))
        return result

    return score


def image_scores(scorer: Scorer, image: np.ndarray, manifest: Manifest) -> np.ndarray:
    fixed_size = manifest.size if manifest.fixed_size else None
    return predict_scores(
        scorer, image, manifest.preprocessing, manifest.tile_size, manifest.tile_overlap, fixed_size
    )


def best_classes(scores: np.ndarray) -> np.ndarray:
    """`scores.argmax(0)` as uint8, plane by plane: NumPy's own takes longer than a small network."""
    best = scores.max(axis=0)
    labels, undecided = np.zeros(best.shape, np.uint8), np.ones(best.shape, bool)
    for plane in scores[:-1]:
        undecided &= plane != best
        labels += undecided
    return labels
