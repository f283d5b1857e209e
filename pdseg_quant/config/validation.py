"""Values that follow from others, and settings that must agree."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from pdseg_quant.config.keys import KEYS
from pdseg_quant.errors import UserError

ONE_CHANNEL_LOSSES = frozenset({"dice_loss", "bce_loss", "lovasz_hinge_loss"})
DERIVED_KEYS = {"DATASET.DATA_DIM": "DATASET.IMAGE_TYPE", "DATASET.PADDING_VALUE": "MEAN"}
_CHECKPOINT_PATHS = (
    "TRAIN.MODEL_SAVE_DIR",
    "TRAIN.PRETRAINED_MODEL_DIR",
    "TRAIN.RESUME_MODEL_DIR",
    "TEST.TEST_MODEL",
)


def complete(values: dict[str, Any]) -> dict[str, Any]:
    """Fill in what follows from other keys, then refuse any contradiction."""
    values["MODEL.MODEL_NAME"] = values["MODEL.MODEL_NAME"].strip().lower()
    if values["MODEL.MODEL_NAME"] == "icnet" and len(values["MODEL.MULTI_LOSS_WEIGHT"]) != 3:
        values["MODEL.MULTI_LOSS_WEIGHT"] = [1.0, 0.4, 0.16]
    channels = 4 if values["DATASET.IMAGE_TYPE"] == "rgba" else 3
    for name in ("MEAN", "STD"):
        if len(set(values[name])) == 1:
            values[name] = values[name][:1] * channels
    for name, derived in zip(DERIVED_KEYS, (channels, [255 * mean for mean in values["MEAN"]]), strict=True):
        if values[name] not in (derived, KEYS[name].default):
            raise UserError(f"{name} follows from {DERIVED_KEYS[name]}, so it is {derived}. Remove it.")
        values[name] = derived
    for name in _CHECKPOINT_PATHS:
        values[name] = os.path.expanduser(values[name])  # noqa: PTH111 (Path would turn '' into '.')
    values["FREEZE.FORMATS"] = list(dict.fromkeys(values["FREEZE.FORMATS"]))
    if values["QUANT.ENGINE"] == "paddleslim":
        values["QUANT.SCHEME"] = "legacy"
        if values["FREEZE.FORMATS"] == KEYS["FREEZE.FORMATS"].default:
            values["FREEZE.FORMATS"] = ["paddle"]
    if problems := list(_problems(values)):
        raise UserError("\n".join(problems))
    return values


def _problems(values: dict[str, Any]) -> Iterator[str]:
    def changed(name: str) -> bool:
        return values[name] != KEYS[name].default

    for name in ("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE", "AUG.FIX_RESIZE_SIZE"):
        if not values[name]:
            yield f"{name} is empty. Set it to (width, height), such as (512, 512)."
    for name in ("SOLVER.LOSS", "MODEL.MULTI_LOSS_WEIGHT", "FREEZE.FORMATS", "FREEZE.SAVE_DIR"):
        if not values[name]:
            yield f"{name} is empty. Its default is {KEYS[name].default}."
    for name in ("MEAN", "STD"):
        if len(values[name]) != values["DATASET.DATA_DIM"]:
            yield (
                f"{name} has {len(values[name])} values, but DATASET.IMAGE_TYPE "
                f"{values['DATASET.IMAGE_TYPE']} needs {values['DATASET.DATA_DIM']}."
            )
    for low, high in (
        ("AUG.MIN_SCALE_FACTOR", "AUG.MAX_SCALE_FACTOR"),
        ("AUG.MIN_RESIZE_VALUE", "AUG.MAX_RESIZE_VALUE"),
        ("SOLVER.BEGIN_EPOCH", "SOLVER.NUM_EPOCHS"),
    ):
        if values[low] > values[high]:
            yield f"{low} ({values[low]}) must not be above {high} ({values[high]})."
    for name in filter(changed, ("NUM_TRAINERS", "TRAINER_ID")):
        yield f"{name} comes from the launcher, not the config. Remove it, and see docs/distributed.md."
    for name in filter(changed, ("MODEL.FP16", "MODEL.SCALE_LOSS")):
        yield f"{name} is set, but mixed precision is not available. Remove it."
    if values["QUANT.ENGINE"] == "paddleslim":
        beyond_legacy = [
            *filter(changed, ("QUANT.WEIGHT_BITS", "QUANT.ACTIVATION_BITS", "FREEZE.END_TO_END"))
        ]
        for name in beyond_legacy + ["FREEZE.FORMATS"] * (values["FREEZE.FORMATS"] != ["paddle"]):
            yield (
                "QUANT.ENGINE paddleslim serves the legacy recipe alone (8 bits, a plain Paddle model), so "
                f"{name} cannot be {values[name]}. Use QUANT.SCHEME legacy with the native engine."
            )
    yield from _class_problems(values)
    yield from _loss_problems(values)


def _class_problems(values: dict[str, Any]) -> Iterator[str]:
    classes, ignored = values["DATASET.NUM_CLASSES"], values["DATASET.IGNORE_INDEX"]
    for name in ("DATASET.CLASS_NAMES", "SOLVER.CROSS_ENTROPY_WEIGHT"):
        if isinstance(values[name], list) and len(values[name]) not in (0, classes):
            yield f"{name} has {len(values[name])} items, but DATASET.NUM_CLASSES is {classes}."
    for source, target in values["DATASET.LABEL_MAP"] or ():
        if target >= classes and target != ignored:
            yield (
                f"DATASET.LABEL_MAP sends {source} to {target}, which is neither a class "
                f"(0 to {classes - 1}) nor DATASET.IGNORE_INDEX ({ignored})."
            )


def _loss_problems(values: dict[str, Any]) -> Iterator[str]:
    losses = set(values["SOLVER.LOSS"])
    if one_channel := ", ".join(sorted(losses & ONE_CHANNEL_LOSSES)):
        if values["DATASET.NUM_CLASSES"] != 2:
            yield f"SOLVER.LOSS has {one_channel}, which needs DATASET.NUM_CLASSES 2. Use softmax_loss."
        if softmax := ", ".join(sorted(losses - ONE_CHANNEL_LOSSES)):
            yield f"SOLVER.LOSS cannot mix {one_channel} (one output) with {softmax} (one for each class)."
    if values["SOLVER.CROSS_ENTROPY_WEIGHT"] and "softmax_loss" not in losses:
        yield "SOLVER.CROSS_ENTROPY_WEIGHT weighs softmax_loss, which SOLVER.LOSS does not have. Remove it."
