"""Values that follow from others, and settings that must agree."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from pdseg_quant.config.keys import KEYS, PARTS
from pdseg_quant.config.keys.data import CHANNELS
from pdseg_quant.config.targets import TARGETS
from pdseg_quant.errors import UserError

DERIVED_KEYS = {"DATASET.DATA_DIM": "DATASET.IMAGE_TYPE", "DATASET.PADDING_VALUE": "MEAN"}
_CHECKPOINT_PATHS = (
    "TRAIN.MODEL_SAVE_DIR",
    "TRAIN.PRETRAINED_MODEL_DIR",
    "TRAIN.RESUME_MODEL_DIR",
    "TEST.TEST_MODEL",
    "DISTILL.TEACHER",
    "MUTUAL.PEER",
)


def complete(values: dict[str, Any]) -> dict[str, Any]:
    """Fill in what follows from other keys, then refuse any contradiction."""
    values["MODEL.MODEL_NAME"] = values["MODEL.MODEL_NAME"].strip().lower()
    if values["MODEL.MODEL_NAME"] == "icnet" and len(values["MODEL.MULTI_LOSS_WEIGHT"]) != 3:
        values["MODEL.MULTI_LOSS_WEIGHT"] = [1.0, 0.4, 0.16]
    _complete_input(values)
    for name in _CHECKPOINT_PATHS:
        values[name] = os.path.expanduser(values[name])  # noqa: PTH111 (Path would turn '' into '.')
    values["FREEZE.FORMATS"] = list(dict.fromkeys(values["FREEZE.FORMATS"]))
    if values["QUANT.ENGINE"] == "paddleslim":
        values["QUANT.SCHEME"] = "legacy"
    if values["FREEZE.FORMATS"] == KEYS["FREEZE.FORMATS"].default:
        suited = TARGETS[values["QUANT.TARGET"]].default_formats
        values["FREEZE.FORMATS"] = ["paddle"] if values["QUANT.ENGINE"] == "paddleslim" else list(suited)
    if problems := list(_problems(values)):
        raise UserError("\n".join(problems))
    return values


def _complete_input(values: dict[str, Any]) -> None:
    image_type, stated = values["DATASET.IMAGE_TYPE"], values["DATASET.DATA_DIM"]
    channels = CHANNELS.get(image_type, len(values["MEAN"]))
    if image_type == "bands" and stated != KEYS["DATASET.DATA_DIM"].default:
        channels = stated
    if stated == 1 != channels:
        raise UserError(
            "DATASET.DATA_DIM follows from DATASET.IMAGE_TYPE. For one channel, set that to mono."
        )
    for name in ("MEAN", "STD"):
        if len(set(values[name])) == 1:
            values[name] = values[name][:1] * channels
    padding = [mean * (1 if image_type == "bands" else 255) for mean in values["MEAN"]]
    for name, derived in zip(DERIVED_KEYS, (channels, padding), strict=True):
        if values[name] not in (derived, KEYS[name].default):
            raise UserError(f"{name} follows from {DERIVED_KEYS[name]}, so it is {derived}. Remove it.")
        values[name] = derived


def _problems(values: dict[str, Any]) -> Iterator[str]:
    task = values["TASK"]
    for name, key in KEYS.items():
        if task not in key.tasks and values[name] != key.default_for(task):
            yield f"{name} is for TASK {' or '.join(key.tasks)}, and has no effect on {task}. Remove it."
    for part in PARTS:
        yield from part.problems(values)
