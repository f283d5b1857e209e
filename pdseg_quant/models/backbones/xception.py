"""The aligned Xception of DeepLabv3+, at depths 41, 65 and 71."""

from __future__ import annotations

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.models.blocks import ConvNorm, Style, separable_conv

_SHORT_ENTRY = ((128, 2), (256, 2), (728, 2))
_LONG_ENTRY = ((128, 2), (256, 1), (256, 2), (728, 1), (728, 2))
# The entry blocks' channels and strides, the entry block that gives the skip, the number of middle blocks.
XCEPTIONS = {
    "xception_41": (_SHORT_ENTRY, 1, 8),
    "xception_65": (_SHORT_ENTRY, 1, 16),
    "xception_71": (_LONG_ENTRY, 2, 16),
}


class Xception(nn.Layer):
    """Strides past `output_stride` become 1, with no dilation in their place."""

    def __init__(self, style: Style, inputs: int, name: str, output_stride: int) -> None:
        super().__init__()
        entry, self.skip_block, middle_blocks = XCEPTIONS[name]
        self.stem = nn.Sequential(
            ConvNorm(style, f"{name}/entry_flow/conv1", inputs, 32, 3, stride=2),
            ConvNorm(style, f"{name}/entry_flow/conv2", 32, 64, 3),
        )
        self.entry = nn.LayerList()
        channels, reach = 64, 2
        for number, (width, stride) in enumerate(entry, start=1):
            reach *= stride
            scope, stride = f"{name}/entry_flow/block{number}", stride if reach <= output_stride else 1
            self.entry.append(XceptionBlock(style, scope, [channels, width, width, width], stride))
            channels = width
        self.middle = nn.Sequential(
            *(
                XceptionBlock(style, f"{name}/middle_flow/block{number}", [728] * 4, 1, projected=False)
                for number in range(1, middle_blocks + 1)
            )
        )
        stride = 2 if 2 * reach <= output_stride else 1
        self.exit = nn.Sequential(
            XceptionBlock(style, f"{name}/exit_flow/block1", [728, 728, 1024, 1024], stride),
            *(
                separable_conv(style, f"{name}/exit_flow/block2/separable_conv{number}", *widths, dilation=2)
                for number, widths in enumerate(((1024, 1536), (1536, 1536), (1536, 2048)), start=1)
            ),
        )
        self.channels, self.skip_channels = 2048, entry[self.skip_block][0]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x, inner = self.stem(image), []
        for block in self.entry:
            x, second = block.output_and_second(x)
            inner.append(second)
        return self.exit(self.middle(x)), inner[self.skip_block]


class XceptionBlock(nn.Layer):
    """Three times ReLU then a separable conv, through `widths`; plus the input, or a projection of it."""

    def __init__(
        self, style: Style, scope: str, widths: Sequence[int], stride: int, projected: bool = True
    ) -> None:
        super().__init__()
        self.convs = nn.LayerList(
            separable_conv(
                style,
                f"{scope}/separable_conv{i + 1}",
                widths[i],
                widths[i + 1],
                stride=step,
                activation=None,
            )
            for i, step in enumerate((1, 1, stride))
        )
        self.shortcut = None
        if projected:
            self.shortcut = ConvNorm(
                style, f"{scope}/shortcut", widths[0], widths[-1], stride=stride, activation=None
            )

    def output_and_second(self, x: Tensor) -> tuple[Tensor, Tensor]:
        second = self.convs[1](F.relu(self.convs[0](F.relu(x))))
        return self.convs[2](F.relu(second)) + (x if self.shortcut is None else self.shortcut(x)), second

    def forward(self, x: Tensor) -> Tensor:
        return self.output_and_second(x)[0]
