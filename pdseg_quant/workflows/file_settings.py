"""The config of `quantize`, made from the model file, the flags and any overrides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pdseg_quant.config import Config, load_config
from pdseg_quant.config.keys.data import CHANNELS
from pdseg_quant.config.loading import Overrides, as_settings, checked_settings, checked_value
from pdseg_quant.config.targets import target_named
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.deploy.endings import RAW, Ending
from pdseg_quant.deploy.interface import Interface
from pdseg_quant.errors import UserError

_TAKEN = (
    *("QUANT.", "FREEZE.", "TEST.TILE_", "RETRIEVAL.NORMALIZE", "DATASET.CLASS_NAMES", "DATASET.IMAGE_TYPE"),
    *("AUG.AUG_METHOD", "AUG.INF_RESIZE_VALUE", "AUG.CROP_RATIO", "AUG.TO_RGB"),
    *("TASK", "RECIPE", "SEED", "DEVICE", "KERNELS", "MEAN", "STD", "EVAL_CROP_SIZE"),
)
_REFUSED = (
    *("QUANT.ENGINE", "QUANT.LR", "QUANT.NUM_EPOCHS", "QUANT.RANGE_LR", "QUANT.FREEZE_", "QUANT.MOVING_RATE"),
    *("FREEZE.SAVE_DIR", "FREEZE.END_TO_END"),
)
_USUAL_INPUTS = (
    "They apply to pixel / 255. Models from torchvision and timm mostly take --mean 0.485 0.456 0.406 "
    "--std 0.229 0.224 0.225; one that takes 0 to 1 needs --mean 0 --std 1, and one that takes 0 to 255 "
    "--mean 0 --std 0.00392157."
)


def stated_settings(
    overrides: Overrides,
    mean: Sequence[float] | float | None,
    std: Sequence[float] | float | None,
    bgr: bool,
    size: Sequence[int] | None,
    exported: Mapping[str, Any],
) -> dict[str, Any]:
    """What the user has said, by config key. It is checked before the model is read."""
    words = as_settings(overrides)
    raw = {"TASK": words.pop("TASK")} if str(words.get("TASK")).lower() == RAW else {}  # no config's task
    stated = checked_settings(words, "the overrides") | dict.fromkeys(raw, RAW)
    for key, value in stated.items():
        applies = key.startswith(_TAKEN) and not key.startswith(_REFUSED)
        if not applies and (key, value) != ("QUANT.NUM_EPOCHS", 0):
            raise UserError(
                f"{key} has no effect on `quantize`, which trains nothing and takes the network's facts from "
                "its file. Remove it; docs/quantize.md lists the keys that apply."
            )
    for key, flag, given in (
        ("MEAN", "--mean", mean),
        ("STD", "--std", std),
        ("EVAL_CROP_SIZE", "--size", size),
    ):
        if given is None:
            continue
        values = [given] if isinstance(given, int | float) else [*given]
        if key in stated:
            raise UserError(f"Both {flag} and {key} are given. Remove one.")
        stated[key] = checked_value(key, values if key == "EVAL_CROP_SIZE" else [*map(float, values)], flag)
    stated = {**exported, **stated}
    if not {"MEAN", "STD"} <= stated.keys():
        raise UserError(
            "A model file does not say how its images are normalized. Give the --mean and --std that it was "
            f"trained with, and --bgr if it takes BGR. {_USUAL_INPUTS}"
        )
    if bgr and stated.get("AUG.TO_RGB"):
        raise UserError("--bgr contradicts AUG.TO_RGB. Remove one.")
    return {"AUG.TO_RGB": not bgr} | stated


def config_for(
    model: Path, channels: int, ending: Ending, size: Size, stated: Mapping[str, Any], folder: Path
) -> tuple[Config, Interface]:
    """The config, and the file's interface as the user's TASK reads it."""
    stated, interface = dict(stated), ending.interface
    task = stated.pop("TASK", ending.task)
    if task in (RAW, "retrieval"):
        interface = replace(interface, meaning="values", class_axis=None)
    elif task != ending.task:
        raise UserError(
            f"The first output of {model} is not for TASK {task}. Remove TASK, or set it to retrieval for "
            f"embeddings, or to {RAW} for values that are to be left as they are."
        )
    stated |= _input_settings(model, channels, stated)
    target = target_named(stated.get("QUANT.TARGET", "x86"))
    unwanted = () if stated.get("FREEZE.OUTPUT_OP") else ("paddle",)  # PaddleSeg's deploy script needs it
    settings: dict[str, Any] = {
        "RECIPE": model.stem,
        "TRAIN_CROP_SIZE": size,
        "EVAL_CROP_SIZE": size,
        "DATASET.NUM_CLASSES": ending.classes if task == ending.task else 2,
        "FREEZE.SAVE_DIR": str(folder),
        "FREEZE.FORMATS": [*(name for name in target.default_formats if name not in unwanted), "onnx"],
        "QUANT.NUM_EPOCHS": 0,
    }
    if task in ("segmentation", RAW):  # the whole image is stretched to the network's size
        settings |= {"TASK": "segmentation", "AUG.FIX_RESIZE_SIZE": size}
    else:
        settings |= {"TASK": task, "AUG.CROP_RATIO": 1.0}
    return load_config(None, settings | stated), interface


def _input_settings(model: Path, channels: int, stated: Mapping[str, Any]) -> dict[str, Any]:
    """Any count of channels but 1 and 3 is bands in the files' own order, whose MEAN has the files' units."""
    to_rgb = stated["AUG.TO_RGB"]
    usual = {1: "mono", 3: "rgb", 4: "bands" if to_rgb else "rgba"}.get(channels, "bands")
    kind = stated.get("DATASET.IMAGE_TYPE", usual)
    settings = {"DATASET.IMAGE_TYPE": kind, "AUG.TO_RGB": to_rgb and kind in ("rgb", "gray")}
    if CHANNELS.get(kind, channels) != channels:
        raise UserError(
            f"{model} takes {channels} channel(s), unlike DATASET.IMAGE_TYPE {kind}. Remove that."
        )
    if kind != "bands" and max(stated["MEAN"]) > 1:
        raise UserError(
            f"--mean is {' '.join(map(str, stated['MEAN']))}, but --mean and --std apply to pixel / 255. "
            "Divide both by 255."
        )
    for key in ("MEAN", "STD"):
        values = [value * (255 if kind == "bands" else 1) for value in stated[key]]
        if len(values) not in (1, channels):
            raise UserError(
                f"--{key.lower()} has {len(values)} values, but {model} takes {channels} channel(s)."
            )
        settings[key] = values * (channels // len(values))
    return settings
