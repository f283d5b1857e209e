"""Tiny data sets and configs for tests that need no network."""

import numpy as np
from PIL import Image

from pdseg_quant.config import load_config


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def photo(seed=0, width=24, height=16):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def stripes(values, dtype=np.uint8, width=24, height=16):
    """A mask with a vertical stripe of each value or colour."""
    row = np.array(values, dtype)[np.arange(width) * len(values) // width]
    return np.stack([row] * height)


def write_pairs(folder, train, val=()):
    """A pair, and a line in train.txt or val.txt, for each mask."""
    for split, masks in (("train", train), ("val", val)):
        for index, mask in enumerate(masks):
            save(folder / f"{split}{index}.bmp", photo([index, split == "val"]))
            save(folder / f"{split}{index}.png", mask)
        lines = [f"{split}{index}.bmp {split}{index}.png\n" for index in range(len(masks))]
        (folder / f"{split}.txt").write_text("".join(lines))


def data_config(folder, overrides=()):
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE", "AUG.FIX_RESIZE_SIZE"), (24, 16))
    return load_config(
        None, {**sizes, "DATASET.DATA_DIR": str(folder), "DATASET.NUM_CLASSES": 2, **dict(overrides)}
    )


def labelled_config(folder, overrides=(), task="classification", classes=4):
    settings = {"TASK": task, "DATASET.DATA_DIR": str(folder), "DATASET.NUM_CLASSES": classes}
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"), (16, 16))
    return load_config(None, {**settings, **sizes, **dict(overrides)})
