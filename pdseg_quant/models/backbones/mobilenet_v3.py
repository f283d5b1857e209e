"""MobileNetV3, standard and as legacy had it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.backbones.mobilenet_v2 import multiple_of_8
from pdseg_quant.models.blocks import Conv, ConvNorm, Style


class Row(NamedTuple):
    kernel: int
    wide: int
    outputs: int
    stride: int
    gated: bool
    swish: bool


LARGE = (
    Row(3, 16, 16, 1, gated=False, swish=False),
    Row(3, 64, 24, 2, gated=False, swish=False),
    Row(3, 72, 24, 1, gated=False, swish=False),
    Row(5, 72, 40, 2, gated=True, swish=False),
    Row(5, 120, 40, 1, gated=True, swish=False),
    Row(5, 120, 40, 1, gated=True, swish=False),
    Row(3, 240, 80, 2, gated=False, swish=True),
    Row(3, 200, 80, 1, gated=False, swish=True),
    Row(3, 184, 80, 1, gated=False, swish=True),
    Row(3, 184, 80, 1, gated=False, swish=True),
    Row(3, 480, 112, 1, gated=True, swish=True),
    Row(3, 672, 112, 1, gated=True, swish=True),
    Row(5, 672, 160, 2, gated=True, swish=True),
    Row(5, 960, 160, 1, gated=True, swish=True),
    Row(5, 960, 160, 1, gated=True, swish=True),
)
SMALL = (
    Row(3, 16, 16, 2, gated=True, swish=False),
    Row(3, 72, 24, 2, gated=False, swish=False),
    Row(3, 88, 24, 1, gated=False, swish=False),
    Row(5, 96, 40, 2, gated=True, swish=True),
    Row(5, 240, 40, 1, gated=True, swish=True),
    Row(5, 240, 40, 1, gated=True, swish=True),
    Row(5, 120, 48, 1, gated=True, swish=True),
    Row(5, 144, 48, 1, gated=True, swish=True),
    Row(5, 288, 96, 2, gated=True, swish=True),
    Row(5, 576, 96, 1, gated=True, swish=True),
    Row(5, 576, 96, 1, gated=True, swish=True),
)
_STEM_CHANNELS = 16
_SKIP_BLOCK = 5


def scaled_rows(large: bool, width: float, legacy: bool = False) -> tuple[int, list[Row]]:
    """The channels of the stem, and the blocks, at this width."""
    rows = LARGE if large else SMALL
    stem = _STEM_CHANNELS if width < 0.75 and not legacy else multiple_of_8(_STEM_CHANNELS * width)
    scaled, inputs, full_inputs = [], stem, _STEM_CHANNELS
    for index, row in enumerate(rows):
        share = width / 2 if legacy and index >= len(rows) - 3 else width
        wide = row.wide * share if legacy else row.wide * inputs / full_inputs
        inputs, full_inputs = multiple_of_8(row.outputs * share), row.outputs
        scaled.append(row._replace(wide=multiple_of_8(wide), outputs=inputs))
    return stem, scaled


class MobileNetV3(nn.Layer):
    """Up to the last conv before pooling. Blocks past `output_stride` neither shrink nor dilate.

    Legacy's has its last three blocks at half width, expands in the first block too, and has its own gates.
    Each of `rates` covers three blocks of the large network, or two of the small. Norms keep rate 1.
    """

    def __init__(
        self,
        style: Style,
        inputs: int,
        large: bool,
        width: float,
        output_stride: int = 32,
        rates: Sequence[float] = (1.0,),
        *,
        legacy: bool = False,
        small_stem: bool = False,
    ) -> None:
        super().__init__()
        channels, rows = scaled_rows(large, width, legacy)

        def at(block: int) -> Style:
            return replace(style, rate=rates[min(block // (3 if large else 2), len(rates) - 1)])

        self.stem = ConvNorm(
            at(0), "conv1", inputs, channels, 3, activation=F.hardswish, stride=1 if small_stem else 2
        )
        self.blocks = nn.LayerList()
        reach = 2
        for index, row in enumerate(rows):
            reach *= row.stride
            row = row._replace(stride=row.stride if reach <= output_stride else 1)
            self.blocks.append(
                GatedInvertedResidual(
                    at(index), f"conv{index + 2}", channels, row, legacy, expands=legacy or index > 0
                )
            )
            channels = row.outputs
        self.channels = multiple_of_8((LARGE if large else SMALL)[-1].wide * width / (2 if legacy else 1))
        self.skip_channels = rows[_SKIP_BLOCK].wide
        self.widen = ConvNorm(at(len(rows)), "conv_last", channels, self.channels, activation=F.hardswish)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x, inner = self.stem(image), []
        for block in self.blocks:
            x, depthwise = block(x)
            inner.append(depthwise)
        return self.widen(x), inner[_SKIP_BLOCK]


class GatedInvertedResidual(nn.Layer):
    def __init__(
        self, style: Style, name: str, inputs: int, row: Row, legacy: bool, *, expands: bool
    ) -> None:
        super().__init__()
        activation, wide = F.hardswish if row.swish else F.relu, row.wide
        self.expand = (
            ConvNorm(style, f"{name}_expand", inputs, wide, activation=activation) if expands else None
        )
        self.depthwise = ConvNorm(
            style,
            f"{name}_depthwise",
            wide,
            wide,
            row.kernel,
            activation=activation,
            stride=row.stride,
            groups=wide,
        )
        self.gate = SqueezeExcite(f"{name}_se", wide, style.rate, legacy) if row.gated else None
        self.residual = inputs == row.outputs and row.stride == 1
        if self.residual and not legacy:  # a block that starts as the identity learns far sooner from scratch
            style = replace(style, norm_starts_at=0.0)
        self.project = ConvNorm(style, f"{name}_linear", wide, row.outputs, activation=None)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The block's output, and its depthwise conv's."""
        depthwise = self.depthwise(x if self.expand is None else self.expand(x))
        projected = self.project(depthwise if self.gate is None else self.gate(depthwise))
        return x + projected if self.residual else projected, depthwise


class SqueezeExcite(nn.Layer):
    def __init__(self, name: str, channels: int, rate: float, legacy: bool) -> None:
        super().__init__()

        def conv(number: int, inputs: int, outputs: int) -> Conv:
            names = {"weight": f"{name}_{number}_weights", "bias": f"{name}_{number}_offset"}
            return Conv(inputs, outputs, bias=True, rate=rate, legacy=names if legacy else None)

        narrow = channels // 4 if legacy else multiple_of_8(channels / 4)
        self.squeeze = conv(1, channels, narrow)
        self.excite = conv(2, narrow, channels)
        self.slope = 0.2 if legacy else 1 / 6

    def forward(self, x: Tensor) -> Tensor:
        gate = self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(x, 1))))
        return x * F.hardsigmoid(gate, slope=self.slope)
