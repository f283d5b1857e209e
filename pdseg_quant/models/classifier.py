"""Networks with one result for each image: class scores, or an embedding."""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.legacy_resnet import ResNetVd
from pdseg_quant.models.backbones.mobilenet_v2 import MobileNetV2, multiple_of_8
from pdseg_quant.models.backbones.mobilenet_v3 import MobileNetV3
from pdseg_quant.models.backbones.residual import BLOCKS_BY_DEPTH
from pdseg_quant.models.backbones.resnet import ResNet
from pdseg_quant.models.blocks import Conv, ConvNorm, Style, chain

RESNETS = {f"resnet{depth}{variant}": depth for variant in ("", "_vd") for depth in BLOCKS_BY_DEPTH}
CLASSIFIERS = (*RESNETS, "mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small")


class Classifier(nn.Layer):
    """A backbone, a `summary` of its features over the image, and `fc`, or for retrieval a `neck`."""

    def __init__(self, num_outputs: int, cfg: Config) -> None:
        super().__init__()
        style = Style.standard(cfg)
        self.backbone = _backbone(cfg, style)
        self.summary, features = _summary(cfg, style, self.backbone.channels)
        self.dropout = nn.Dropout(cfg.MODEL.DROPOUT_RATE) if cfg.MODEL.DROPOUT_RATE else nn.Identity()
        self.embeds = cfg.TASK == "retrieval"
        if self.embeds:
            linear = nn.Linear(features, num_outputs, bias_attr=False)
            self.neck = chain(linear=linear, norm=style.norm(num_outputs, nn.BatchNorm1D))
        else:
            # Scores start near zero, so that a new head's first gradients do not wreck pretrained features.
            small = paddle.ParamAttr(initializer=nn.initializer.Normal(std=0.01))
            self.fc = nn.Linear(features, num_outputs, weight_attr=small)

    def forward(self, image: Tensor) -> Tensor:
        features = self.dropout(self.summary(self.backbone(image)[0]).flatten(1))
        return self.neck(features) if self.embeds else self.fc(features)


def _backbone(cfg: Config, style: Style) -> nn.Layer:
    name, width, small_stem = cfg.MODEL.MODEL_NAME, cfg.MODEL.WIDTH, cfg.MODEL.SMALL_STEM
    inputs = cfg.DATASET.DATA_DIM
    if name in RESNETS:
        if width != 1:
            raise UserError(f"MODEL.WIDTH is for MobileNets, not {name}. Remove it.")
        network = ResNetVd if name.endswith("_vd") else ResNet
        return network(style, inputs, RESNETS[name], small_stem=small_stem)
    if name == "mobilenet_v2":
        return MobileNetV2(style, inputs, width, small_stem=small_stem)
    return MobileNetV3(style, inputs, name.endswith("large"), width, small_stem=small_stem)


def _summary(cfg: Config, style: Style, channels: int) -> tuple[nn.Layer, int]:
    """Global pooling, with the conv that a MobileNet has before or after it. Also the channels it gives."""
    name, pool = cfg.MODEL.MODEL_NAME, nn.AdaptiveAvgPool2D(1)
    if name in RESNETS:
        return chain(pool=pool), channels
    if name == "mobilenet_v2":
        wide = multiple_of_8(1280 * max(1, cfg.MODEL.WIDTH))
        return chain(widen=ConvNorm(style, "", channels, wide, activation=F.relu6), pool=pool), wide
    wide = 1280 if name.endswith("large") else 1024
    return chain(pool=pool, widen=Conv(channels, wide, bias=True), activation=nn.Hardswish()), wide
