"""The keys of quantization."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import Key, Values, under
from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    TEXT,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

KEYS: dict[str, Key] = {
    **under(
        "QUANT",
        ENGINE=Key("native", one_of("native", "paddleslim"), "Who rewrites the Programs."),
        SCHEME=Key("integer", one_of("integer", "legacy"), "`legacy` quantizes only conv inputs."),
        WEIGHT_BITS=Key(8, whole(2, 8), "Bits of a weight."),
        ACTIVATION_BITS=Key(8, whole(2, 8), "Bits of an activation."),
        FULL_WEIGHT_RANGE=Key(False, FLAG, "Dense weights in ±127, not ±63. Wrong on x86 without VNNI."),
        MOVING_RATE=Key(0.9, FRACTION, "How slowly activation ranges follow the batches."),
        CALIBRATION_BATCHES=Key(8, COUNT, "Batches that set the ranges before step 1."),
        NOT_QUANT_PATTERN=Key([], list_of(TEXT), "Layers to leave in float; as --not_quant_pattern."),
        LR=Key(None, optional(number(0)), "Replaces the file's SOLVER.LR in `train_quant`."),
        NUM_EPOCHS=Key(None, optional(COUNT), "Replaces the file's SOLVER.NUM_EPOCHS in `train_quant`."),
    ),
}


def problems(values: Values) -> Iterator[str]:
    if values["QUANT.ENGINE"] != "paddleslim":
        return
    legacy_recipe = {
        "TASK": "segmentation",
        "QUANT.WEIGHT_BITS": 8,
        "QUANT.ACTIVATION_BITS": 8,
        "FREEZE.END_TO_END": False,
        "FREEZE.FORMATS": ["paddle"],
    }
    for name, value in legacy_recipe.items():
        if values[name] != value:
            yield (
                "QUANT.ENGINE paddleslim serves the legacy recipe alone (8 bits, a plain Paddle model), so "
                f"{name} cannot be {values[name]}. Use QUANT.SCHEME legacy with the native engine."
            )
