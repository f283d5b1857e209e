"""The backbone that MODEL.DEEPLAB.BACKBONE names."""

from __future__ import annotations

from dataclasses import replace

from paddle import nn

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models import naming
from pdseg_quant.models.backbones.mobilenet_v2 import MobileNetV2
from pdseg_quant.models.backbones.resnet import ResNet
from pdseg_quant.models.blocks import Style

STANDARD_RESNETS = {"resnet18": 18, "resnet34": 34, "resnet50": 50}
STANDARD_MOBILENET = "mobilenetv2_100"


def backbone_name(cfg: Config) -> str:
    return cfg.MODEL.DEEPLAB.BACKBONE.strip().lower()


def build_backbone(cfg: Config) -> nn.Layer:
    name, deeplab, inputs = backbone_name(cfg), cfg.MODEL.DEEPLAB, cfg.DATASET.DATA_DIM
    stride, rates = deeplab.OUTPUT_STRIDE, deeplab.BACKBONE_LR_MULT_LIST or [1.0] * 5
    standard = replace(Style.configured(cfg), names=naming.unnamed, norm_groups=None)
    if name in STANDARD_RESNETS:
        return ResNet(standard, inputs, STANDARD_RESNETS[name], stride, rates)
    if name == STANDARD_MOBILENET:
        return MobileNetV2(standard, inputs, deeplab.DEPTH_MULTIPLIER, stride, legacy=False)
    if name == "mobilenetv2":
        return MobileNetV2(Style(), inputs, deeplab.DEPTH_MULTIPLIER, stride, legacy=True)
    raise UserError(f"Unknown MODEL.DEEPLAB.BACKBONE {name!r}.")
