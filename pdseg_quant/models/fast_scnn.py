"""Fast-SCNN: a shallow branch for detail and a deep one for context, which share their first layers."""

from __future__ import annotations

from dataclasses import replace

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.models.backbones.mobilenet_v2 import inverted_stage
from pdseg_quant.models.blocks import ConvNorm, Style, chain, classifier, resize_like, separable_conv
from pdseg_quant.models.pyramid import PyramidPooling

_STAGES = ((64, 64, 2), (64, 96, 2), (96, 128, 1))  # inputs, outputs, stride
_AUXILIARY_HEADS = (("aux_layer_higher", 64), ("aux_layer_lower", 128))
_DROPOUT = 0.1


class FastSCNN(nn.Layer):
    """A second and a third loss weight add heads on the detail and on the context."""

    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        style = Style.configured(cfg)
        self.detail = nn.Sequential(
            ConvNorm(style, "learning_to_downsample", cfg.DATASET.DATA_DIM, 32, 3, stride=2, padding=0),
            separable_conv(style, "learning_to_downsample/dsconv1", 32, 48, stride=2),
            separable_conv(style, "learning_to_downsample/dsconv2", 48, 64, stride=2),
        )
        stages = (
            inverted_stage(Style(), f"inverted_block_{number}", inputs, outputs, 6, count=3, stride=stride)
            for number, (inputs, outputs, stride) in enumerate(_STAGES, start=1)
        )
        self.context = chain(
            stages=nn.Sequential(*stages),
            pyramid=PyramidPooling(style, "global_feature_extractor/psp", 128, 32, (1, 2, 3, 6)),
            project=ConvNorm(style, "global_feature_extractor/out", 256, 128),
        )
        biased = replace(style, bias=True)
        self.fuse_context = nn.Sequential(
            ConvNorm(style, "feature_fusion/dwconv", 128, 128),
            ConvNorm(biased, "feature_fusion/conv_lower_res", 128, 128, activation=None),
        )
        self.fuse_detail = ConvNorm(biased, "feature_fusion/conv_higher_res", 64, 128, activation=None)
        self.head = chain(
            convs=nn.Sequential(*(separable_conv(style, f"classifier/dsconv{n}", 128, 128) for n in (1, 2))),
            dropout=nn.Dropout(_DROPOUT),
            classifier=classifier("classifier", 128, num_classes),
        )
        self.auxiliary = nn.LayerList(
            chain(
                project=ConvNorm(style, scope, inputs, 32, 3),
                dropout=nn.Dropout(_DROPOUT),
                classifier=classifier(f"{scope}/logit", 32, num_classes),
            )
            for scope, inputs in _AUXILIARY_HEADS[: len(cfg.MODEL.MULTI_LOSS_WEIGHT) - 1]
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        detail = self.detail(image)
        context = self.context(detail)
        fused = F.relu(self.fuse_detail(detail) + self.fuse_context(resize_like(context, detail)))
        auxiliary = (head(x) for head, x in zip(self.auxiliary, (detail, context), strict=False))
        return [resize_like(scores, image) for scores in (self.head(fused), *auxiliary)]
