"""DeepLabv3+: a backbone, an atrous pyramid and a decoder."""

from __future__ import annotations

import logging

import paddle
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models import naming
from pdseg_quant.models.backbones.selection import build_backbone
from pdseg_quant.models.blocks import (
    Conv,
    ConvNorm,
    Style,
    chain,
    classifier,
    legacy_dropout,
    resize_like,
    separable_conv,
)

logger = logging.getLogger(__name__)

_DILATIONS_BY_STRIDE = {8: (12, 24, 36), 16: (6, 12, 18), 32: ()}
_SKIP_CHANNELS = 48


class DeepLabV3P(nn.Layer):
    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        deeplab = cfg.MODEL.DEEPLAB
        self.backbone = build_backbone(cfg)
        self.aspp = self.decoder = self.last_conv = None
        channels = self.backbone.channels
        if deeplab.ENCODER_WITH_ASPP:
            self.aspp = AtrousPyramid(cfg, channels)
            channels = self.aspp.channels
        if deeplab.ENABLE_DECODER:
            decoder = SumDecoder if deeplab.DECODER.USE_SUM_MERGE else ConcatDecoder
            self.decoder = decoder(cfg, channels, self.backbone.skip_channels)
            channels = deeplab.DECODER.CONV_FILTERS
        if not deeplab.DECODER.OUTPUT_IS_LOGITS:
            self.last_conv = classifier("logit", channels, num_classes)
        elif channels != num_classes:
            raise UserError(
                f"MODEL.DEEPLAB.DECODER.OUTPUT_IS_LOGITS makes {channels} channels the class scores, but "
                f"{num_classes} are needed. Set MODEL.DEEPLAB.DECODER.CONV_FILTERS to {num_classes}, "
                "with MODEL.DEEPLAB.ENABLE_DECODER True."
            )

    def forward(self, image: Tensor) -> Tensor:
        x, skip = self.backbone(image)
        if self.aspp is not None:
            x = self.aspp(x)
        if self.decoder is not None:
            x = self.decoder(x, skip)
        if self.last_conv is not None:
            x = self.last_conv(x)
        return resize_like(x, image)


class AtrousPyramid(nn.Layer):
    def __init__(self, cfg: Config, inputs: int) -> None:
        super().__init__()
        deeplab, style = cfg.MODEL.DEEPLAB, Style.configured(cfg)
        encoder = deeplab.ENCODER
        width = encoder.ASPP_CONVS_FILTERS
        self.joins_pooled, self.gated = encoder.ADD_IMAGE_LEVEL_FEATURE, encoder.ASPP_WITH_SE
        self.image_pool = _image_pool(cfg, inputs, width) if self.joins_pooled or self.gated else None
        self.branches = nn.LayerList([ConvNorm(style, "encoder/aspp0", inputs, width)])
        for dilation in encoder.ASPP_RATIOS or _DILATIONS_BY_STRIDE[deeplab.OUTPUT_STRIDE]:
            scope = f"encoder/aspp{len(self.branches)}"
            self.branches.append(
                separable_conv(style, scope, inputs, width, dilation=dilation)
                if deeplab.ASPP_WITH_SEP_CONV
                else ConvNorm(style, scope, inputs, width, 3, dilation=dilation)
            )
        self.channels = width * (len(self.branches) + self.joins_pooled)
        self.project = self.dropout = None
        if encoder.ASPP_WITH_CONCAT_PROJECTION:
            self.project = ConvNorm(style, "encoder/concat", self.channels, width)
            self.dropout = legacy_dropout(encoder.DROPOUT_RATE) if encoder.DROPOUT_RATE else None
            self.channels = width
        if self.gated and self.channels != width:
            raise UserError(
                f"MODEL.DEEPLAB.ENCODER.ASPP_WITH_SE gates {width} channels, but the pyramid gives "
                f"{self.channels}. Set MODEL.DEEPLAB.ENCODER.ASPP_WITH_CONCAT_PROJECTION True."
            )

    def forward(self, features: Tensor) -> Tensor:
        parts = [branch(features) for branch in self.branches]
        if self.image_pool is not None:
            pooled = resize_like(self.image_pool(features), features)
        if self.joins_pooled:
            parts.insert(0, pooled)
        x = paddle.concat(parts, axis=1) if len(parts) > 1 else parts[0]
        if self.project is not None:
            x = self.project(x)
        if self.dropout is not None:
            x = self.dropout(x)
        return x * pooled if self.gated else x


def _image_pool(cfg: Config, inputs: int, width: int) -> nn.Layer:
    encoder, scope = cfg.MODEL.DEEPLAB.ENCODER, "encoder/image_pool"
    if encoder.POOLING_CROP_SIZE:
        pool = nn.AvgPool2D(_pooling_window(cfg), list(encoder.POOLING_STRIDE))
    else:
        pool = nn.AdaptiveAvgPool2D(1)
    if encoder.SE_USE_QSIGMOID:
        return chain(
            pool=pool, project=Conv(inputs, width, legacy=naming.scoped(scope)), gate=nn.Hardsigmoid()
        )
    return chain(pool=pool, project=ConvNorm(Style.configured(cfg), scope, inputs, width))


def _pooling_window(cfg: Config) -> list[int]:
    """Rows and columns, in backbone features. It must fit the smallest image that the network will see."""
    deeplab = cfg.MODEL.DEEPLAB
    wanted = tuple(deeplab.ENCODER.POOLING_CROP_SIZE)
    sizes = filter(None, (wanted, cfg.TRAIN_CROP_SIZE, cfg.EVAL_CROP_SIZE, cfg.TEST.TILE_SIZE))
    width, height = map(min, zip(*sizes, strict=True))
    if (width, height) != wanted:
        logger.warning(
            "MODEL.DEEPLAB.ENCODER.POOLING_CROP_SIZE %s does not fit the crop or tile sizes; using %s.",
            wanted,
            (width, height),
        )
    return [(side - 1) // deeplab.OUTPUT_STRIDE + 1 for side in (height, width)]


class ConcatDecoder(nn.Layer):
    def __init__(self, cfg: Config, inputs: int, skip_inputs: int) -> None:
        super().__init__()
        deeplab, style = cfg.MODEL.DEEPLAB, Style.configured(cfg)
        width = deeplab.DECODER.CONV_FILTERS

        def conv(number: int, inputs: int) -> nn.Layer:
            if deeplab.DECODER_USE_SEP_CONV:
                return separable_conv(style, f"decoder/separable_conv{number}", inputs, width)
            return ConvNorm(style, f"decoder/decoder_conv{number}", inputs, width, 3)

        self.skip = ConvNorm(style, "decoder/concat", skip_inputs, _SKIP_CHANNELS)
        self.convs = nn.Sequential(conv(1, inputs + _SKIP_CHANNELS), conv(2, width))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        skip = self.skip(skip)
        return self.convs(paddle.concat([resize_like(x, skip), skip], axis=1))


class SumDecoder(nn.Layer):
    def __init__(self, cfg: Config, inputs: int, skip_inputs: int) -> None:
        super().__init__()
        width = cfg.MODEL.DEEPLAB.DECODER.CONV_FILTERS
        self.features = Conv(inputs, width, legacy=naming.scoped("decoder"))
        self.skip = Conv(skip_inputs, width, legacy=naming.scoped("decoder/merge"))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.features(resize_like(x, skip)) + self.skip(skip)
