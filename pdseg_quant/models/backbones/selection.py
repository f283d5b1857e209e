"""The backbone that MODEL.DEEPLAB.BACKBONE names."""

from __future__ import annotations

import difflib
from dataclasses import replace

from paddle import nn

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.legacy_resnet import LEGACY_STYLE, ResNetVd
from pdseg_quant.models.backbones.mobilenet_v2 import MobileNetV2
from pdseg_quant.models.backbones.mobilenet_v3 import MobileNetV3
from pdseg_quant.models.backbones.resnet import ResNet
from pdseg_quant.models.backbones.xception import XCEPTIONS, Xception
from pdseg_quant.models.blocks import Style

STANDARD_RESNETS = {"resnet18": 18, "resnet34": 34, "resnet50": 50}
STANDARD_MOBILENET = "mobilenetv2_100"
_VD_RESNETS = {"resnet_vd_50": 50, "resnet_vd_101": 101}
_MOBILENETS_V3 = ("mobilenetv3_large", "mobilenetv3_small")
BACKBONES = (*STANDARD_RESNETS, STANDARD_MOBILENET, "mobilenetv2", *_MOBILENETS_V3, *XCEPTIONS, *_VD_RESNETS)


def backbone_name(cfg: Config) -> str:
    """One of BACKBONES. Other spellings are matched by their parts, as legacy matched them."""
    name = cfg.MODEL.DEEPLAB.BACKBONE.strip().lower()
    if name in BACKBONES:
        return name
    if "mobilenet" in name:
        if "v3" not in name:
            return "mobilenetv2"
        return "mobilenetv3_large" if "large" in name else "mobilenetv3_small"
    for known, depth in _VD_RESNETS.items():
        if "resnet" in name and str(depth) in name:
            return known
    nearest = difflib.get_close_matches(name, BACKBONES, n=1, cutoff=0)[0]
    raise UserError(
        f"Unknown MODEL.DEEPLAB.BACKBONE {cfg.MODEL.DEEPLAB.BACKBONE!r}. Did you mean {nearest}? "
        f"The backbones are {', '.join(BACKBONES)}."
    )


def build_backbone(cfg: Config) -> nn.Layer:
    name, deeplab, inputs = backbone_name(cfg), cfg.MODEL.DEEPLAB, cfg.DATASET.DATA_DIM
    stride, width = deeplab.OUTPUT_STRIDE, deeplab.DEPTH_MULTIPLIER
    rates = deeplab.BACKBONE_LR_MULT_LIST or [1.0] * 5
    if width != 1 and "mobilenet" not in name:
        raise UserError(f"MODEL.DEEPLAB.DEPTH_MULTIPLIER is for MobileNets, not {name}. Remove it.")
    if set(rates) != {1} and "resnet" not in name and name not in _MOBILENETS_V3:
        raise UserError(
            f"MODEL.DEEPLAB.BACKBONE_LR_MULT_LIST is for ResNets and MobileNetV3, not {name}. Remove it."
        )
    standard = Style.standard(cfg)
    if name in STANDARD_RESNETS:
        return ResNet(standard, inputs, STANDARD_RESNETS[name], stride, rates)
    if name in _VD_RESNETS:
        return ResNetVd(LEGACY_STYLE, inputs, _VD_RESNETS[name], stride, rates)
    if name in XCEPTIONS:
        return Xception(replace(Style.configured(cfg), epsilon=1e-3), inputs, name, stride)
    if name in _MOBILENETS_V3:
        return MobileNetV3(
            Style(decay_norm=False), inputs, name.endswith("large"), width, stride, rates, legacy=True
        )
    legacy = name != STANDARD_MOBILENET
    return MobileNetV2(Style() if legacy else standard, inputs, width, stride, legacy=legacy)
