"""ICNet: a ResNet on a shrunken image, refined twice by cheaper, finer branches."""

from __future__ import annotations

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.models.backbones.legacy_resnet import LegacyResNet
from pdseg_quant.models.backbones.residual import BLOCKS_BY_DEPTH
from pdseg_quant.models.blocks import ConvNorm, Style, classifier, resize_like

_WIDTH = 128
_MOST_BLOCKS = 16  # those of a ResNet-50; legacy cut deeper ones off there


class ICNet(nn.Layer):
    """Its heads have a 4th, an 8th and a 16th of the image's size, rounded up."""

    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        style, inputs, depth = Style.configured(cfg), cfg.DATASET.DATA_DIM, cfg.MODEL.ICNET.LAYERS
        self.backbone = LegacyResNet(
            inputs,
            depth,
            (1, 1, 2, 4),
            width=cfg.MODEL.ICNET.DEPTH_MULTIPLIER,
            early_stride=True,
            block_limit=_MOST_BLOCKS,
        )
        self.middle_blocks = BLOCKS_BY_DEPTH[depth][0] + 1
        middle = self.backbone.block_channels[self.middle_blocks - 1]
        self.coarse = ConvNorm(style, "conv5_4_k1", self.backbone.channels, 256)
        self.fine = nn.LayerList(
            ConvNorm(style, f"conv{number}_sub1", *widths, 3, stride=2)
            for number, widths in enumerate(((inputs, 32), (32, 32), (32, 64)), start=1)
        )
        self.fuse_middle = Fusion(style, "conv_sub4", 256, "conv3_1_sub2_proj", middle)
        self.fuse_fine = Fusion(style, "conv_sub2", _WIDTH, "conv3_sub1_proj", 64)
        self.classifiers = nn.LayerList(
            classifier(scope, channels, num_classes)
            for scope, channels in (("logit124", _WIDTH), ("logit24", _WIDTH), ("logit4", 256))
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        half = self.fine[0](image)
        quarter = self.fine[1](half)
        eighth = self.fine[2](quarter)
        middle = self.backbone.through(self.backbone.stem(resize_like(image, half)), stop=self.middle_blocks)
        # A resize by a factor rounds down. This pool serves only for its size, which is rounded up.
        halved = resize_like(middle, F.max_pool2d(middle, 1, stride=2))
        deep = pooled = self.backbone.through(halved, start=self.middle_blocks)
        for bins in (4, 3, 2, 1):
            pooled = pooled + resize_like(F.adaptive_avg_pool2d(deep, bins), deep)
        at_16 = resize_like(self.coarse(pooled), middle)
        at_8 = resize_like(self.fuse_middle(at_16, middle), eighth)
        at_4 = resize_like(self.fuse_fine(at_8, eighth), quarter)
        return [head(x) for head, x in zip(self.classifiers, (at_4, at_8, at_16), strict=True)]


class Fusion(nn.Layer):
    def __init__(self, style: Style, coarse_scope: str, coarse: int, fine_scope: str, fine: int) -> None:
        super().__init__()
        self.coarse = ConvNorm(style, coarse_scope, coarse, _WIDTH, 3, dilation=2, activation=None)
        self.fine = ConvNorm(style, fine_scope, fine, _WIDTH, activation=None)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return F.relu(self.coarse(coarse) + self.fine(fine))
