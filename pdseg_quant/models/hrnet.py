"""HRNet, and OCRNet, which adds attention between pixels and classes to the same trunk."""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.models.backbones.high_resolution import HighResolutionTrunk
from pdseg_quant.models.blocks import Conv, ConvNorm, Style, chain, legacy_dropout, resize_like


class HRNet(nn.Layer):
    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        self.backbone = HighResolutionTrunk(cfg)
        channels = self.backbone.channels
        self.head = chain(
            project=ConvNorm(Style(), "conv-2", channels, channels),
            classifier=Conv(channels, num_classes, legacy={"weight": "conv-1_weights"}),
        )

    def forward(self, image: Tensor) -> Tensor:
        return resize_like(self.head(self.backbone(image)), image)


class OCRNet(nn.Layer):
    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        self.backbone = HighResolutionTrunk(cfg)
        channels, width = self.backbone.channels, cfg.MODEL.OCR.OCR_MID_CHANNELS
        self.auxiliary = chain(
            project=ConvNorm(Style(), "aux_head_conv1", channels, channels),
            classifier=_classifier("aux_head_conv2", channels, num_classes),
        )
        self.pixels = ConvNorm(Style(), "conv3x3_ocr", channels, width, 3)
        self.context = ObjectContext(width, cfg.MODEL.OCR.OCR_KEY_CHANNELS)
        self.head = chain(
            project=ConvNorm(Style(), "spatial_ocr_conv", 2 * width, width),
            dropout=legacy_dropout(0.05),
            classifier=_classifier("cls_head_conv", width, num_classes),
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.backbone(image)
        coarse, pixels = self.auxiliary(features), self.pixels(features)
        scores = self.head(paddle.concat([self.context(pixels, coarse), pixels], axis=1))
        return [resize_like(scores, image), resize_like(coarse, image)]


class ObjectContext(nn.Layer):
    """Pools the pixels into one vector for each class, then lets each pixel attend to those vectors."""

    def __init__(self, width: int, key_width: int) -> None:
        super().__init__()

        def twice(name: str) -> nn.Layer:
            first = ConvNorm(Style(), f"{name}_conv1", width, key_width)
            return nn.Sequential(first, ConvNorm(Style(), f"{name}_conv2", key_width, key_width))

        self.width, self.key_width = width, key_width
        self.query, self.key = twice("f_pixel"), twice("f_object")
        self.value = ConvNorm(Style(), "f_down_conv", width, key_width)
        self.widen = ConvNorm(Style(), "f_up_conv", key_width, width)

    def forward(self, pixels: Tensor, coarse_scores: Tensor) -> Tensor:
        regions = F.softmax(_flat(coarse_scores), axis=2)  # [N, classes, pixels]
        objects = paddle.matmul(_flat(pixels), regions.transpose([0, 2, 1]))
        objects = objects.reshape([0, self.width, coarse_scores.shape[1], 1])
        similarity = paddle.matmul(_flat(self.key(objects)).transpose([0, 2, 1]), _flat(self.query(pixels)))
        attention = F.softmax(similarity * self.key_width**-0.5, axis=1)  # [N, classes, pixels]
        context = paddle.matmul(_flat(self.value(objects)), attention)
        size = paddle.shape(pixels)
        return self.widen(context.reshape([0, self.key_width, size[2], size[3]]))


def _flat(x: Tensor) -> Tensor:
    return x.reshape([0, x.shape[1], -1])


def _classifier(name: str, inputs: int, classes: int) -> Conv:
    return Conv(inputs, classes, bias=True, legacy={"weight": f"{name}_weights", "bias": f"{name}_bias"})
