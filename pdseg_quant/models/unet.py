"""UNet: four halvings, and four doublings that each join the features of the same size."""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.models import naming
from pdseg_quant.models.blocks import Conv, ConvNorm, Style, resize_like

_ENCODER_WIDTHS = (1, 2, 4, 8, 8)  # in units of BASE_CHANNELS
_DECODER_WIDTHS = (4, 2, 1, 1)


class UNet(nn.Layer):
    def __init__(self, num_classes: int, cfg: Config) -> None:
        super().__init__()
        style, base = Style.configured(cfg), cfg.MODEL.UNET.BASE_CHANNELS
        self.encoder, self.decoder = nn.LayerList(), nn.LayerList()
        channels = cfg.DATASET.DATA_DIM
        for level, width in enumerate(_ENCODER_WIDTHS):
            scope = f"encode/block{level + 1}" + ("/down" if level else "")
            self.encoder.append(_double_conv(style, scope, channels, base * width))
            channels = base * width
        for level, width in enumerate(_DECODER_WIDTHS):
            skip = base * _ENCODER_WIDTHS[3 - level]
            self.decoder.append(Up(cfg, f"decode/decode{level + 1}/up", channels, skip, base * width))
            channels = base * width
        self.classifier = Conv(channels, num_classes, 3, legacy=naming.scoped("logit"))

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.encoder[0](image)]
        for block in self.encoder[1:]:
            levels.append(block(F.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for block in self.decoder:
            x = block(x, levels.pop())
        return self.classifier(x)


class Up(nn.Layer):
    def __init__(self, cfg: Config, scope: str, inputs: int, skip_inputs: int, outputs: int) -> None:
        super().__init__()
        self.deconv = None
        if cfg.MODEL.UNET.UPSAMPLE_MODE == "deconv":
            narrow = max(1, outputs // 2)
            self.deconv = nn.Conv2DTranspose(inputs, narrow, 2, stride=2, bias_attr=False)
            self.deconv.legacy_names = naming.scoped(scope)
            inputs = narrow
        self.convs = _double_conv(Style.configured(cfg), scope, inputs + skip_inputs, outputs)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        if self.deconv is not None:
            x = self.deconv(x)
        # After a deconv, the resize changes nothing unless pooling dropped an odd row or column.
        return self.convs(paddle.concat([resize_like(x, skip), skip], axis=1))


def _double_conv(style: Style, scope: str, inputs: int, outputs: int) -> nn.Layer:
    return nn.Sequential(
        ConvNorm(style, f"{scope}/conv0", inputs, outputs, 3),
        ConvNorm(style, f"{scope}/conv1", outputs, outputs, 3),
    )
