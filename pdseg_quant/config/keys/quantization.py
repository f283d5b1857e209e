"""The keys of quantization."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import Key, Values, under
from pdseg_quant.config.layer_bits import LAYER_BITS
from pdseg_quant.config.rules import COUNT, FLAG, FRACTION, TEXT, list_of, number, one_of, optional, whole
from pdseg_quant.config.targets import TARGETS

KEYS: dict[str, Key] = {
    **under(
        "QUANT",
        TARGET=Key("x86", one_of(*TARGETS), "The kind of [device](devices.md)."),
        ENGINE=Key("native", one_of("native", "paddleslim"), "Who rewrites the Programs."),
        SCHEME=Key("integer", one_of("integer", "legacy"), "`legacy` quantizes only conv inputs."),
        WEIGHT_BITS=Key(8, whole(2, 8), "[Bits](quantization.md#bits), from 2 to 8."),
        ACTIVATION_BITS=Key(8, whole(2, 8), "[Bits](quantization.md#bits), from 2 to 8."),
        LAYER_BITS=Key([], list_of(LAYER_BITS), "Bits of the layers that match."),
        FULL_WEIGHT_RANGE=Key(False, FLAG, "x86: dense weights in ±127, not ±63. Wrong without VNNI."),
        WEIGHT_QUANTIZER=Key("auto", one_of("auto", "abs_max", "lsq"), "How weight ranges are trained."),
        ACTIVATION_QUANTIZER=Key(
            "auto", one_of("auto", "moving_average", "pact", "lsq"), "How activation ranges are trained."
        ),
        MOVING_RATE=Key(0.9, FRACTION, "How slowly a moving average follows the batches."),
        RANGE_LR=Key(0.002, number(0), "The base learning rate of PACT's and LSQ's ranges."),
        POST_TRAINING=Key(
            ["equalize", "fit"],
            list_of(one_of("equalize", "fit")),
            "The [steps](quantization.md#post-training) besides calibration.",
        ),
        CALIBRATION=Key(
            "auto",
            one_of("auto", "average", "minmax", "percentile", "mse"),
            "How ranges are first set.",
        ),
        CALIBRATION_PERCENTILE=Key(99.99, number(50, 100), "percentile: how much of a tensor is in range."),
        CALIBRATION_BATCHES=Key(8, COUNT, "Megapixels to fit on; in plain calibration, batches."),
        FIT_AFTER_TRAINING=Key(
            False,
            FLAG,
            "Train with unrounded weights, and [then fit them](quantization.md#training-at-few-bits).",
        ),
        FREEZE_RANGES_AT=Key(None, optional(FRACTION), "The share of the run after which they are fixed."),
        FREEZE_NORMS_AT=Key(None, optional(FRACTION), "The share of the run after which they are fixed."),
        NOT_QUANT_PATTERN=Key([], list_of(TEXT), "Layers to leave in float; as --not_quant_pattern."),
        LR=Key(None, optional(number(0)), "Replace the file's SOLVER values in `train_quant`."),
        NUM_EPOCHS=Key(None, optional(whole(0)), "Replace the file's SOLVER values in `train_quant`."),
    ),
}

# What QUANT.ENGINE paddleslim accepts for each of these keys.
_LEGACY_RECIPE: dict[str, tuple[object, ...]] = {
    "TASK": ("segmentation",),
    "QUANT.WEIGHT_BITS": (8,),
    "QUANT.ACTIVATION_BITS": (8,),
    "QUANT.LAYER_BITS": ([],),
    "QUANT.WEIGHT_QUANTIZER": ("auto", "abs_max"),
    "QUANT.ACTIVATION_QUANTIZER": ("auto", "moving_average"),
    "QUANT.RANGE_LR": (KEYS["QUANT.RANGE_LR"].default,),
    "QUANT.CALIBRATION": ("auto", "average"),
    "QUANT.FREEZE_RANGES_AT": (None,),
    "QUANT.FREEZE_NORMS_AT": (None,),
    "DISTILL.WEIGHT": (0,),
    "MUTUAL.ENABLE": (False,),
    "MODEL.FP16": (False,),
    "PRUNE.RATIO": (0,),
    "PRUNE.FLOPS_RATIO": (0,),
    "FREEZE.END_TO_END": (False,),
    "FREEZE.FORMATS": (["paddle"],),
}


def problems(values: Values) -> Iterator[str]:
    percentile = "QUANT.CALIBRATION_PERCENTILE"
    if values[percentile] != KEYS[percentile].default and values["QUANT.CALIBRATION"] != "percentile":
        yield f"{percentile} has no effect without QUANT.CALIBRATION percentile. Set that, or remove it."
    if values["QUANT.SCHEME"] == "legacy" and values["QUANT.TARGET"] != KEYS["QUANT.TARGET"].default:
        yield (
            f"QUANT.TARGET {values['QUANT.TARGET']} places quantizers in its own way, and so do QUANT.SCHEME "
            "legacy and QUANT.ENGINE paddleslim. Keep one of them."
        )
    can_fit = "fit" in values["QUANT.POST_TRAINING"] and values["QUANT.SCHEME"] != "legacy"
    if values["QUANT.FIT_AFTER_TRAINING"] and not can_fit:
        yield "QUANT.FIT_AFTER_TRAINING needs `fit` in QUANT.POST_TRAINING, and QUANT.SCHEME integer."
    if values["QUANT.FIT_AFTER_TRAINING"] and values["TRAIN.EXPORT_EPOCH"]:
        yield "QUANT.FIT_AFTER_TRAINING has nothing to export until the end. Remove TRAIN.EXPORT_EPOCH."
    if values["QUANT.ENGINE"] != "paddleslim":
        return
    refused = [name for name, accepted in _LEGACY_RECIPE.items() if values[name] not in accepted]
    refused += [name for name in ("QUANT.NUM_EPOCHS", "SOLVER.NUM_EPOCHS") if values[name] == 0]
    for name in refused:
        yield (
            "QUANT.ENGINE paddleslim serves the legacy recipe alone (8 bits, a plain Paddle model), so "
            f"{name} cannot be {values[name]}. Use QUANT.SCHEME legacy with the native engine."
        )
