"""The config that `init` writes: a small network that trains on a CPU in minutes, with no download."""

from __future__ import annotations

import logging
import math
from statistics import median_low
from typing import Any

from pdseg_quant.data.check.census import as_setting
from pdseg_quant.data.preprocessing import scaled
from pdseg_quant.data.starter.survey import Found, Survey, band_statistics

logger = logging.getLogger(__name__)

_LONG_SIDE = 512  # larger images are shrunk to this
_CROP_SIDE = 192
_STRIDE = 16  # of the UNet
_BATCH_SIZE = 4
_STEPS = 300
_EVALUATIONS = 4
_RATE, _QAT_RATE = 0.002, 0.0001  # QAT only adapts trained weights, which the float rate would undo
_CLASSIFIER_SIDE = 96
_CLASSIFIER_BATCH_SIZE, _CLIP_BATCH_SIZE = 32, 8


def starter_settings(task: str, found: Survey, training: list[Found]) -> dict[str, Any]:
    of_task = {"segmentation": _segmentation, "classification": _classification, "video": _video}[task]
    settings = of_task(found, len(training))
    if found.image_type != "bands":
        return settings
    mean, std = band_statistics(training)
    if flat := [str(index + 1) for index, spread in enumerate(std) if not spread]:
        logger.warning("These bands have one value in all training images: %s.", ", ".join(flat))
    settings["DATASET"]["IMAGE_TYPE"] = "bands"
    std[std == 0] = 1
    digits = [4 - math.floor(math.log10(spread)) for spread in std]
    rounded = (
        [round(value, n) for value, n in zip(row.tolist(), digits, strict=True)] for row in (mean, std)
    )
    return dict(zip(("MEAN", "STD"), rounded, strict=True)) | settings


def _segmentation(found: Survey, train_count: int) -> dict[str, Any]:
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
        **_training(_BATCH_SIZE, train_count),
    }


def _classification(found: Survey, train_count: int) -> dict[str, Any]:
    side = _whole_strides(min(median_low(map(min, found.sizes)), _CLASSIFIER_SIDE))
    return _classifier(found, side) | _training(_CLASSIFIER_BATCH_SIZE, train_count)


def _video(found: Survey, train_count: int) -> dict[str, Any]:
    return _classifier(found, _CLASSIFIER_SIDE) | _training(_CLIP_BATCH_SIZE, train_count)


def _classifier(found: Survey, side: int) -> dict[str, Any]:
    return {
        "DATASET": {"NUM_CLASSES": len(found.class_names), "CLASS_NAMES": found.class_names},
        "TRAIN_CROP_SIZE": [side, side],
        "EVAL_CROP_SIZE": [side, side],
        "AUG": {"AUG_METHOD": "resizedcrop", "MIN_CROP_AREA": 0.5},
        "MODEL": {"MODEL_NAME": "resnet18"},
    }


def _training(batch_size: int, train_count: int) -> dict[str, Any]:
    batch_size = min(batch_size, train_count)
    epochs = math.ceil(_STEPS / (train_count // batch_size))
    return {
        "BATCH_SIZE": batch_size,
        "SOLVER": {"OPTIMIZER": "adam", "LR": _RATE, "LR_POLICY": "poly", "NUM_EPOCHS": epochs},
        "QUANT": {"LR": _QAT_RATE, "NUM_EPOCHS": math.ceil(epochs / 4)},
        "TRAIN": {"SNAPSHOT_EPOCH": math.ceil(epochs / _EVALUATIONS)},
    }


def _whole_strides(side: int) -> int:
    return max(2, math.ceil(side / _STRIDE)) * _STRIDE
