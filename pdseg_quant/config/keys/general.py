"""The keys outside any group."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pdseg_quant.config.keys.key import TASKS, Key, Values
from pdseg_quant.config.rules import (
    COUNT,
    POSITIVE,
    REAL,
    SIZE,
    TEXT,
    list_of,
    one_of,
    whole,
)

_NORMALIZED = "Input is (pixel / 255 - MEAN) / STD; for `bands`, without the 255."

KEYS: dict[str, Key] = {
    "TASK": Key("segmentation", one_of(*TASKS), "The job."),
    "RECIPE": Key("", TEXT, "Names the default output folder. Default: the config file's name."),
    "SEED": Key(0, whole(0, 2**31 - 1), "Decides initial weights, sample order, augmentation and dropout."),
    "MEAN": Key([0.5] * 3, list_of(REAL), _NORMALIZED),
    "STD": Key([0.5] * 3, list_of(POSITIVE), _NORMALIZED),
    "BATCH_SIZE": Key(1, COUNT, "Images in one optimizer step, over all ranks."),
    "TRAIN_CROP_SIZE": Key((), SIZE, "Training images are padded and cropped to this. Required."),
    "EVAL_CROP_SIZE": Key((), SIZE, "Evaluated images are padded to at least this. Required."),
    "DEVICE": Key(
        "cpu", TEXT, "`cpu`, `gpu` (as `--use_gpu`), `xpu`, or the type of a Paddle plug-in, such as `npu`."
    ),
    "KERNELS": Key(
        "auto", one_of("auto", "onednn", "paddle"), "Which [CPU kernels](architecture.md#cpu-kernels) run."
    ),
    "NUM_TRAINERS": Key(1, COUNT, "Set by the launcher; another value is refused."),
    "TRAINER_ID": Key(0, whole(0), "Set by the launcher; another value is refused."),
}


def problems(values: Values) -> Iterator[str]:
    for name in ("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"):
        if not values[name]:
            yield f"{name} is empty. Set it to (width, height), such as (512, 512)."
    for name in ("MEAN", "STD"):
        if len(values[name]) != values["DATASET.DATA_DIM"]:
            yield (
                f"{name} has {len(values[name])} values, but DATASET.IMAGE_TYPE "
                f"{values['DATASET.IMAGE_TYPE']} needs {values['DATASET.DATA_DIM']}."
            )
    if not re.fullmatch(r"[a-z][a-z0-9_]*", values["DEVICE"]):
        yield (
            f"DEVICE is '{values['DEVICE']}'. Name a kind of device in lower case, such as cpu, gpu or npu. "
            "FLAGS_selected_gpus or CUDA_VISIBLE_DEVICES chooses among GPUs."
        )
    for name in ("NUM_TRAINERS", "TRAINER_ID"):
        if values[name] != KEYS[name].default:
            yield f"{name} comes from the launcher, not the config. Remove it, and see docs/distributed.md."
