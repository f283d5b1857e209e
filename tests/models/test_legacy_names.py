import pytest
from support.networks import hollow_model, model_config, shapes

from pdseg_quant.models.legacy_weights import legacy_names

W18 = {f"HRNET.STAGE{stage}.NUM_CHANNELS": [18, 36, 72, 144][:stage] for stage in (2, 3, 4)}


def deeplab(backbone, **options):
    return "deeplabv3p", {f"DEEPLAB.{key}": value for key, value in {"BACKBONE": backbone, **options}.items()}


# Tensors of legacy's networks for 19 classes, with their shapes.
EXAMPLES = {
    "mobilenetv2": (
        deeplab("mobilenetv2"),
        {
            "conv1_1_weights": (32, 3, 3, 3),
            "conv2_1_expand_weights": (32, 32, 1, 1),
            "conv3_2_dwise_bn_variance": (144,),
            "conv8_1_linear_bn_offset": (320,),
            "encoder/image_pool/weights": (256, 320, 1, 1),
            "encoder/aspp3/depthwise/BatchNorm/moving_mean": (320,),
            "encoder/concat/weights": (256, 1280, 1, 1),
            "decoder/concat/weights": (48, 144, 1, 1),
            "decoder/separable_conv1/pointwise/weights": (256, 304, 1, 1),
            "logit/biases": (19,),
        },
    ),
    "narrow mobilenetv2, dense convs": (
        deeplab("mobilenetv2", DEPTH_MULTIPLIER=0.35, ASPP_WITH_SEP_CONV=False, DECODER_USE_SEP_CONV=False),
        {
            "conv3_1_expand_weights": (30, 5, 1, 1),
            "encoder/aspp1/weights": (256, 112, 3, 3),
            "decoder/decoder_conv2/BatchNorm/gamma": (256,),
        },
    ),
    "mobilenetv3_large": (
        deeplab("mobilenetv3_large"),
        {
            "conv1_bn_scale": (16,),
            "conv7_depthwise_weights": (120, 1, 5, 5),
            "conv5_se_1_weights": (18, 72, 1, 1),
            "conv14_se_2_offset": (336,),
            "conv16_linear_weights": (80, 480, 1, 1),
            "conv_last_weights": (480, 80, 1, 1),
        },
    ),
    "mobilenetv3_small": (
        deeplab("mobilenetv3_small", **{"DECODER.USE_SUM_MERGE": True}),
        {
            "conv10_expand_weights": (144, 48, 1, 1),
            "conv_last_bn_mean": (288,),
            "decoder/weights": (256, 256, 1, 1),
            "decoder/merge/weights": (256, 240, 1, 1),
        },
    ),
    "xception_65": (
        deeplab("xception_65"),
        {
            "xception_65/entry_flow/conv2/weights": (64, 32, 3, 3),
            "xception_65/entry_flow/block1/separable_conv1/depthwise/weights": (64, 1, 3, 3),
            "xception_65/entry_flow/block3/shortcut/BatchNorm/moving_variance": (728,),
            "xception_65/middle_flow/block16/separable_conv3/pointwise/BatchNorm/beta": (728,),
            "xception_65/exit_flow/block2/separable_conv3/pointwise/weights": (2048, 1536, 1, 1),
            "decoder/concat/weights": (48, 256, 1, 1),
        },
    ),
    "resnet_vd_101": (
        deeplab("resnet_vd_101"),
        {
            "conv1_3_weights": (64, 32, 3, 3),
            "bnv1_1_scale": (32,),
            "res2a_branch1_weights": (256, 64, 1, 1),
            "bn2a_branch2a_scale": (64,),
            "res4a_branch2b_weights": (256, 256, 3, 3),
            "bn4b22_branch2c_variance": (1024,),
            "res5c_branch2c_weights": (2048, 512, 1, 1),
        },
    ),
    "unet": (
        ("unet", {}),
        {
            "encode/block1/conv0/weights": (64, 3, 3, 3),
            "encode/block2/down/conv0/BatchNorm/gamma": (128,),
            "decode/decode1/up/conv0/weights": (256, 1024, 3, 3),
            "logit/weights": (19, 64, 3, 3),
        },
    ),
    "unet with deconv and group norm": (
        ("unet", {"UNET.UPSAMPLE_MODE": "deconv", "DEFAULT_NORM_TYPE": "gn"}),
        {
            "decode/decode1/up/weights": (512, 128, 2, 2),
            "decode/decode1/up/conv0/weights": (256, 640, 3, 3),
            "decode/decode4/up/conv1/GroupNorm/beta": (64,),
        },
    ),
    "pspnet": (
        ("pspnet", {}),
        {
            "conv1_3_biases": (128,),
            "res4f_branch2a_biases": (256,),
            "psp6/biases": (512,),
            "psp_end/weights": (512, 4096, 3, 3),
            "logit/weights": (19, 512, 1, 1),
        },
    ),
    "pspnet 18": (("pspnet", {"PSPNET.LAYERS": 18}), {"res2a_branch1_weights": (64, 128, 1, 1)}),
    "icnet": (
        ("icnet", {}),
        {
            "conv1_1_weights": (32, 3, 3, 3),
            "conv5_4_k1/weights": (256, 1024, 1, 1),
            "conv3_1_sub2_proj/weights": (128, 256, 1, 1),
            "conv3_sub1/weights": (64, 32, 3, 3),
            "conv3_sub1_proj/weights": (128, 64, 1, 1),
            "conv_sub4/weights": (128, 256, 3, 3),
            "conv_sub2/weights": (128, 128, 3, 3),
            "logit124/biases": (19,),
            "logit24/weights": (19, 128, 1, 1),
            "logit4/weights": (19, 256, 1, 1),
        },
    ),
    "hrnet": (
        ("hrnet", W18),
        {
            "layer1_2_weights": (64, 64, 3, 3),
            "layer2_1_downsample_bn_mean": (256,),
            "tr1_layer_1_weights": (18, 256, 3, 3),
            "tr3_layer_4_weights": (144, 72, 3, 3),
            "st2_1_branch_layer_2_4_conv1_weights": (36, 36, 3, 3),
            "st2_1_layer_1_2_weights": (18, 36, 1, 1),
            "st4_3_layer_4_1_2_weights": (18, 18, 3, 3),
            "st4_3_layer_4_1_3_weights": (144, 18, 3, 3),
            "conv-2_bn_scale": (270,),
            "conv-1_weights": (19, 270, 1, 1),
        },
    ),
    "ocrnet": (
        ("ocrnet", {**W18, "MULTI_LOSS_WEIGHT": [1, 1]}),
        {
            "aux_head_conv2_bias": (19,),
            "conv3x3_ocr_weights": (512, 270, 3, 3),
            "f_pixel_conv1_weights": (256, 512, 1, 1),
            "f_object_conv2_weights": (256, 256, 1, 1),
            "f_down_conv_bn_scale": (256,),
            "f_up_conv_weights": (512, 256, 1, 1),
            "spatial_ocr_conv_weights": (512, 1024, 1, 1),
            "cls_head_conv_weights": (19, 512, 1, 1),
        },
    ),
    "fast_scnn": (
        ("fast_scnn", {"MULTI_LOSS_WEIGHT": [1, 1, 1]}),
        {
            "learning_to_downsample/weights": (32, 3, 3, 3),
            "learning_to_downsample/dsconv2/pointwise/weights": (64, 48, 1, 1),
            "inverted_block_2_1_expand_weights": (384, 64, 1, 1),
            "global_feature_extractor/psp6/weights": (32, 128, 1, 1),
            "feature_fusion/conv_higher_res/biases": (128,),
            "classifier/biases": (19,),
            "aux_layer_higher/weights": (32, 64, 3, 3),
            "aux_layer_lower/logit/weights": (19, 32, 1, 1),
        },
    ),
}


@pytest.mark.parametrize("family", EXAMPLES)
def test_every_tensor_has_exactly_one_legacy_name(family):
    settings, examples = EXAMPLES[family]
    model = hollow_model(model_config(*settings))
    names, tensors = legacy_names(model), shapes(model)
    assert sorted(names.values()) == sorted(tensors)
    assert {name: tensors[names[name]] for name in examples} == examples


def test_the_tensors_of_a_norm_keep_their_roles():
    names = legacy_names(hollow_model(model_config(*deeplab("mobilenetv2"))))
    roles = ["weight", "bias", "_mean", "_variance"]
    scoped = [
        names[f"decoder/concat/BatchNorm/{n}"] for n in ("gamma", "beta", "moving_mean", "moving_variance")
    ]
    flat = [names[f"conv1_1_bn_{n}"] for n in ("scale", "offset", "mean", "variance")]
    assert scoped == [f"decoder.skip.norm.{role}" for role in roles]
    assert flat == [f"backbone.stem.norm.{role}" for role in roles]


@pytest.mark.parametrize("backbone", ["resnet50", "mobilenetv2_100"])
def test_a_backbone_that_legacy_lacked_takes_no_legacy_weights(backbone):
    paths = legacy_names(hollow_model(model_config(*deeplab(backbone)))).values()
    assert {path.partition(".")[0] for path in paths} == {"aspp", "decoder", "last_conv"}
