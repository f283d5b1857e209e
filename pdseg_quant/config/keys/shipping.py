"""The keys of evaluating and exporting a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import SEGMENTATION, Key, Values, only_for, under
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

FORMATS = ("paddle", "onnx", "openvino", "mnn")  # for a desktop or server CPU
ALL_FORMATS = (*FORMATS, "litert", "tensorrt")

KEYS: dict[str, Key] = {
    **under(
        "TEST",
        TEST_MODEL=Key("", TEXT, "The checkpoint to evaluate or export."),
        STUDENT=Key(1, whole(1, 2), "Which student of mutual learning counts: 1 or 2."),
    ),
    **only_for(
        SEGMENTATION,
        under(
            "TEST",
            TILE_SIZE=Key(
                (),
                SIZE,
                "Predict at full resolution, in tiles of this size.",
            ),
            TILE_OVERLAP=Key(0.25, number(0, 0.9), "The share of a tile that its neighbour covers too."),
        ),
    ),
    **under(
        "FREEZE",
        SAVE_DIR=Key("freeze_model", TEXT, "The exported folder."),
        FORMATS=Key(["paddle", "onnx"], list_of(one_of(*ALL_FORMATS)), "The files to write and verify."),
        MODEL_FILENAME=Key("__model__", TEXT, "The Paddle files' names."),
        PARAMS_FILENAME=Key("__params__", TEXT, "The Paddle files' names."),
        END_TO_END=Key(False, FLAG, "Files take uint8 NHWC pixels and give uint8 NHW labels.", SEGMENTATION),
        MIN_AGREEMENT=Key(
            None,
            optional(FRACTION),
            "The least [agreement](deploy.md#verification) that a file must reach.",
        ),
        VERIFY_IMAGES=Key(0, whole(0), "Verify on so many validation images or clips; 0 for all."),
        REPORT_IMAGES=Key(4, whole(0, 50), "Show so many validation images in report.html."),
    ),
}


def problems(values: Values) -> Iterator[str]:
    for name in ("FREEZE.FORMATS", "FREEZE.SAVE_DIR"):
        if not values[name]:
            yield f"{name} is empty. Its default is {KEYS[name].default}."
