"""Pyramid pooling, shared by PSPNet and Fast-SCNN."""

from __future__ import annotations

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from pdseg_quant.models.blocks import ConvNorm, Style, chain, resize_like


class PyramidPooling(nn.Layer):
    """The input, joined by its averages over each grid of `bins` x `bins`, in that order."""

    def __init__(self, style: Style, prefix: str, inputs: int, width: int, bins: Sequence[int]) -> None:
        super().__init__()
        self.channels = inputs + width * len(bins)
        self.levels = nn.LayerList(
            chain(
                pool=nn.AdaptiveAvgPool2D(size),
                project=ConvNorm(style, f"{prefix}{size}", inputs, width),
            )
            for size in bins
        )

    def forward(self, x: Tensor) -> Tensor:
        return paddle.concat([x, *(resize_like(level(x), x) for level in self.levels)], axis=1)
