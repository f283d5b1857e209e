"""Class scores for an image of any size, whole or in overlapping tiles."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pdseg_quant.data.preprocessing import Preprocessing, Size, size_of


def predict_scores(
    run: Callable[[np.ndarray], np.ndarray],
    image: np.ndarray,
    preprocessing: Preprocessing,
    tile_size: Size | tuple[()] | None = None,
    overlap: float = 0.25,
    fixed_size: Size | None = None,
) -> np.ndarray:
    """[K, H, W] for a resized uint8 HWC image. `run` maps a padded uint8 NHWC batch to NCHW scores.

    A network that takes only `fixed_size` gets every larger image in tiles of that size.
    """
    width, height = size_of(image)
    tile = fixed_size or tile_size or None
    if tile is None or (width <= tile[0] and height <= tile[1]):
        return run(preprocessing.pad(image, tile)[None])[0, :, :height, :width]
    total, weight = np.zeros(0, np.float32), np.zeros((height, width), np.float32)
    for top in _starts(height, tile[1], overlap):
        for left in _starts(width, tile[0], overlap):
            window = np.s_[top : top + tile[1], left : left + tile[0]]
            scores = predict_scores(run, image[window], preprocessing, tile)
            if not total.size:
                total = np.zeros((len(scores), height, width), np.float32)
            # A tile knows least about its edges, so there its neighbour counts for more.
            trust = np.outer(*map(_tent, scores.shape[1:]))
            total[:, *window] += scores * trust
            weight[window] += trust
    total /= weight
    return total


def _starts(length: int, tile: int, overlap: float) -> list[int]:
    slack = max(length - tile, 0)
    count = math.ceil(slack / max(1, int(tile * (1 - overlap)))) + 1
    return [round(start) for start in np.linspace(0, slack, count)]


def _tent(length: int) -> np.ndarray:
    rising = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(rising, rising[::-1])
