"""MobileNetV3 as legacy had it: the last three blocks at half width, and no dilation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.backbones.mobilenet_v2 import multiple_of_8
from pdseg_quant.models.blocks import Conv, ConvNorm, Style


class _Row(NamedTuple):
    kernel: int
    wide: int
    outputs: int
    stride: int
    gated: bool
    swish: bool


_LARGE = (
    _Row(3, 16, 16, 1, gated=False, swish=False),
    _Row(3, 64, 24, 2, gated=False, swish=False),
    _Row(3, 72, 24, 1, gated=False, swish=False),
    _Row(5, 72, 40, 2, gated=True, swish=False),
    _Row(5, 120, 40, 1, gated=True, swish=False),
    _Row(5, 120, 40, 1, gated=True, swish=False),
    _Row(3, 240, 80, 2, gated=False, swish=True),
    _Row(3, 200, 80, 1, gated=False, swish=True),
    _Row(3, 184, 80, 1, gated=False, swish=True),
    _Row(3, 184, 80, 1, gated=False, swish=True),
    _Row(3, 480, 112, 1, gated=True, swish=True),
    _Row(3, 672, 112, 1, gated=True, swish=True),
    _Row(5, 336, 80, 2, gated=True, swish=True),
    _Row(5, 480, 80, 1, gated=True, swish=True),
    _Row(5, 480, 80, 1, gated=True, swish=True),
)
_SMALL = (
    _Row(3, 16, 16, 2, gated=True, swish=False),
    _Row(3, 72, 24, 2, gated=False, swish=False),
    _Row(3, 88, 24, 1, gated=False, swish=False),
    _Row(5, 96, 40, 2, gated=True, swish=True),
    _Row(5, 240, 40, 1, gated=True, swish=True),
    _Row(5, 240, 40, 1, gated=True, swish=True),
    _Row(5, 120, 48, 1, gated=True, swish=True),
    _Row(5, 144, 48, 1, gated=True, swish=True),
    _Row(5, 144, 48, 2, gated=True, swish=True),
    _Row(5, 288, 48, 1, gated=True, swish=True),
    _Row(5, 288, 48, 1, gated=True, swish=True),
)
_SKIP_BLOCK = 5


class MobileNetV3(nn.Layer):
    """Each of `rates` covers three blocks of the large network, or two of the small. Norms keep rate 1."""

    def __init__(
        self, inputs: int, large: bool, width: float, output_stride: int, rates: Sequence[float]
    ) -> None:
        super().__init__()
        rows, blocks_per_rate = (_LARGE, 3) if large else (_SMALL, 2)

        def style(block: int) -> Style:
            return Style(decay_norm=False, rate=rates[min(block // blocks_per_rate, len(rates) - 1)])

        channels, reach = multiple_of_8(16 * width), 2
        self.stem = ConvNorm(style(0), "conv1", inputs, channels, 3, activation=F.hardswish, stride=2)
        self.blocks = nn.LayerList()
        for index, row in enumerate(rows):
            reach *= row.stride
            row = row._replace(
                wide=multiple_of_8(row.wide * width),
                outputs=multiple_of_8(row.outputs * width),
                stride=row.stride if reach <= output_stride else 1,
            )
            self.blocks.append(GatedInvertedResidual(style(index), f"conv{index + 2}", channels, row))
            channels = row.outputs
        self.channels = multiple_of_8(rows[-1].wide * width)
        self.skip_channels = multiple_of_8(rows[_SKIP_BLOCK].wide * width)
        self.widen = ConvNorm(style(len(rows)), "conv_last", channels, self.channels, activation=F.hardswish)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x, inner = self.stem(image), []
        for block in self.blocks:
            x, depthwise = block(x)
            inner.append(depthwise)
        return self.widen(x), inner[_SKIP_BLOCK]


class GatedInvertedResidual(nn.Layer):
    def __init__(self, style: Style, name: str, inputs: int, row: _Row) -> None:
        super().__init__()
        activation, wide = F.hardswish if row.swish else F.relu, row.wide
        self.expand = ConvNorm(style, f"{name}_expand", inputs, wide, activation=activation)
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
        self.gate = SqueezeExcite(f"{name}_se", wide, style.rate) if row.gated else None
        self.project = ConvNorm(style, f"{name}_linear", wide, row.outputs, activation=None)
        self.residual = inputs == row.outputs and row.stride == 1

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The block's output, and its depthwise conv's."""
        depthwise = self.depthwise(self.expand(x))
        projected = self.project(depthwise if self.gate is None else self.gate(depthwise))
        return x + projected if self.residual else projected, depthwise


class SqueezeExcite(nn.Layer):
    def __init__(self, name: str, channels: int, rate: float) -> None:
        super().__init__()

        def conv(number: int, inputs: int, outputs: int) -> Conv:
            legacy = {"weight": f"{name}_{number}_weights", "bias": f"{name}_{number}_offset"}
            return Conv(inputs, outputs, bias=True, rate=rate, legacy=legacy)

        self.squeeze = conv(1, channels, channels // 4)
        self.excite = conv(2, channels // 4, channels)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(x, 1))))
        return x * F.hardsigmoid(gate, slope=0.2)  # Fluid's slope; today's default is 1/6
