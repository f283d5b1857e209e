import pytest

from pdseg_quant.config import load_config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.errors import UserError

SIZES = {"TRAIN_CROP_SIZE": (64, 48), "EVAL_CROP_SIZE": (64, 48)}

# The defaults of PaddleSeg v0.8.0. A legacy config that leaves a key out relies on them.
LEGACY = {
    "": {"MEAN": [0.5] * 3, "STD": [0.5] * 3, "BATCH_SIZE": 1, "NUM_TRAINERS": 1, "TRAINER_ID": 0},
    "DATALOADER.": {"NUM_WORKERS": 8, "BUF_SIZE": 256},
    "DATASET.": {
        "DATA_DIR": "./dataset/cityscapes/", "VIS_FILE_LIST": None, "NUM_CLASSES": 19, "IMAGE_TYPE": "rgb",
        "DATA_DIM": 3, "SEPARATOR": " ", "IGNORE_INDEX": 255, "PADDING_VALUE": [127.5] * 3,
    },
    "AUG.": {
        "AUG_METHOD": "unpadding", "FIX_RESIZE_SIZE": (512, 512), "MIN_SCALE_FACTOR": 0.5,
        "MAX_SCALE_FACTOR": 2, "SCALE_STEP_SIZE": 0.25, "MIN_RESIZE_VALUE": 400, "MAX_RESIZE_VALUE": 600,
        "INF_RESIZE_VALUE": 500, "MIRROR": True, "FLIP": False, "FLIP_RATIO": 0.5, "TO_RGB": False,
    },
    "AUG.RICH_CROP.": {
        "ENABLE": False, "MAX_ROTATION": 15, "MIN_AREA_RATIO": 0.5, "ASPECT_RATIO": 0.33, "BLUR": False,
        "BLUR_RATIO": 0.1, "BRIGHTNESS_JITTER_RATIO": 0.5, "SATURATION_JITTER_RATIO": 0.5,
        "CONTRAST_JITTER_RATIO": 0.5,
    },
    "TRAIN.": {"SYNC_BATCH_NORM": False, "SNAPSHOT_EPOCH": 10, "PRETRAINED_MODEL_DIR": ""},
    "SOLVER.": {
        "LR": 0.1, "LR_POLICY": "poly", "OPTIMIZER": "sgd", "MOMENTUM": 0.9, "MOMENTUM2": 0.999, "POWER": 0.9,
        "GAMMA": 0.1, "DECAY_EPOCH": [10, 20], "WEIGHT_DECAY": 4e-5, "BEGIN_EPOCH": 1, "NUM_EPOCHS": 30,
        "LR_WARMUP": False, "LR_WARMUP_STEPS": 2000, "LOSS": ["softmax_loss"], "CROSS_ENTROPY_WEIGHT": None,
        "LOSS_WEIGHT.SOFTMAX_LOSS": 1, "LOSS_WEIGHT.LOVASZ_HINGE_LOSS": 1,
    },
    "FREEZE.": {"MODEL_FILENAME": "__model__", "PARAMS_FILENAME": "__params__", "SAVE_DIR": "freeze_model"},
    "MODEL.": {
        "DEFAULT_NORM_TYPE": "bn", "DEFAULT_GROUP_NUMBER": 32, "DEFAULT_EPSILON": 1e-5, "BN_MOMENTUM": 0.99,
        "MULTI_LOSS_WEIGHT": [1], "UNET.UPSAMPLE_MODE": "bilinear", "ICNET.DEPTH_MULTIPLIER": 0.5,
        "ICNET.LAYERS": 50, "PSPNET.DEPTH_MULTIPLIER": 1, "PSPNET.LAYERS": 50, "HRNET.STAGE3.NUM_MODULES": 4,
        "HRNET.STAGE4.NUM_CHANNELS": [40, 80, 160, 320], "OCR.OCR_MID_CHANNELS": 512,
        "OCR.OCR_KEY_CHANNELS": 256,
    },
    "MODEL.DEEPLAB.": {
        "BACKBONE": "xception_65", "OUTPUT_STRIDE": 16, "DEPTH_MULTIPLIER": 1, "ENCODER_WITH_ASPP": True,
        "ENABLE_DECODER": True, "ASPP_WITH_SEP_CONV": True, "DECODER_USE_SEP_CONV": True,
        "ENCODER.POOLING_STRIDE": [1, 1], "ENCODER.ASPP_CONVS_FILTERS": 256, "ENCODER.ASPP_WITH_SE": False,
        "DECODER.CONV_FILTERS": 256, "DECODER.USE_SUM_MERGE": False, "DECODER.OUTPUT_IS_LOGITS": False,
    },
}  # fmt: skip


def loaded(overrides):
    return flatten(load_config(None, SIZES | overrides))


def test_defaults_are_the_legacy_ones():
    expected = {group + name: value for group, keys in LEGACY.items() for name, value in keys.items()}
    defaults = loaded({})
    assert {name: defaults[name] for name in expected} == expected


def test_a_resolved_config_loads_as_itself():
    resolved = loaded({"DATASET.LABEL_MAP": {0: 0, "#00ff00": 1}, "DATASET.DATA_DIR": "2024"})
    assert resolved.keys() == KEYS.keys()
    assert flatten(load_config(None, resolved)) == resolved


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("EVAL_CROP_SIZE", "(769, 513)", (769, 513)),
        ("EVAL_CROP_SIZE", "769,513", (769, 513)),
        ("SOLVER.LR", "1e-4", 1e-4),
        ("MODEL.MULTI_LOSS_WEIGHT", "[1.0, 0.4]", [1.0, 0.4]),
        ("AUG.AUG_METHOD", 'u"stepscaling"', "stepscaling"),
        ("SOLVER.OPTIMIZER", "Adam", "adam"),
        ("AUG.MIRROR", "false", False),
        ("FREEZE.FORMATS", "[onnx,mnn]", ["onnx", "mnn"]),
        ("DATASET.DATA_DIR", "1.10", "1.10"),
        ("DATASET.DATA_DIR", "__import__('os').getcwd()", "__import__('os').getcwd()"),
        ("DATASET.CLASS_NAMES", ["1.10", "1_0", "1,2", *"abcdefghijklmnop"], None),
        ("DATASET.LABEL_MAP", "{0: 0, '0,255,0': 1}", [[0, 0], [[0, 255, 0], 1]]),
    ],
)
def test_values_are_read_as_typed(name, typed, value):
    assert loaded({name: typed})[name] == (typed if value is None else value)


def test_overrides_beat_the_file_and_leave_other_configs_alone(tmp_path):
    (tmp_path / "roads.yaml").write_text("BATCH_SIZE: 4\nSEED: 7\nQUANT: {LR: 0.5}")
    cfg = load_config(tmp_path / "roads.yaml", [*sum(SIZES.items(), ()), "BATCH_SIZE", "2"])
    changed = with_overrides(cfg, {"SOLVER.LR": 0.2})
    assert (cfg.RECIPE, cfg.SEED, cfg.BATCH_SIZE, cfg.QUANT.LR) == ("roads", 7, 2, 0.5)
    assert (changed.SOLVER.LR, changed.QUANT.LR, changed.SEED) == (0.2, None, 7)
    with pytest.raises(AttributeError, match="immutable"):
        cfg.SEED = 1


def test_values_follow_from_others_as_in_legacy():
    values = loaded({"DATASET.IMAGE_TYPE": "rgba", "MEAN": [0.2], "MODEL.MODEL_NAME": "icnet"})
    assert (values["DATASET.DATA_DIM"], values["DATASET.PADDING_VALUE"]) == (4, [51] * 4)
    assert values["MODEL.MULTI_LOSS_WEIGHT"] == [1, 0.4, 0.16]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"SOLVER.NUM_EPOCH": 3}, "Did you mean SOLVER.NUM_EPOCHS"),
        ({"TRAIN.BATCH_SIZE": 3}, "Did you mean BATCH_SIZE"),
        ({"SOLVER": 3}, "is a group"),
        ({"BATCH_SIZE": 0}, "BATCH_SIZE .* whole number of at least 1"),
        ({"SOLVER.LR": "nan"}, "SOLVER.LR .* must be a number"),
        ({"EVAL_CROP_SIZE": (1, 10**6)}, "each from 1 to"),
        ({"TRAIN_CROP_SIZE": ()}, "TRAIN_CROP_SIZE is empty"),
        ({"AUG.AUG_METHOD": "padding"}, "one of unpadding, stepscaling, rangescaling"),
        ({"AUG.MIN_SCALE_FACTOR": 3}, "must not be above"),
        ({"MODEL.SCALE_LOSS": 128}, "no effect without MODEL.FP16"),
        ({"VIDEO.NUM_SEGMENTS": 8}, "is for TASK video"),
        ({"SLIM.PRUNE_RATIOS": [0.1]}, "would have no effect"),
        ({"SOLVER.LOSS": ["dice_loss"]}, "needs DATASET.NUM_CLASSES 2"),
        ({"SOLVER.LOSS": ["bce_loss", "softmax_loss"], "DATASET.NUM_CLASSES": 2}, "cannot mix"),
        ({"DATASET.CLASS_NAMES": ["a"]}, "has 1 items"),
        ({"DATASET.LABEL_MAP": {0: 19}}, "neither a class"),
        ({"DATASET.LABEL_MAP": {"green": 1}}, "must be a mapping"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        loaded(overrides)


def test_an_odd_number_of_override_words_is_refused():
    with pytest.raises(UserError, match="come in pairs"):
        load_config(None, ["EVAL_CROP_SIZE", "(512,", "512)"])
