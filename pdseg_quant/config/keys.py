"""Every config key: its default, what it may be, and what it does. docs/config.md is made from this."""

from __future__ import annotations

from typing import Any, NamedTuple

from pdseg_quant.config.label_map import LABEL_MAP
from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    POSITIVE,
    SIZE,
    TEXT,
    Rule,
    either,
    list_of,
    number,
    one_of,
    optional,
    whole,
)


class Key(NamedTuple):
    default: Any
    rule: Rule
    meaning: str


def _under(group: str, **keys: Key) -> dict[str, Key]:
    return {f"{group}.{name}": key for name, key in keys.items()}


LOSSES = ("softmax_loss", "dice_loss", "bce_loss", "lovasz_hinge_loss", "lovasz_softmax_loss")
FORMATS = ("paddle", "onnx", "openvino", "mnn")
_WEIGHT = number(0)
_COUNTED = "If changed, the data check requires the list to have this many images."

KEYS: dict[str, Key] = {
    "TASK": Key("segmentation", one_of("segmentation"), "The job."),
    "RECIPE": Key("", TEXT, "Names the default output folder. Default: the config file's name."),
    "SEED": Key(0, whole(0, 2**31 - 1), "Decides initial weights, sample order, augmentation and dropout."),
    "MEAN": Key([0.5] * 3, list_of(FRACTION, (1, 3, 4)), "Input is (pixel / 255 - MEAN) / STD."),
    "STD": Key([0.5] * 3, list_of(POSITIVE, (1, 3, 4)), "See MEAN."),
    "BATCH_SIZE": Key(1, COUNT, "Images in one optimizer step, over all ranks."),
    "TRAIN_CROP_SIZE": Key((), SIZE, "Training images are padded and cropped to this. Required."),
    "EVAL_CROP_SIZE": Key((), SIZE, "Evaluated images are padded to at least this. Required."),
    "NUM_TRAINERS": Key(1, COUNT, "Set by the launcher; another value is refused."),
    "TRAINER_ID": Key(0, whole(0), "Set by the launcher; another value is refused."),
    **_under(
        "DATALOADER",
        NUM_WORKERS=Key(8, COUNT, "Reader threads or processes, at most one per core."),
        BUF_SIZE=Key(256, COUNT, "Most samples read ahead."),
    ),
    **_under(
        "DATASET",
        DATA_DIR=Key("./dataset/cityscapes/", TEXT, "Paths in the lists are relative to this."),
        TRAIN_FILE_LIST=Key("", TEXT, "Default: train.txt or train.list in DATA_DIR."),
        VAL_FILE_LIST=Key("", TEXT, "Default: val.txt or val.list in DATA_DIR."),
        TEST_FILE_LIST=Key("", TEXT, "Checked by `check`. Default: test.txt or test.list in DATA_DIR."),
        VIS_FILE_LIST=Key(None, optional(TEXT), "Images for `vis`. Default: the test list, else val."),
        TRAIN_TOTAL_IMAGES=Key(2975, whole(0), _COUNTED),
        VAL_TOTAL_IMAGES=Key(500, whole(0), _COUNTED),
        TEST_TOTAL_IMAGES=Key(500, whole(0), _COUNTED),
        NUM_CLASSES=Key(19, whole(2, 255), "Classes, background included."),
        CLASS_NAMES=Key([], list_of(TEXT), "For reports, and to number labelme's labels."),
        IMAGE_TYPE=Key("rgb", one_of("rgb", "rgba", "gray"), "`rgb` is BGR unless AUG.TO_RGB is set."),
        DATA_DIM=Key(3, one_of(3, 4), "Input channels; follows from IMAGE_TYPE."),
        SEPARATOR=Key(" ", TEXT, "Between image and label in a list."),
        IGNORE_INDEX=Key(255, whole(0, 255), "Pixels with this label count in no loss or score."),
        PADDING_VALUE=Key([127.5] * 3, list_of(number(0, 255)), "Follows from MEAN: 255 * MEAN."),
        LABEL_MAP=Key(None, optional(LABEL_MAP), "Mask values or colours to classes: `{0: 0, 255: 1}`."),
    ),
    **_under(
        "AUG",
        AUG_METHOD=Key("unpadding", one_of("unpadding", "stepscaling", "rangescaling"), "How to resize."),
        FIX_RESIZE_SIZE=Key((512, 512), SIZE, "unpadding: every image is stretched to this."),
        MIN_SCALE_FACTOR=Key(0.5, POSITIVE, "stepscaling: the smallest factor."),
        MAX_SCALE_FACTOR=Key(2.0, POSITIVE, "stepscaling: the largest factor."),
        SCALE_STEP_SIZE=Key(0.25, number(0), "stepscaling: the gap between factors; 0 for any factor."),
        MIN_RESIZE_VALUE=Key(400, COUNT, "rangescaling: the shortest long side."),
        MAX_RESIZE_VALUE=Key(600, COUNT, "rangescaling: the longest long side."),
        INF_RESIZE_VALUE=Key(500, COUNT, "rangescaling: the long side at evaluation."),
        MIRROR=Key(True, FLAG, "Flip half of the images left to right."),
        FLIP=Key(False, FLAG, "Flip images upside down."),
        FLIP_RATIO=Key(0.5, FRACTION, "How often FLIP applies."),
        TO_RGB=Key(False, FLAG, "Feed RGB instead of BGR."),
    ),
    **_under(
        "AUG.RICH_CROP",
        ENABLE=Key(False, FLAG, "Blur, rotate, crop and jitter colours."),
        MAX_ROTATION=Key(15.0, number(0, 180), "In degrees, either way."),
        MIN_AREA_RATIO=Key(0.5, FRACTION, "The smallest window; 0 turns the window off."),
        ASPECT_RATIO=Key(0.33, FRACTION, "The narrowest window; 0 turns the window off."),
        BRIGHTNESS_JITTER_RATIO=Key(0.5, FRACTION, "Strength of brightness changes."),
        SATURATION_JITTER_RATIO=Key(0.5, FRACTION, "Strength of saturation changes."),
        CONTRAST_JITTER_RATIO=Key(0.5, FRACTION, "Strength of contrast changes."),
        BLUR=Key(False, FLAG, "Gaussian blur."),
        BLUR_RATIO=Key(0.1, FRACTION, "How often BLUR applies."),
    ),
    **_under(
        "TRAIN",
        MODEL_SAVE_DIR=Key("", TEXT, "Default: output/RECIPE/float or output/RECIPE/quant."),
        PRETRAINED_MODEL_DIR=Key("", TEXT, "A checkpoint, or legacy weights, to start from."),
        RESUME_MODEL_DIR=Key("", TEXT, "A checkpoint to continue, or `auto` for the newest whole one."),
        SYNC_BATCH_NORM=Key(False, FLAG, "Take norm statistics over all ranks."),
        SNAPSHOT_EPOCH=Key(10, COUNT, "Save, and with --do_eval evaluate, every so many epochs."),
        SNAPSHOT_MINUTES=Key(0.0, number(0), "Also save this often, mid-epoch; 0 for never."),
        KEEP_SNAPSHOTS=Key(0, whole(0), "Delete all but the newest so many snapshots; 0 keeps all."),
        RANK_TIMEOUT=Key(600.0, number(1), "Seconds without progress after which all ranks end."),
    ),
    **_under(
        "TEST",
        TEST_MODEL=Key("", TEXT, "The checkpoint to evaluate or export."),
        TILE_SIZE=Key((), SIZE, "Predict larger images in tiles of this size."),
        TILE_OVERLAP=Key(0.25, number(0, 0.9), "The share of a tile that its neighbour covers too."),
    ),
    **_under(
        "SOLVER",
        LR=Key(0.1, number(0), "The base learning rate."),
        LR_POLICY=Key("poly", one_of("poly", "piecewise", "cosine"), "How the rate falls."),
        OPTIMIZER=Key("sgd", one_of("sgd", "adam"), "`sgd` has momentum."),
        MOMENTUM=Key(0.9, FRACTION, "SGD's momentum, or Adam's first beta."),
        MOMENTUM2=Key(0.999, FRACTION, "Adam's second beta."),
        POWER=Key(0.9, number(0), "poly: the exponent."),
        GAMMA=Key(0.1, POSITIVE, "piecewise: the factor at each DECAY_EPOCH."),
        DECAY_EPOCH=Key([10, 20], list_of(whole(0)), "piecewise: epochs after which the rate drops."),
        WEIGHT_DECAY=Key(4e-5, number(0), "L2 penalty, added to the gradient."),
        BEGIN_EPOCH=Key(1, COUNT, "The epoch that a fresh run starts at."),
        NUM_EPOCHS=Key(30, COUNT, "The last epoch."),
        LR_WARMUP=Key(False, FLAG, "Raise the rate linearly at first."),
        LR_WARMUP_STEPS=Key(2000, whole(0), "The length of the warm-up."),
        ACCUMULATION_STEPS=Key(1, COUNT, "Run each batch in so many parts, to fit a small device."),
        LOSS=Key(["softmax_loss"], list_of(one_of(*LOSSES)), "The loss terms."),
        CROSS_ENTROPY_WEIGHT=Key(
            None, optional(either(one_of("dynamic"), list_of(_WEIGHT))), "Class weights of softmax_loss."
        ),
    ),
    **{f"SOLVER.LOSS_WEIGHT.{loss.upper()}": Key(1.0, _WEIGHT, f"The weight of {loss}.") for loss in LOSSES},
    **_under(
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
    **_under(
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
    **_under(
        "MODEL",
        MODEL_NAME=Key("", TEXT, "A built-in or registered network. Required."),
        PRETRAINED_BACKBONE=Key("", TEXT, "timm weights: a Hugging Face name or a safetensors file."),
        DEFAULT_NORM_TYPE=Key("bn", one_of("bn", "gn"), "Batch or group norm."),
        DEFAULT_GROUP_NUMBER=Key(32, COUNT, "Groups of a group norm."),
        DEFAULT_EPSILON=Key(1e-5, POSITIVE, "The norms' epsilon."),
        BN_MOMENTUM=Key(0.99, FRACTION, "How slowly norm statistics follow the batches."),
        MULTI_LOSS_WEIGHT=Key([1.0], list_of(_WEIGHT), "A loss weight for each head."),
        FP16=Key(False, FLAG, "Mixed precision. Not available: True is refused."),
        SCALE_LOSS=Key("dynamic", either(one_of("dynamic"), POSITIVE), "Belongs to FP16."),
    ),
    **_under(
        "MODEL.DEEPLAB",
        BACKBONE=Key("xception_65", TEXT, "See docs/models.md."),
        OUTPUT_STRIDE=Key(16, one_of(8, 16, 32), "How far the backbone shrinks the image."),
        DEPTH_MULTIPLIER=Key(1.0, POSITIVE, "The width of a MobileNet."),
        ENCODER_WITH_ASPP=Key(True, FLAG, "Use the atrous pyramid."),
        ENABLE_DECODER=Key(True, FLAG, "Use the decoder."),
        ASPP_WITH_SEP_CONV=Key(True, FLAG, "Separable convs in the pyramid."),
        DECODER_USE_SEP_CONV=Key(True, FLAG, "Separable convs in the decoder."),
        BACKBONE_LR_MULT_LIST=Key(None, optional(list_of(_WEIGHT, (5,))), "Rate factors by backbone stage."),
    ),
    **_under(
        "MODEL.DEEPLAB.ENCODER",
        POOLING_CROP_SIZE=Key(None, optional(SIZE), "Pool over windows of this many input pixels."),
        POOLING_STRIDE=Key([1, 1], list_of(COUNT, (2,)), "The step between those windows."),
        ASPP_RATIOS=Key(None, optional(list_of(COUNT, (3,))), "Dilations. Default: by OUTPUT_STRIDE."),
        ASPP_CONVS_FILTERS=Key(256, COUNT, "Channels of the pyramid."),
        ASPP_WITH_SE=Key(False, FLAG, "The pooled features gate the pyramid."),
        SE_USE_QSIGMOID=Key(False, FLAG, "That gate is a hard sigmoid."),
        ASPP_WITH_CONCAT_PROJECTION=Key(True, FLAG, "A 1x1 conv and dropout follow the pyramid."),
        ADD_IMAGE_LEVEL_FEATURE=Key(True, FLAG, "The pooled features join the pyramid."),
        DROPOUT_RATE=Key(0.9, number(0, 0.99), "After the projection. Legacy weights need 0.9."),
    ),
    **_under(
        "MODEL.DEEPLAB.DECODER",
        CONV_FILTERS=Key(256, COUNT, "Channels of the decoder."),
        USE_SUM_MERGE=Key(False, FLAG, "Add the skip features instead of joining them."),
        OUTPUT_IS_LOGITS=Key(False, FLAG, "The decoder's output is the class scores."),
    ),
    **_under(
        "MODEL.UNET",
        UPSAMPLE_MODE=Key("bilinear", one_of("bilinear", "deconv"), "How the decoder grows."),
        BASE_CHANNELS=Key(64, COUNT, "Channels of the first block; the others are multiples."),
    ),
    **{
        f"MODEL.{model}.{name}": key
        for model, width in (("ICNET", 0.5), ("PSPNET", 1.0))
        for name, key in (
            ("DEPTH_MULTIPLIER", Key(width, POSITIVE, "The width of the ResNet.")),
            ("LAYERS", Key(50, one_of(18, 34, 50, 101, 152), "The depth of the ResNet.")),
        )
    },
    **{
        f"MODEL.HRNET.STAGE{stage}.{name}": key
        for stage, modules in ((2, 1), (3, 4), (4, 3))
        for name, key in (
            ("NUM_MODULES", Key(modules, COUNT, "Modules in this stage.")),
            ("NUM_CHANNELS", Key([40, 80, 160, 320][:stage], list_of(COUNT, (stage,)), "By branch.")),
        )
    },
    **_under(
        "MODEL.OCR",
        OCR_MID_CHANNELS=Key(512, COUNT, "Channels of the pixel features."),
        OCR_KEY_CHANNELS=Key(256, COUNT, "Channels of the attention keys."),
    ),
}

# Legacy keys of programs that this one does not replace. A config may only restate their defaults.
UNUSED_LEGACY_KEYS: dict[str, Any] = {
    "SLIM.PREPROCESS": False,
    "SLIM.KNOWLEDGE_DISTILL": False,
    "SLIM.KNOWLEDGE_DISTILL_IS_TEACHER": False,
    "SLIM.KNOWLEDGE_DISTILL_TEACHER_MODEL_DIR": "",
    "SLIM.NAS_ADDRESS": "",
    "SLIM.NAS_SPACE_NAME": "",
    "SLIM.NAS_PORT": 23333,
    "SLIM.NAS_SEARCH_STEPS": 100,
    "SLIM.NAS_START_EVAL_EPOCH": 0,
    "SLIM.NAS_IS_SERVER": True,
    "SLIM.PRUNE_PARAMS": "",
    "SLIM.PRUNE_RATIOS": [],
}
