"""MobileNetV2, standard and as legacy had it."""

from __future__ import annotations

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.blocks import ConvNorm, Style

# expansion, channels, blocks, stride
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def multiple_of_8(channels: float) -> int:
    """The nearest, but never a tenth too few: how MobileNets round their widths."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


class InvertedResidual(nn.Layer):
    """Expand (if `expansion` is given), filter each channel, project."""

    def __init__(
        self,
        style: Style,
        name: str,
        inputs: int,
        outputs: int,
        expansion: int | None,
        *,
        stride: int,
        residual: bool,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        wide = inputs * (expansion or 1)
        self.expand = (
            ConvNorm(style, f"{name}_expand", inputs, wide, activation=F.relu6) if expansion else None
        )
        self.depthwise = ConvNorm(
            style,
            f"{name}_dwise",
            wide,
            wide,
            3,
            activation=F.relu6,
            stride=stride,
            dilation=dilation,
            groups=wide,
        )
        self.project = ConvNorm(style, f"{name}_linear", wide, outputs, activation=None)
        self.residual = residual

    def output_and_depthwise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        depthwise = self.depthwise(x if self.expand is None else self.expand(x))
        projected = self.project(depthwise)
        return x + projected if self.residual else projected, depthwise

    def forward(self, x: Tensor) -> Tensor:
        return self.output_and_depthwise(x)[0]


def inverted_stage(
    style: Style,
    name: str,
    inputs: int,
    outputs: int,
    expansion: int | None,
    *,
    count: int,
    stride: int,
    dilations: tuple[int, int] = (1, 1),
) -> nn.Layer:
    """The first block changes size and width. The others are residual, and take the second dilation."""
    blocks = (
        InvertedResidual(
            style,
            f"{name}_{block + 1}",
            outputs if block else inputs,
            outputs,
            expansion,
            stride=1 if block else stride,
            residual=block > 0,
            dilation=dilations[block > 0],
        )
        for block in range(count)
    )
    return nn.Sequential(*blocks)


class MobileNetV2(nn.Layer):
    """Up to the 320 channels.

    Legacy's differs in four ways: widths are rounded down, the first block expands too, stages past
    `output_stride` do not dilate, and the skip is a depthwise conv's output rather than its block's.
    """

    def __init__(
        self,
        style: Style,
        inputs: int,
        width: float,
        output_stride: int = 32,
        *,
        legacy: bool = False,
        small_stem: bool = False,
    ) -> None:
        super().__init__()

        def scaled(channels: int) -> int:
            return max(1, int(channels * width)) if legacy else multiple_of_8(channels * width)

        self.legacy = legacy
        self.channels, self.skip_channels = scaled(32), scaled(24) * (6 if legacy else 1)
        self.stem = ConvNorm(
            style, "conv1_1", inputs, self.channels, 3, activation=F.relu6, stride=1 if small_stem else 2
        )
        self.stages = nn.LayerList()
        reach, dilation = 2, 1
        for number, (expansion, channels, count, stride) in enumerate(STAGES, start=2):
            reach *= stride
            previous, dilation = dilation, 1 if legacy else max(1, reach // output_stride)
            stage = inverted_stage(
                style,
                f"conv{number}",
                self.channels,
                scaled(channels),
                expansion if legacy or expansion > 1 else None,
                count=count,
                stride=stride if reach <= output_stride else 1,
                dilations=(previous, dilation),
            )
            self.stages.append(stage)
            self.channels = scaled(channels)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        shrink, refine = self.stages[1]
        x, depthwise = refine.output_and_depthwise(shrink(self.stages[0](self.stem(image))))
        skip = depthwise if self.legacy else x
        for stage in self.stages[2:]:
            x = stage(x)
        return x, skip
