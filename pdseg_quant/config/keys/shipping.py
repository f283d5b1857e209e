"""The keys of evaluating and exporting a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import Key, Values, under
from pdseg_quant.config.rules import (
    FLAG,
    FRACTION,
    SIZE,
    TEXT,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

FORMATS = ("paddle", "onnx", "openvino", "mnn")

KEYS: dict[str, Key] = {
    **under(
        "TEST",
        TEST_MODEL=Key("", TEXT, "The checkpoint to evaluate or export."),
        TILE_SIZE=Key((), SIZE, "Predict larger images in tiles of this size."),
        TILE_OVERLAP=Key(0.25, number(0, 0.9), "The share of a tile that its neighbour covers too."),
    ),
    **under(
        "FREEZE",
        SAVE_DIR=Key("freeze_model", TEXT, "The exported folder."),
        FORMATS=Key(["paddle", "onnx"], list_of(one_of(*FORMATS)), "The files to write and verify."),
        MODEL_FILENAME=Key("__model__", TEXT, "The Paddle model's file."),
        PARAMS_FILENAME=Key("__params__", TEXT, "The Paddle weights' file."),
        END_TO_END=Key(False, FLAG, "Normalize and argmax in the file: uint8 image in, label map out."),
        MIN_AGREEMENT=Key(
            None,
            optional(FRACTION),
            "The share of pixels that a file must agree on. Default: 0.95; see docs/deploy.md.",
        ),
        VERIFY_IMAGES=Key(0, whole(0), "Verify on so many validation images; 0 for all."),
    ),
}


def problems(values: Values) -> Iterator[str]:
    for name in ("FREEZE.FORMATS", "FREEZE.SAVE_DIR"):
        if not values[name]:
            yield f"{name} is empty. Its default is {KEYS[name].default}."
