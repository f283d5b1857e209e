"""What each network computes, read from its traced Graph."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import paddle
import pytest
from support.networks import SIZES, assert_is_the_layer, hollow_model, model_config, shapes

from pdseg_quant.config import load_config
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.models.blocks import nearest_divisor
from pdseg_quant.models.hrnet import ObjectContext
from pdseg_quant.models.registry import build_model
from pdseg_quant.programs.simulator import Simulator

TINY_HRNET = {
    "HRNET.STAGE2.NUM_CHANNELS": [4, 8],
    "HRNET.STAGE3.NUM_CHANNELS": [4, 6, 8],
    "HRNET.STAGE4.NUM_CHANNELS": [4, 6, 8, 10],
    "HRNET.STAGE3.NUM_MODULES": 1,
    "HRNET.STAGE4.NUM_MODULES": 1,
}
RATES = [0.1, 0.2, 0.3, 0.4, 0.5]
NETWORKS = {
    "resnet18": ("deeplabv3p", {"DEEPLAB.BACKBONE": "resnet18", "DEEPLAB.BACKBONE_LR_MULT_LIST": RATES}),
    "mobilenetv2": ("deeplabv3p", {"DEEPLAB.BACKBONE": "mobilenetv2", "BN_MOMENTUM": 0.95}),
    "mobilenetv3": (
        "deeplabv3p",
        {
            "DEEPLAB.BACKBONE": "mobilenetv3_large",
            "DEEPLAB.OUTPUT_STRIDE": 32,
            "DEEPLAB.BACKBONE_LR_MULT_LIST": RATES,
            "DEEPLAB.ENCODER.POOLING_CROP_SIZE": (769, 33),
            "DEEPLAB.ENCODER.POOLING_STRIDE": (4, 5),
            "DEEPLAB.ENCODER.ASPP_WITH_SE": True,
            "DEEPLAB.ENCODER.SE_USE_QSIGMOID": True,
            "DEEPLAB.ENCODER.ASPP_WITH_CONCAT_PROJECTION": False,
            "DEEPLAB.ENCODER.ADD_IMAGE_LEVEL_FEATURE": False,
            "DEEPLAB.DECODER.USE_SUM_MERGE": True,
            "DEEPLAB.DECODER.CONV_FILTERS": 3,
            "DEEPLAB.DECODER.OUTPUT_IS_LOGITS": True,
        },
    ),
    "xception": ("deeplabv3p", {"DEEPLAB.BACKBONE": "xception_41", "DEEPLAB.ENABLE_DECODER": False}),
    "resnet_vd": (
        "deeplabv3p",
        {"DEEPLAB.BACKBONE": "resnet50_vd", "DEEPLAB.OUTPUT_STRIDE": 8, "DEEPLAB.ENCODER_WITH_ASPP": False},
    ),
    "unet": (
        "unet",
        {
            "UNET.BASE_CHANNELS": 6,
            "UNET.UPSAMPLE_MODE": "deconv",
            "DEFAULT_NORM_TYPE": "gn",
            "DEFAULT_GROUP_NUMBER": 5,
            ".DATASET.IMAGE_TYPE": "rgba",
        },
    ),
    "pspnet": ("pspnet", {"PSPNET.DEPTH_MULTIPLIER": 0.125}),
    "icnet": ("icnet", {"ICNET.DEPTH_MULTIPLIER": 0.125}),
    "icnet18": ("icnet", {"ICNET.LAYERS": 18, "ICNET.DEPTH_MULTIPLIER": 0.25}),
    "hrnet": ("hrnet", TINY_HRNET),
    "ocrnet": ("ocrnet", {**TINY_HRNET, "MULTI_LOSS_WEIGHT": [1, 1], "OCR.OCR_MID_CHANNELS": 12}),
    "fast_scnn": ("fast_scnn", {"MULTI_LOSS_WEIGHT": [1, 0.4, 0.4]}),
}


class Traced:
    def __init__(self, network):
        model = trace_model(model_config(*NETWORKS[network]), 3)
        self.graph, self.policies, self.keys = model.graph, model.policies, model.legacy_names

    def node(self, legacy_name):
        return next(node for node in self.graph.nodes if self.keys[legacy_name] in node.params.values())

    def attrs(self, op):
        return [node.attrs for node in self.graph.nodes if node.op == op]

    def source(self, node, index=0):
        return self.graph.by_name()[node.inputs[index]]

    def layer_before(self, node, index=0):
        """The legacy name of the nearest conv above one of the node's inputs."""
        node = self.source(node, index)
        while node.op != "conv":
            node = self.source(node)
        return next(name for name, key in self.keys.items() if key == node.params["weight"])

    def policy(self, legacy_name):
        policy = self.policies[self.keys[legacy_name]]
        return policy.rate_factor, policy.decay


traced = cache(Traced)


LARGE = ("xception", "resnet_vd", "pspnet", "icnet", "hrnet", "mobilenetv2")


@pytest.mark.parametrize(
    "network", [pytest.param(n, marks=[pytest.mark.slow] * (n in LARGE)) for n in NETWORKS]
)
def test_the_graph_that_a_run_starts_from_unchecked_is_the_layer(network):
    cfg, graph = model_config(*NETWORKS[network]), traced(network).graph
    assert_is_the_layer(graph, build_model(cfg, 3), (81, 66))


@pytest.mark.parametrize("network", NETWORKS)
def test_one_graph_serves_every_image_size_and_uses_every_parameter(network):
    cfg, graph = model_config(*NETWORKS[network]), traced(network).graph
    assert graph.weights.keys() == shapes(hollow_model(cfg, 3)).keys()
    strides = (4, 8, 16) if "icnet" in network else (1,) * len(cfg.MODEL.MULTI_LOSS_WEIGHT)
    for width, height in [(65, 65), (480, 360), (131, 250)]:
        found = infer_shapes(graph, (width, height))
        expected = [(1, 3, math.ceil(height / stride), math.ceil(width / stride)) for stride in strides]
        assert [found[head] for head in graph.outputs] == expected
    assert all(attrs["align_corners"] for attrs in traced(network).attrs("resize"))


@pytest.mark.parametrize("network", ["mobilenetv3", "unet", "icnet18", "ocrnet", "fast_scnn"])
def test_the_graph_computes_what_the_layers_do_at_another_size(network):
    graph, model = traced(network).graph, build_model(model_config(*NETWORKS[network]), 3)
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2, graph.channels, 70, 83), np.float32)
    model.set_state_dict(graph.weights)
    for layer in model.sublayers():
        layer._momentum = 0.0  # one batch sets the norms' statistics, which keeps the signal alive
    model(paddle.to_tensor(images))
    model.eval()
    heads = model(paddle.to_tensor(images))
    expected = (heads[0] if isinstance(heads, list) else heads).numpy()
    weights = {path: value.numpy() for path, value in model.named_parameters()}
    assert expected.std(axis=(2, 3)).min() > 0.01
    np.testing.assert_allclose(Simulator(replace(graph, weights=weights))(images), expected, atol=5e-3)


def test_every_legacy_config_builds(shared_data):
    files = sorted((shared_data / "legacy-configs").glob("*.yaml"))
    assert len(files) >= 12
    for file in files:
        cfg = load_config(file, SIZES)
        assert shapes(hollow_model(cfg, cfg.DATASET.NUM_CLASSES)), file


@pytest.mark.parametrize(
    ("backbone", "published", "classifier"),
    [  # timm's counts for the whole ImageNet network, and its layers that we drop
        ("resnet18", 11_689_512, 513_000),
        ("resnet34", 21_797_672, 513_000),
        ("resnet50", 25_557_032, 2_049_000),
        ("resnet_vd_50", 25_576_264, 2_049_000),
        ("resnet_vd_101", 44_568_392, 2_049_000),
        ("mobilenetv2_100", 3_504_872, 1_281_000 + 322 * 1280),
        ("xception_41", 26_969_560, 2_049_000),
        ("xception_65", 39_916_312, 2_049_000),
        ("xception_71", 42_338_736, 2_049_000),
    ],
)
def test_backbones_have_their_published_sizes(backbone, published, classifier):
    tensors = shapes(hollow_model(model_config("deeplabv3p", {"DEEPLAB.BACKBONE": backbone})).backbone)
    learned = (shape for path, shape in tensors.items() if not path.endswith(("_mean", "_variance")))
    assert sum(map(math.prod, learned)) == published - classifier


def test_deeplab_joins_and_dilates_as_legacy_did():
    net = traced("mobilenetv2")
    pyramid = net.source(net.node("encoder/concat/weights"))
    assert [net.layer_before(pyramid, index) for index in range(5)] == [
        "encoder/image_pool/weights",
        "encoder/aspp0/weights",
        *(f"encoder/aspp{number}/pointwise/weights" for number in (1, 2, 3)),
    ]
    assert [net.node(f"encoder/aspp{n}/depthwise/weights").attrs["dilations"][0] for n in (1, 2, 3)] == [
        6,
        12,
        18,
    ]
    joined = net.source(net.node("decoder/separable_conv1/depthwise/weights"))
    assert [net.layer_before(joined, i) for i in (0, 1)] == [
        "encoder/concat/weights",
        "decoder/concat/weights",
    ]
    assert net.layer_before(net.node("decoder/concat/weights")) == "conv3_2_dwise_weights"
    assert net.node("conv7_1_dwise_weights").attrs["strides"] == (1, 1)
    assert net.node("conv7_2_dwise_weights").attrs["dilations"] == (1, 1)
    assert [attrs["rate"] for attrs in net.attrs("dropout")] == pytest.approx([0.9])
    assert [attrs["scale"] for attrs in net.attrs("scale")] == pytest.approx([0.1])
    assert net.node("logit/weights").scope == "last_conv"


def test_only_scoped_norms_follow_the_config_and_escape_decay():
    net = traced("mobilenetv2")
    assert net.node("encoder/aspp0/BatchNorm/gamma").attrs["momentum"] == pytest.approx(0.95)
    assert net.node("conv1_1_bn_scale").attrs["momentum"] == pytest.approx(0.9)
    assert net.policy("encoder/aspp0/BatchNorm/gamma") == net.policy("encoder/aspp0/BatchNorm/beta") == (1, 0)
    assert (
        net.policy("conv1_1_bn_scale")
        == net.policy("logit/weights")
        == net.policy("logit/biases")
        == (1, None)
    )


def test_rate_factors_go_by_stage():
    policies = traced("resnet18").policies
    layers = ["stem", *(f"stages.{stage}.1.convs.0" for stage in range(4))]
    for part in ("conv", "norm"):
        assert [policies[f"backbone.{layer}.{part}.weight"].rate_factor for layer in layers] == RATES
    assert policies["last_conv.weight"].rate_factor == 1

    net = traced("mobilenetv3")
    layers = ["conv4_linear", "conv5_se_1", "conv8_expand", "conv13_linear", "conv_last"]
    assert [net.policy(f"{layer}_weights")[0] for layer in layers] == RATES
    assert net.policy("conv1_bn_scale") == (1, 0)


def test_mobilenetv3_gates_and_merges():
    net = traced("mobilenetv3")
    assert [attrs["slope"] for attrs in net.attrs("hard_sigmoid")] == pytest.approx([0.2] * 8 + [1 / 6])
    (pool,) = net.attrs("avg_pool")
    assert (pool["kernel"], pool["strides"]) == ((2, 3), (4, 5))  # the width is cut to the 65 of the crop
    assert net.source(net.source(net.node("decoder/weights"))).op == "mul"
    assert net.layer_before(net.node("decoder/merge/weights")) == "conv7_depthwise_weights"
    assert "logit/weights" not in net.keys


def test_xception_has_its_own_epsilon_and_stops_shrinking():
    net = traced("xception")
    assert net.node("xception_41/entry_flow/conv1/BatchNorm/gamma").attrs["epsilon"] == pytest.approx(1e-3)
    assert net.node("encoder/aspp0/BatchNorm/gamma").attrs["epsilon"] == pytest.approx(1e-5)
    last = net.node("xception_41/exit_flow/block2/separable_conv3/depthwise/weights")
    assert last.attrs["dilations"] == (2, 2)
    assert infer_shapes(net.graph, (160, 160))[last.name] == (1, 1536, 10, 10)


def test_resnet_vd_spreads_its_dilation_and_averages_its_shortcut():
    net = traced("resnet_vd")
    blocks = ["res3d", "res4a", "res5a", "res5b", "res5c"]
    assert [net.node(f"{block}_branch2b_weights").attrs["dilations"][0] for block in blocks] == [
        1,
        2,
        4,
        8,
        16,
    ]
    pool = net.source(net.node("res3a_branch1_weights"))
    assert (pool.op, pool.attrs["kernel"], pool.attrs["ceil_mode"]) == ("avg_pool", (2, 2), True)
    assert net.layer_before(net.node("decoder/concat/weights")) == "res2c_branch2c_weights"


@pytest.mark.parametrize(
    ("network", "reader", "order"),
    [
        ("pspnet", "psp_end", ["psp6", "psp3", "psp2", "psp1"]),
        (
            "fast_scnn",
            "global_feature_extractor/out",
            [f"global_feature_extractor/psp{n}" for n in (1, 2, 3, 6)],
        ),
    ],
)
def test_pyramids_keep_their_legacy_order(network, reader, order):
    net = traced(network)
    joined = net.source(net.node(f"{reader}/weights"))
    assert [net.layer_before(joined, index) for index in range(1, 5)] == [f"{name}/weights" for name in order]


def test_icnet_runs_its_resnet_on_shrunken_features():
    net = traced("icnet")
    found = infer_shapes(net.graph, (1025, 769))
    layers = ["conv1_1_weights", "res3a_branch2a_weights", "res3b_branch2a_weights", "conv5_4_k1/weights"]
    assert [found[net.node(name).name][2:] for name in layers] == [(193, 257), (49, 65), (25, 33), (25, 33)]


def test_group_norm_takes_the_nearest_group_count_that_divides():
    net = traced("unet")
    assert net.node("encode/block1/conv0/GroupNorm/gamma").attrs["groups"] == 6  # of 6 channels
    assert not net.attrs("batch_norm")
    assert [nearest_divisor(channels, 32) for channels in (64, 48, 304, 728, 3)] == [32, 24, 38, 28, 3]
    assert nearest_divisor(12, 5) == 6


def test_object_context_is_attention_over_class_averages():
    def softmax(x, axis):
        return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

    def through(layer, x):
        return layer(paddle.to_tensor(x[..., None], "float32")).numpy()[..., 0]

    paddle.seed(0)
    layer, rng = ObjectContext(6, 4), np.random.default_rng(0)
    layer.eval()
    pixels, scores = 3 * rng.normal(size=(2, 6, 35)), 3 * rng.normal(size=(2, 3, 35))
    objects = np.einsum("nkp,ncp->nck", softmax(scores, 2), pixels)
    similarity = np.einsum("ncp,nck->npk", through(layer.query, pixels), through(layer.key, objects))
    context = np.einsum("npk,nck->ncp", softmax(similarity / 2, 2), through(layer.value, objects))

    found = layer(*(paddle.to_tensor(x.reshape(2, -1, 5, 7), "float32") for x in (pixels, scores))).numpy()
    assert found.std(axis=(2, 3)).max() > 0.1
    np.testing.assert_allclose(found.reshape(2, 6, 35), through(layer.widen, context), atol=1e-4)
