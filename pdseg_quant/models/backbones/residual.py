"""The residual block of every ResNet here, and of HRNet."""

from __future__ import annotations

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.blocks import ConvNorm, Style

Dilations = tuple[int, int]  # of a block's first 3x3 conv, and of its second if it has one

BLOCKS_BY_DEPTH = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def has_bottlenecks(depth: int) -> bool:
    return depth >= 50


class Residual(nn.Layer):
    """relu(convs(x) + shortcut(x)). Without a shortcut layer, x itself is added."""

    def __init__(self, convs: Sequence[nn.Layer], shortcut: nn.Layer | None = None) -> None:
        super().__init__()
        self.convs = nn.Sequential(*convs)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.convs(x) + (x if self.shortcut is None else self.shortcut(x)))


def basic_convs(
    style: Style,
    names: Sequence[str],
    inputs: int,
    width: int,
    stride: int = 1,
    dilations: Dilations = (1, 1),
) -> list[nn.Layer]:
    return [
        ConvNorm(style, names[0], inputs, width, 3, stride=stride, dilation=dilations[0]),
        ConvNorm(style, names[1], width, width, 3, dilation=dilations[1], activation=None),
    ]


def bottleneck_convs(
    style: Style,
    names: Sequence[str],
    inputs: int,
    width: int,
    stride: int = 1,
    dilations: Dilations = (1, 1),
    *,
    early_stride: bool = False,
) -> list[nn.Layer]:
    """They give 4 * width channels."""
    first, second = (stride, 1) if early_stride else (1, stride)
    return [
        ConvNorm(style, names[0], inputs, width, stride=first),
        ConvNorm(style, names[1], width, width, 3, stride=second, dilation=dilations[0]),
        ConvNorm(style, names[2], width, 4 * width, activation=None),
    ]
