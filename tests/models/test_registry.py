import pytest
from paddle import nn
from support.networks import hollow_model, model_config, shapes

from pdseg_quant.errors import UserError
from pdseg_quant.models import registry
from pdseg_quant.models.backbones.selection import backbone_name
from pdseg_quant.models.legacy_weights import legacy_names
from pdseg_quant.models.registry import build_model, register_model


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_a_decorated_layer_is_built_by_its_name_in_any_case():
    @register_model("My_Net")
    class MyNet(nn.Layer):
        def __init__(self, classes):
            super().__init__()
            self.conv = nn.Conv2D(3, classes, 1)

    model = build_model(model_config("MY_NET"), 5)
    assert isinstance(model, MyNet)
    assert shapes(model)["conv.weight"] == (5, 3, 1, 1)
    assert legacy_names(model) == {}


def test_a_factory_that_asks_for_the_config_gets_it():
    register_model("mine", lambda classes, cfg: nn.Conv2D(cfg.DATASET.DATA_DIM, classes, 1))
    model = build_model(model_config("mine", {".DATASET.IMAGE_TYPE": "rgba"}), 2)
    assert shapes(model)["weight"] == (2, 4, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("UNet", nn.Identity), "built-in"),
        ((nn.Identity,), "needs a name"),
        (("mine", nn.Identity()), "instance of Identity"),
    ],
)
def test_a_bad_registration_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        register_model(*arguments)


@pytest.mark.parametrize(
    ("factory", "message"),
    [(lambda: nn.Identity(), r"must take \(num_classes\)"), (lambda classes: None, "not a paddle.nn.Layer")],
)
def test_a_bad_factory_is_named(factory, message):
    register_model("mine", factory)
    with pytest.raises(UserError, match=f"'mine'.*{message}"):
        build_model(model_config("mine"), 2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("mobilenet", "mobilenetv2"),
        ("MobileNet_V2", "mobilenetv2"),
        ("mobilenet_v3_large", "mobilenetv3_large"),
        ("mobilenetv3", "mobilenetv3_small"),
        ("resnet50_vd", "resnet_vd_50"),
        ("resnet101", "resnet_vd_101"),
        ("ResNet50", "resnet50"),
    ],
)
def test_backbones_match_by_their_parts(typed, meant):
    assert backbone_name(model_config("deeplabv3p", {"DEEPLAB.BACKBONE": typed})) == meant


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("", {}, "MODEL.MODEL_NAME is not set.*unet"),
        ("fastscnn", {}, "Did you mean fast_scnn"),
        ("unet", {"MULTI_LOSS_WEIGHT": [1, 1]}, "has 2 .* unet needs 1"),
        ("ocrnet", {}, "has 1 .* ocrnet needs 2"),
        ("fast_scnn", {"MULTI_LOSS_WEIGHT": [1] * 4}, "needs 1 or 2 or 3"),
        ("hrnet", {"DEFAULT_NORM_TYPE": "gn"}, "DEFAULT_NORM_TYPE fixed at bn"),
        ("hrnet", {"BN_MOMENTUM": 0.5}, "BN_MOMENTUM fixed at 0.9"),
        ("deeplabv3p", {"BACKBONE": "xception65"}, "Did you mean xception_65"),
        (
            "deeplabv3p",
            {"BACKBONE": "resnet18", "DEPTH_MULTIPLIER": 0.5},
            "DEPTH_MULTIPLIER is for MobileNets",
        ),
        ("deeplabv3p", {"BACKBONE_LR_MULT_LIST": [0.1] * 5}, "LR_MULT_LIST .* not xception_65"),
        ("deeplabv3p", {"BACKBONE": "resnet18", "DECODER.OUTPUT_IS_LOGITS": True}, "CONV_FILTERS to 19"),
        (
            "deeplabv3p",
            {
                "BACKBONE": "resnet18",
                "ENCODER.ASPP_WITH_SE": True,
                "ENCODER.ASPP_WITH_CONCAT_PROJECTION": False,
            },
            "gates 256 channels, but the pyramid gives 1280",
        ),
    ],
)
def test_settings_that_a_model_cannot_honour_are_refused(name, options, message):
    prefix = "DEEPLAB." if name == "deeplabv3p" else ""
    with pytest.raises(UserError, match=message):
        hollow_model(model_config(name, {prefix + key: value for key, value in options.items()}))
