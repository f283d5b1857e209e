"""Legacy's ResNets: the trunk of PSPNet and ICNet, and DeepLab's ResNet-vd."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from paddle import Tensor, nn

from pdseg_quant.models import naming
from pdseg_quant.models.backbones.residual import (
    BLOCKS_BY_DEPTH,
    Residual,
    basic_convs,
    bottleneck_convs,
    has_bottlenecks,
)
from pdseg_quant.models.blocks import ConvNorm, Style, chain

LEGACY_STYLE = Style(naming.resnet)


class LegacyResNet(nn.Layer):
    """A stem of three 3x3 convs, then `blocks`. A stage shrinks the image unless it has a dilation.

    `vd` has a narrower stem, averages where a shortcut shrinks, and spreads its last stage's dilation over
    1, 2 and 4 times. `early_stride` shrinks in a bottleneck's first conv rather than in its 3x3.
    """

    def __init__(
        self,
        inputs: int,
        depth: int,
        dilations: Sequence[int],
        *,
        style: Style = LEGACY_STYLE,
        width: float = 1.0,
        bias: bool = False,
        vd: bool = False,
        early_stride: bool = False,
        small_stem: bool = False,
        rates: Sequence[float] = (1.0,) * 5,
        block_limit: int | None = None,
    ) -> None:
        super().__init__()
        convs, expansion = basic_convs, 1
        if has_bottlenecks(depth):
            convs, expansion = partial(bottleneck_convs, early_stride=early_stride), 4
        style = replace(style, bias=bias).at_rate(rates[0])
        narrow, channels = (max(1, int(size * width)) for size in ((32, 64) if vd else (64, 128)))
        self.stem = nn.Sequential(
            ConvNorm(style, "conv1_1", inputs, narrow, 3, stride=1 if small_stem else 2),
            ConvNorm(style, "conv1_2", narrow, narrow, 3),
            ConvNorm(style, "conv1_3", narrow, channels, 3),
            nn.Identity() if small_stem else nn.MaxPool2D(3, stride=2, padding=1),
        )
        self.blocks = nn.LayerList()
        self.block_channels: list[int] = []
        places = [
            (stage, block) for stage, count in enumerate(BLOCKS_BY_DEPTH[depth]) for block in range(count)
        ]
        for stage, block in places[:block_limit]:
            style, name = style.at_rate(rates[stage + 1]), _block_name(depth, stage, block)
            inner, dilation = max(1, int((64 << stage) * width)), dilations[stage]
            stride = 2 if stage > 0 and block == 0 and dilation == 1 else 1
            if vd and stage == 3 and dilation > 1:
                dilation <<= block
            names = [f"{name}_branch2{letter}" for letter in "abc"]
            branch = convs(style, names, channels, inner, stride, (dilation, dilation))
            direct = block > 0 or (vd and channels == inner * expansion)
            shortcut = None if direct else _shortcut(style, name, channels, inner * expansion, stride, vd)
            self.blocks.append(Residual(branch, shortcut))
            channels = inner * expansion
            self.block_channels.append(channels)
        self.channels = channels

    def through(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        for block in self.blocks[start:stop]:
            x = block(x)
        return x

    def forward(self, image: Tensor) -> Tensor:
        return self.through(self.stem(image))


class ResNetVd(LegacyResNet):
    _SKIP_AFTER = 3  # blocks: the first stage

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
        dilations = [max(1, (4 << stage) // output_stride) for stage in range(4)]
        super().__init__(inputs, depth, dilations, style=style, vd=True, small_stem=small_stem, rates=rates)
        self.skip_channels = self.block_channels[self._SKIP_AFTER - 1]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        skip = self.through(self.stem(image), stop=self._SKIP_AFTER)
        return self.through(skip, start=self._SKIP_AFTER), skip


def _block_name(depth: int, stage: int, block: int) -> str:
    numbered = depth > 50 and stage == 2 and block > 0
    return f"res{stage + 2}" + (f"b{block}" if numbered else chr(ord("a") + block))


def _shortcut(style: Style, block: str, inputs: int, outputs: int, stride: int, vd: bool) -> nn.Layer:
    project = ConvNorm(
        style, f"{block}_branch1", inputs, outputs, stride=1 if vd else stride, activation=None
    )
    return chain(pool=nn.AvgPool2D(2, ceil_mode=True) if vd and stride > 1 else None, project=project)
