"""The keys that choose and shape the network."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import SEGMENTATION, WHOLE_IMAGE, Key, Values, only_for, under
from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    POSITIVE,
    SIZE,
    TEXT,
    WEIGHT,
    either,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

_SEGMENTERS: dict[str, Key] = {
    **under(
        "MODEL",
        DEFAULT_NORM_TYPE=Key("bn", one_of("bn", "gn"), "Batch or group norm."),
        DEFAULT_GROUP_NUMBER=Key(32, COUNT, "Groups of a group norm."),
        PREDICTING_HEAD=Key(0, whole(0), "Which of the heads in training, from 0, is the prediction."),
        MULTI_LOSS_WEIGHT=Key([1.0], list_of(WEIGHT), "A loss weight for each head."),
    ),
    **under(
        "MODEL.DEEPLAB",
        BACKBONE=Key("xception_65", TEXT, "See [models.md](models.md#deeplabs-backbones)."),
        OUTPUT_STRIDE=Key(16, one_of(8, 16, 32), "How far the backbone shrinks the image."),
        DEPTH_MULTIPLIER=Key(1.0, POSITIVE, "The width of a MobileNet."),
        ENCODER_WITH_ASPP=Key(True, FLAG, "Use the atrous pyramid, and the decoder."),
        ENABLE_DECODER=Key(True, FLAG, "Use the atrous pyramid, and the decoder."),
        ASPP_WITH_SEP_CONV=Key(True, FLAG, "Separable convs in the pyramid, and the decoder."),
        DECODER_USE_SEP_CONV=Key(True, FLAG, "Separable convs in the pyramid, and the decoder."),
        BACKBONE_LR_MULT_LIST=Key(None, optional(list_of(WEIGHT, (5,))), "Rate factors by backbone stage."),
    ),
    **under(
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
    **under(
        "MODEL.DEEPLAB.DECODER",
        CONV_FILTERS=Key(256, COUNT, "Channels of the decoder."),
        USE_SUM_MERGE=Key(False, FLAG, "Add the skip features instead of joining them."),
        OUTPUT_IS_LOGITS=Key(False, FLAG, "The decoder's output is the class scores."),
    ),
    **under(
        "MODEL.UNET",
        UPSAMPLE_MODE=Key("bilinear", one_of("bilinear", "deconv"), "How the decoder grows."),
        BASE_CHANNELS=Key(64, COUNT, "Channels of the first block."),
    ),
    **{
        f"MODEL.{model}.DEPTH_MULTIPLIER": Key(width, POSITIVE, "The width of the ResNet.")
        for model, width in (("ICNET", 0.5), ("PSPNET", 1.0))
    },
    **{
        f"MODEL.{model}.LAYERS": Key(50, one_of(18, 34, 50, 101, 152), "The depth of the ResNet.")
        for model in ("ICNET", "PSPNET")
    },
    **{
        f"MODEL.HRNET.STAGE{stage}.NUM_MODULES": Key(modules, COUNT, "Modules in the stage.")
        for stage, modules in ((2, 1), (3, 4), (4, 3))
    },
    **{
        f"MODEL.HRNET.STAGE{stage}.NUM_CHANNELS": Key(
            [40, 80, 160, 320][:stage], list_of(COUNT, (stage,)), "Channels of each branch."
        )
        for stage in (2, 3, 4)
    },
    **under(
        "MODEL.OCR",
        OCR_MID_CHANNELS=Key(512, COUNT, "Channels of the pixel features."),
        OCR_KEY_CHANNELS=Key(256, COUNT, "Channels of the attention keys."),
    ),
}

KEYS: dict[str, Key] = {
    **under(
        "MODEL",
        MODEL_NAME=Key("", TEXT, "A built-in or registered network. A model file needs none."),
        PRETRAINED_BACKBONE=Key("", TEXT, "timm weights: a Hugging Face name or a safetensors file."),
        DEFAULT_EPSILON=Key(1e-5, POSITIVE, "The norms' epsilon."),
        BN_MOMENTUM=Key(
            0.99,
            FRACTION,
            "How slowly norm statistics follow the batches.",
            task_defaults=dict.fromkeys(WHOLE_IMAGE, 0.9),
        ),
        FP16=Key(False, FLAG, "Train in float16, on a GPU or XPU."),
        SCALE_LOSS=Key(
            "dynamic", either(one_of("dynamic"), POSITIVE), "FP16's loss scale: `dynamic`, or a fixed number."
        ),
        WIDTH=Key(1.0, POSITIVE, "The width of a MobileNet.", WHOLE_IMAGE),
        SMALL_STEM=Key(False, FLAG, "For 32x32 input: the stem does not shrink the image.", WHOLE_IMAGE),
        DROPOUT_RATE=Key(0.0, number(0, 0.99), "Before the last layer.", WHOLE_IMAGE),
        EMBEDDING_SIZE=Key(128, COUNT, "The length of an embedding.", ("retrieval",)),
    ),
    **only_for(SEGMENTATION, _SEGMENTERS),
    **under(
        "PRUNE",
        RATIO=Key(0.0, number(0, 0.9), "The share of each layer's filters to remove."),
        FLOPS_RATIO=Key(0.0, number(0, 0.9), "Instead of RATIO: the share of FLOPs to remove."),
        CRITERION=Key("fpgm", one_of("fpgm", "l1"), "How filters are [ranked](compression.md#pruning)."),
    ),
}


def problems(values: Values) -> Iterator[str]:
    if not values["MODEL.MULTI_LOSS_WEIGHT"]:
        yield "MODEL.MULTI_LOSS_WEIGHT is empty. Its default is [1.0]."
    if values["MODEL.SCALE_LOSS"] != "dynamic" and not values["MODEL.FP16"]:
        yield "MODEL.SCALE_LOSS has no effect without MODEL.FP16. Remove it."
    if values["PRUNE.RATIO"] and values["PRUNE.FLOPS_RATIO"]:
        yield "PRUNE.RATIO and PRUNE.FLOPS_RATIO both say how much to prune. Keep one."
