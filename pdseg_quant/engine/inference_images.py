"""Training images as the network will see them at inference: resized, not augmented, and without labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.lists import Entry
from pdseg_quant.data.preprocessing import Preprocessing, Size, size_of
from pdseg_quant.data.sizing import sized
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError
from pdseg_quant.progress import track

# One of QUANT.CALIBRATION_BATCHES is so many pixels, and between so many images.
_PIXELS, _FEWEST_IMAGES, _MOST_IMAGES = 2**20, 2, 64
_PIXELS_AT_ONCE = 2**18  # calibration holds all the tensors of a batch
_LARGEST_WHOLE = 2**19  # pixels; of a larger image, windows of TRAIN_CROP_SIZE are taken


def image_count(size: Size, batches: int) -> int:
    """How many images of this size post-training takes for a value of QUANT.CALIBRATION_BATCHES."""
    return batches * min(max(_PIXELS // math.prod(size), _FEWEST_IMAGES), _MOST_IMAGES)


def in_batches(images: Iterable[np.ndarray], size: Size) -> Iterator[np.ndarray]:
    """CHW images of this size, stacked into batches that take little memory."""
    images = iter(images)
    while batch := list(islice(images, max(_PIXELS_AT_ONCE // math.prod(size), 1))):
        yield np.stack(batch)


def inference_images(cfg: Config, rows: Sequence[Entry] | Sequence[Record]) -> Iterator[np.ndarray]:
    """Normalized NCHW batches of one size, from rows of a list that `SEED` picks."""
    size = cfg.EVAL_CROP_SIZE
    if cfg.TASK == "segmentation":
        size = cfg.TEST.TILE_SIZE or size
        size = size if math.prod(size) <= _LARGEST_WHOLE else min(size, cfg.TRAIN_CROP_SIZE, key=math.prod)
    preprocessing, rng = Preprocessing.from_config(cfg), np.random.default_rng(cfg.SEED)
    count = image_count(size, cfg.QUANT.CALIBRATION_BATCHES)
    picked = [rows[index] for index in rng.permutation(len(rows))[:count]]
    windows = (
        preprocessing.normalize(window)
        for row in track(picked, "Reading calibration images", unit="images", announce=False)
        for window in _windows(
            preprocessing.pad(_image(row, preprocessing, cfg, rng), size),
            size,
            count // len(picked),
            rng,
        )
    )
    return in_batches(windows, size)


def _image(
    row: Entry | Record, preprocessing: Preprocessing, cfg: Config, rng: np.random.Generator
) -> np.ndarray:
    """The row's image, or a frame of its clip, at the size that it is evaluated at."""
    try:
        if isinstance(row, Record) and cfg.TASK == "video":
            frames = ClipReader.from_config(cfg).read(row.path, None)
            image = frames[int(rng.integers(len(frames)))]
        else:
            image = preprocessing.read(row.path if isinstance(row, Record) else row.image)
    except UserError as error:
        raise UserError(f"{row.where}: {error}") from None
    steps = cfg.TEST.PROTOCOL.transforms if cfg.TEST.PROTOCOL and not cfg.TEST.TILE_SIZE else ()
    return sized(preprocessing.resize(image), steps, preprocessing.padding_colour)[0]


def _windows(image: np.ndarray, size: Size, most: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """At random places, and no more than the image holds side by side."""
    (width, height), (across, down) = size_of(image), size
    for _ in range(min(most, width * height // (across * down))):
        left, top = rng.integers(width - across + 1), rng.integers(height - down + 1)
        yield image[top : top + down, left : left + across]
