"""PSPNet: a dilated ResNet and pyramid pooling."""

from __future__ import annotations

from dataclasses import replace

from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.models.backbones.legacy_resnet import LegacyResNet
from pdseg_quant.models.backbones.residual import has_bottlenecks
from pdseg_quant.models.blocks import ConvNorm, Style, chain, classifier, legacy_dropout, resize_like
from pdseg_quant.models.pyramid import PyramidPooling

_WIDTH = 512


class PSPNet(nn.Layer):
    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        style, depth = replace(Style.configured(cfg), bias=True), cfg.MODEL.PSPNET.LAYERS
        # Legacy weights decide which depths dilate, and which conv shrinks.
        self.backbone = LegacyResNet(
            cfg.DATASET.DATA_DIM,
            depth,
            (1, 1, 2, 4) if has_bottlenecks(depth) else (1, 1, 1, 1),
            width=cfg.MODEL.PSPNET.DEPTH_MULTIPLIER,
            bias=True,
            early_stride=depth != 101,
        )
        self.pyramid = PyramidPooling(style, "psp", self.backbone.channels, _WIDTH, (6, 3, 2, 1))
        self.head = chain(
            project=ConvNorm(style, "psp_end", self.pyramid.channels, _WIDTH, 3),
            dropout=legacy_dropout(0.1),
            classifier=classifier("logit", _WIDTH, num_classes),
        )

    def forward(self, image: Tensor) -> Tensor:
        return resize_like(self.head(self.pyramid(self.backbone(image))), image)
