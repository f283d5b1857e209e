"""The standard ResNet, as in timm and torchvision."""

from __future__ import annotations

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.backbones.residual import (
    BLOCKS_BY_DEPTH,
    Residual,
    basic_convs,
    bottleneck_convs,
    has_bottlenecks,
)
from pdseg_quant.models.blocks import ConvNorm, Style


class ResNet(nn.Layer):
    """Stages past `output_stride` dilate instead of shrinking. `rates` are for the stem and each stage."""

    def __init__(
        self,
        style: Style,
        inputs: int,
        depth: int,
        output_stride: int = 32,
        rates: Sequence[float] = (1.0,) * 5,
        *,
        small_stem: bool = False,
    ) -> None:
        super().__init__()
        convs, expansion = (bottleneck_convs, 4) if has_bottlenecks(depth) else (basic_convs, 1)
        kernel, stride = (3, 1) if small_stem else (7, 2)
        self.stem = ConvNorm(style.at_rate(rates[0]), "", inputs, 64, kernel, stride=stride)
        self.small_stem = small_stem
        self.stages = nn.LayerList()
        self.channels, self.skip_channels = 64, 64 * expansion
        previous = 1  # the conv that gives up its stride still reads the undilated grid
        for stage, count in enumerate(BLOCKS_BY_DEPTH[depth]):
            style, width = style.at_rate(rates[stage + 1]), 64 << stage
            dilation = max(1, (4 << stage) // output_stride)
            blocks = []
            for block in range(count):
                stride = 2 if stage > 0 and block == 0 and dilation == 1 else 1
                shortcut = None
                if stride > 1 or self.channels != width * expansion:
                    shortcut = ConvNorm(
                        style, "", self.channels, width * expansion, stride=stride, activation=None
                    )
                blocks.append(
                    Residual(
                        convs(style, [""] * 3, self.channels, width, stride, (previous, dilation)), shortcut
                    )
                )
                self.channels, previous = width * expansion, dilation
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(image)
        x = skip = self.stages[0](x if self.small_stem else F.max_pool2d(x, 3, stride=2, padding=1))
        for stage in self.stages[1:]:
            x = stage(x)
        return x, skip
