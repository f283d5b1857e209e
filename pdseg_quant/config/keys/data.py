"""The keys that say what the samples are and how they are read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pdseg_quant.config.keys.key import SEGMENTATION, WHOLE_IMAGE, Key, Values, only_for, under
from pdseg_quant.config.label_map import LABEL_MAP
from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    MAX_SIDE,
    NAMES,
    POSITIVE,
    REAL,
    SIZE,
    TEXT,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

SCALING_METHODS = ("unpadding", "stepscaling", "rangescaling")  # for segmentation
CROP_METHODS = ("resizedcrop", "padcrop")  # for the other tasks
CHANNELS = {"rgb": 3, "rgba": 4, "gray": 3, "mono": 1}  # of the image types that have 8 bits
MAX_BANDS = 16
_MOST_CLASSES, _MOST_MASK_CLASSES = 1_000_000, 255
_CLASSES = whole(2, _MOST_CLASSES)
_LISTED = "Default: the split's .txt or .list file in DATA_DIR."
_COUNTED = "If changed, the list must have this many images."
_JITTER = "The strength of those colour changes."

KEYS: dict[str, Key] = {
    **under(
        "DATALOADER",
        NUM_WORKERS=Key(8, COUNT, "Reader threads or processes, at most one per core."),
        BUF_SIZE=Key(256, COUNT, "Most samples read ahead."),
        BACKEND=Key(
            "default",
            one_of("default", "dali"),
            "What decodes video files: PyAV, or NVIDIA DALI.",
            ("video",),
        ),
    ),
    **under(
        "DATASET",
        DATA_DIR=Key("./dataset/cityscapes/", TEXT, "Paths in the lists are relative to this."),
        TRAIN_FILE_LIST=Key("", TEXT, _LISTED),
        VAL_FILE_LIST=Key("", TEXT, _LISTED),
        TEST_FILE_LIST=Key("", TEXT, _LISTED),
        TRAIN_TOTAL_IMAGES=Key(2975, whole(0), _COUNTED),
        VAL_TOTAL_IMAGES=Key(500, whole(0), _COUNTED),
        TEST_TOTAL_IMAGES=Key(500, whole(0), _COUNTED),
        NUM_CLASSES=Key(
            19,
            replace(
                _CLASSES, expects=f"{_CLASSES.expects} (a binary model has 2, even with one output channel)"
            ),
            "Classes, background included; for retrieval, the training identities.",
        ),
        CLASS_NAMES=Key([], NAMES, "Default: the lines of labels.txt."),
        IMAGE_TYPE=Key(
            "rgb",
            one_of(*CHANNELS, "bands"),
            "The [channels](data.md#images) that the network gets.",
        ),
        DATA_DIM=Key(3, whole(1, MAX_BANDS), "Input channels; follows from IMAGE_TYPE, or MEAN for `bands`."),
        SEPARATOR=Key(" ", TEXT, "Between image and label in a list."),
        PADDING_VALUE=Key([127.5] * 3, list_of(REAL), "Follows from MEAN."),
    ),
    **only_for(
        SEGMENTATION,
        under(
            "DATASET",
            VIS_FILE_LIST=Key(None, optional(TEXT), "Images for `vis`. Default: the test list, else val."),
            IGNORE_INDEX=Key(255, whole(0, 255), "Pixels with this label count in no loss or score."),
            LABEL_MAP=Key(
                None, optional(LABEL_MAP), "Maps [mask values or colours](data.md#masks) to classes."
            ),
        ),
    ),
    "DATASET.LABEL_OFFSET": Key(
        0,
        whole(-_MOST_CLASSES, _MOST_CLASSES),
        "Added to each label.",
        WHOLE_IMAGE,
    ),
    "DATASET.CLASS_FOLDERS": Key(
        [],
        NAMES,
        "The class folders in label order. Default: the checkpoint's, else sorted.",
        ("classification", "video"),
    ),
    **only_for(
        ("retrieval",),
        under(
            "DATASET",
            GALLERY_FILE_LIST=Key("", TEXT, _LISTED),
            QUERY_FILE_LIST=Key("", TEXT, _LISTED),
        ),
    ),
    **under(
        "AUG",
        AUG_METHOD=Key(
            "unpadding",
            one_of(*SCALING_METHODS, *CROP_METHODS),
            "How to [resize](data.md#augmentation).",
            task_defaults=dict.fromkeys(WHOLE_IMAGE, "resizedcrop"),
        ),
        MIRROR=Key(True, FLAG, "Flip half of the images left to right."),
        FLIP=Key(False, FLAG, "Flip images upside down."),
        FLIP_RATIO=Key(0.5, FRACTION, "How often FLIP applies."),
        TO_RGB=Key(False, FLAG, "Feed RGB instead of BGR."),
    ),
    **only_for(
        SEGMENTATION,
        under(
            "AUG",
            FIX_RESIZE_SIZE=Key((512, 512), SIZE, "unpadding: every image is stretched to this."),
            MIN_SCALE_FACTOR=Key(0.5, POSITIVE, "stepscaling: the range of factors."),
            MAX_SCALE_FACTOR=Key(2.0, POSITIVE, "stepscaling: the range of factors."),
            SCALE_STEP_SIZE=Key(0.25, number(0), "stepscaling: the gap between factors; 0 for any factor."),
            MIN_RESIZE_VALUE=Key(400, COUNT, "rangescaling: the range of the long side."),
            MAX_RESIZE_VALUE=Key(600, COUNT, "rangescaling: the range of the long side."),
            INF_RESIZE_VALUE=Key(500, COUNT, "rangescaling: the long side at evaluation."),
        ),
    ),
    **only_for(
        WHOLE_IMAGE,
        under(
            "AUG",
            MIN_CROP_AREA=Key(0.08, FRACTION, "resizedcrop: the smallest share of the image kept."),
            CROP_PADDING=Key(4, whole(0, MAX_SIDE), "padcrop: pixels added on each side before cropping."),
            CROP_RATIO=Key(0.875, number(0.1, 1), "The share of the short side that evaluation keeps."),
        ),
    ),
    **under(
        "AUG.RICH_CROP",
        ENABLE=Key(False, FLAG, "Blur and jitter colours; for segmentation also rotate and crop."),
        BRIGHTNESS_JITTER_RATIO=Key(0.5, FRACTION, _JITTER),
        SATURATION_JITTER_RATIO=Key(0.5, FRACTION, _JITTER),
        CONTRAST_JITTER_RATIO=Key(0.5, FRACTION, _JITTER),
        BLUR=Key(False, FLAG, "Gaussian blur."),
        BLUR_RATIO=Key(0.1, FRACTION, "How often BLUR applies."),
    ),
    **only_for(
        SEGMENTATION,
        under(
            "AUG.RICH_CROP",
            MAX_ROTATION=Key(15.0, number(0, 180), "In degrees, either way."),
            MIN_AREA_RATIO=Key(0.5, FRACTION, "The random window's lower bounds; 0 turns it off."),
            ASPECT_RATIO=Key(0.33, FRACTION, "The random window's lower bounds; 0 turns it off."),
        ),
    ),
    **only_for(
        ("video",),
        under("VIDEO", NUM_SEGMENTS=Key(3, whole(1, 256), "Frames taken from a clip.")),
    ),
    **only_for(
        ("retrieval",),
        under(
            "RETRIEVAL",
            IMAGES_PER_IDENTITY=Key(0, whole(0), "Images of each identity in a batch. 0 shuffles freely."),
            NORMALIZE=Key(True, FLAG, "Rank by cosine, not by inner product."),
            BLOCK_SIZE=Key(1024, COUNT, "Gallery images compared at a time, which bounds memory."),
            RECALL_AT=Key([1, 5], list_of(COUNT), "The k of each Recall@k."),
        ),
    ),
}


def problems(values: Values) -> Iterator[str]:
    yield from _augmentation_problems(values)
    yield from _class_problems(values)
    if values["TASK"] == "retrieval":
        yield from _retrieval_problems(values)
    yield from _image_type_problems(values)


def _image_type_problems(values: Values) -> Iterator[str]:
    image_type = values["DATASET.IMAGE_TYPE"]
    if values["TASK"] == "video" and image_type in ("rgba", "bands"):
        yield "Video has no fourth channel, nor other bands. Set DATASET.IMAGE_TYPE to rgb, gray or mono."
    if image_type != "bands":
        if not all(0 <= mean <= 1 for mean in values["MEAN"]):
            yield f"MEAN must be from 0 to 1, not {values['MEAN']}: it applies to pixel / 255."
        return
    if not 1 <= len(values["MEAN"]) <= MAX_BANDS:
        yield f"MEAN needs a value for each of 1 to {MAX_BANDS} bands, and has {len(values['MEAN'])}."
    if values["AUG.TO_RGB"]:
        yield "DATASET.IMAGE_TYPE bands keeps the file's order of bands. Remove AUG.TO_RGB."
    if values["FREEZE.END_TO_END"]:
        yield "FREEZE.END_TO_END files take 8-bit pixels, and DATASET.IMAGE_TYPE bands has floats. Remove it."


def _augmentation_problems(values: Values) -> Iterator[str]:
    task, method = values["TASK"], values["AUG.AUG_METHOD"]
    if method not in (methods := SCALING_METHODS if task == "segmentation" else CROP_METHODS):
        yield f"AUG.AUG_METHOD {method} is not for TASK {task}. Choose one of {', '.join(methods)}."
    if not values["AUG.FIX_RESIZE_SIZE"]:
        yield "AUG.FIX_RESIZE_SIZE is empty. Set it to (width, height), such as (512, 512)."
    for low, high in (
        ("AUG.MIN_SCALE_FACTOR", "AUG.MAX_SCALE_FACTOR"),
        ("AUG.MIN_RESIZE_VALUE", "AUG.MAX_RESIZE_VALUE"),
    ):
        if values[low] > values[high]:
            yield f"{low} ({values[low]}) must not be above {high} ({values[high]})."


def _retrieval_problems(values: Values) -> Iterator[str]:
    each, batch_size = values["RETRIEVAL.IMAGES_PER_IDENTITY"], values["BATCH_SIZE"]
    if each and batch_size % each:
        yield f"BATCH_SIZE ({batch_size}) must be a multiple of RETRIEVAL.IMAGES_PER_IDENTITY ({each})."
    if not values["RETRIEVAL.RECALL_AT"]:
        yield "RETRIEVAL.RECALL_AT is empty. Set it to a list such as [1, 5]."
    for name in ("DATASET.VAL_FILE_LIST", "DATASET.VAL_TOTAL_IMAGES"):
        if values[name] != KEYS[name].default:
            yield f"{name} has no effect on retrieval, which has a gallery and a query list. Remove it."


def _class_problems(values: Values) -> Iterator[str]:
    classes, ignored = values["DATASET.NUM_CLASSES"], values["DATASET.IGNORE_INDEX"]
    if values["TASK"] == "segmentation" and classes > _MOST_MASK_CLASSES:
        yield f"DATASET.NUM_CLASSES must be from 2 to {_MOST_MASK_CLASSES} for segmentation, not {classes}."
    if len(names := values["DATASET.CLASS_NAMES"]) not in (0, classes):
        yield f"DATASET.CLASS_NAMES has {len(names)} items, but DATASET.NUM_CLASSES is {classes}."
    for source, target in values["DATASET.LABEL_MAP"] or ():
        if target >= classes and target != ignored:
            yield (
                f"DATASET.LABEL_MAP sends {source} to {target}, which is neither a class "
                f"(0 to {classes - 1}) nor DATASET.IGNORE_INDEX ({ignored})."
            )
