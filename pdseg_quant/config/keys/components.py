"""The keys that a PaddleSeg 2.x config is translated into. Any config may set them."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.components import (
    GRADIENT_CLIP,
    GROUP,
    LOSSES,
    MAPPING,
    PROTOCOL,
    REQUIRED,
    SCHEDULES,
    TRANSFORMS,
    component,
    each_of,
    record,
)
from pdseg_quant.config.keys import data, training
from pdseg_quant.config.keys.key import SEGMENTATION, Key, Values, only_for
from pdseg_quant.config.rules import TEXT, one_of, optional

OUTPUT_OPS = ("argmax", "softmax", "none")
_SOLVER = "PaddleSeg 2.x's `lr_scheduler`, `grad_clip_cfg` and `custom_cfg`."

KEYS: dict[str, Key] = {
    "SOLVER.SCHEDULE": Key(None, optional(component(SCHEDULES)), _SOLVER),
    "SOLVER.GRADIENT_CLIP": Key(None, optional(GRADIENT_CLIP), _SOLVER),
    "SOLVER.GROUPS": Key([], each_of(record(GROUP)), _SOLVER),
    **only_for(
        SEGMENTATION,
        {
            "MODEL.PADDLESEG": Key(None, optional(MAPPING), "A 2.x `model`, built by that package."),
            "TRAIN.PRETRAINED_PARTS": Key(
                [],
                each_of(record({"prefix": (TEXT, ""), "source": (TEXT, REQUIRED)})),
                "Its `pretrained` files or URLs: each a `source`, with the `prefix` of its layers.",
            ),
            "AUG.STEPS": Key(
                None, optional(each_of(component(TRANSFORMS))), "2.x transforms, in place of the AUG keys."
            ),
            "SOLVER.HEAD_LOSSES": Key(
                [], each_of(each_of(component(LOSSES))), "Each head's 2.x losses, each with a `coef`."
            ),
            "TEST.PROTOCOL": Key(
                None, optional(PROTOCOL), "Evaluate as 2.x does, with these `transforms` and `test_config`."
            ),
            "FREEZE.OUTPUT_OP": Key(
                None, optional(one_of(*OUTPUT_OPS)), "Ends the Paddle model, for 2.x's deploy script."
            ),
        },
    ),
}

# Each key takes the place of those that start like this.
_REPLACED = {
    "SOLVER.SCHEDULE": ("SOLVER.LR_", "SOLVER.POWER", "SOLVER.GAMMA", "SOLVER.DECAY_EPOCH"),
    "SOLVER.HEAD_LOSSES": ("SOLVER.LOSS", "SOLVER.CROSS_ENTROPY_WEIGHT"),
    "AUG.STEPS": ("AUG.MIRROR", "AUG.FLIP", "AUG.RICH_CROP", "AUG.MIN_", "AUG.MAX_", "AUG.SCALE_STEP_SIZE"),
}


def problems(values: Values) -> Iterator[str]:
    for name, replaced in _REPLACED.items():
        for other, key in (data.KEYS | training.KEYS).items() if values[name] else ():
            if other.startswith(replaced) and values[other] != key.default_for(values["TASK"]):
                yield f"{other} has no effect beside {name}. Remove one."
    if values["QUANT.ENGINE"] == "paddleslim" and (values["MODEL.PADDLESEG"] or values["SOLVER.HEAD_LOSSES"]):
        yield "QUANT.ENGINE paddleslim does not take PaddleSeg 2.x networks or losses. Use the native engine."
    yield from _protocol_problems(values)
    yield from _step_problems(values)
    yield from _loss_problems(values)
    schedule = values["SOLVER.SCHEDULE"] or {}
    if "values" in schedule and len(schedule["values"]) <= len(schedule["boundaries"]):
        yield "PiecewiseDecay needs one more of `values` than of `boundaries`."


def _protocol_problems(values: Values) -> Iterator[str]:
    protocol = values["TEST.PROTOCOL"]
    if values["FREEZE.OUTPUT_OP"] and (
        not protocol
        or values["FREEZE.END_TO_END"]
        or (values["DATASET.IMAGE_TYPE"], values["AUG.TO_RGB"]) not in (("rgb", True), ("mono", False))
    ):
        yield (
            "FREEZE.OUTPUT_OP is for PaddleSeg's deploy script, which needs TEST.PROTOCOL, RGB or mono input "
            "and no FREEZE.END_TO_END. Set it to None."
        )
    if not protocol:
        return
    if values["AUG.AUG_METHOD"] != "stepscaling":
        yield "TEST.PROTOCOL does its own resizing. Set AUG.AUG_METHOD to stepscaling, which does none."
    if not protocol["scales"]:
        yield "The evaluation's `scales` is empty. Its default is [1.0]."
    window, stride = protocol["crop_size"], protocol["stride"]
    if bool(window) != bool(stride) or (window and any(s > w for s, w in zip(stride, window, strict=True))):
        yield f"A sliding window needs `crop_size` and a `stride` no larger, not {window} and {stride}."


def _step_problems(values: Values) -> Iterator[str]:
    for step in values["AUG.STEPS"] or ():
        for low in (name for name in step if name.startswith("min_") and step[name] is not None):
            if (high := step.get(f"max_{low[4:]}")) is not None and step[low] > high:
                yield f"{step['type']} has {low} {step[low]} above max_{low[4:]} {high}."
        needs_bytes = step["type"] == "RandomDistort" or step.get("blur_type") in ("median", "random")
        if needs_bytes and values["DATASET.IMAGE_TYPE"] == "bands":
            yield f"This {step['type']} needs 8-bit pixels, which DATASET.IMAGE_TYPE bands lacks. Remove it."


def _loss_problems(values: Values) -> Iterator[str]:
    classes = values["DATASET.NUM_CLASSES"]
    if values["SOLVER.HEAD_LOSSES"] and not all(values["SOLVER.HEAD_LOSSES"]):
        yield "Each head needs a loss that has a gradient, such as CrossEntropyLoss."
    for loss in (loss for head in values["SOLVER.HEAD_LOSSES"] for loss in head):
        if isinstance(loss.get("weight"), list) and len(loss["weight"]) != classes:
            yield f"{loss['type']} has {len(loss['weight'])} class weights, but there are {classes} classes."
        if loss["type"] in ("FocalLoss", "LovaszHingeLoss") and classes != 2:
            yield f"{loss['type']} is for 2 classes, but there are {classes}."
