"""The config that `init` writes: a small network that trains on a CPU in minutes, with no download."""

from __future__ import annotations

import math
from statistics import median_low
from typing import Any

from pdseg_quant.data.check.census import as_setting
from pdseg_quant.data.preprocessing import scaled
from pdseg_quant.data.starter.survey import Survey

_LONG_SIDE = 512  # larger images are shrunk to this
_CROP_SIDE = 192
_STRIDE = 16  # of the UNet
_BATCH_SIZE = 4
_STEPS = 300
_EVALUATIONS = 4
_CLASSIFIER_SIDE = 96
_CLASSIFIER_BATCH_SIZE, _CLIP_BATCH_SIZE = 32, 8


def segmentation_settings(found: Survey, train_images: int) -> dict[str, Any]:
    long_side = min(median_low(map(max, found.sizes)), _LONG_SIDE)
    sides = list(zip(*(scaled(size, long_side / max(size)) for size in found.sizes), strict=True))
    dataset: dict[str, Any] = {"NUM_CLASSES": len(found.class_names), "CLASS_NAMES": found.class_names}
    if found.label_map:
        dataset["LABEL_MAP"] = as_setting(found.label_map)
    return {
        "DATASET": dataset,
        "TRAIN_CROP_SIZE": [min(_whole_strides(median_low(side)), _CROP_SIDE) for side in sides],
        "EVAL_CROP_SIZE": [_whole_strides(max(side)) for side in sides],
        "AUG": {
            "AUG_METHOD": "rangescaling",
            "MIN_RESIZE_VALUE": round(0.8 * long_side),
            "MAX_RESIZE_VALUE": round(1.2 * long_side),
            "INF_RESIZE_VALUE": long_side,
        },
        "MODEL": {"MODEL_NAME": "unet", "BN_MOMENTUM": 0.9, "UNET": {"BASE_CHANNELS": 16}},
        **_training(_BATCH_SIZE, train_images),
    }


def classifier_settings(found: Survey, train_images: int) -> dict[str, Any]:
    """For clips too, of which the survey has no sizes."""
    side = median_low(map(min, found.sizes)) if found.sizes else _CLASSIFIER_SIDE
    size = [_whole_strides(min(side, _CLASSIFIER_SIDE))] * 2
    return {
        "DATASET": {"NUM_CLASSES": len(found.class_names), "CLASS_NAMES": found.class_names},
        "TRAIN_CROP_SIZE": size,
        "EVAL_CROP_SIZE": list(size),  # a copy, or YAML would write an alias
        "AUG": {"AUG_METHOD": "resizedcrop", "MIN_CROP_AREA": 0.5},
        "MODEL": {"MODEL_NAME": "resnet18"},
        **_training(_CLASSIFIER_BATCH_SIZE if found.sizes else _CLIP_BATCH_SIZE, train_images),
    }


def _training(batch_size: int, train_images: int) -> dict[str, Any]:
    batch_size = min(batch_size, train_images)
    epochs = math.ceil(_STEPS / (train_images // batch_size))
    return {
        "BATCH_SIZE": batch_size,
        "SOLVER": {"OPTIMIZER": "adam", "LR": 0.002, "LR_POLICY": "poly", "NUM_EPOCHS": epochs},
        "TRAIN": {"SNAPSHOT_EPOCH": math.ceil(epochs / _EVALUATIONS)},
    }


def _whole_strides(side: int) -> int:
    return max(2, math.ceil(side / _STRIDE)) * _STRIDE
