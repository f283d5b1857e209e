"""The trunk of HRNet and OCRNet: branches at four resolutions that keep exchanging features."""

from __future__ import annotations

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.residual import Residual, basic_convs, bottleneck_convs
from pdseg_quant.models.blocks import ConvNorm, Style, resize_like

_STYLE = Style()
_BLOCKS = 4  # in the stem, and in each branch of a module
_FIXED_NORM = {"DEFAULT_NORM_TYPE": "bn", "BN_MOMENTUM": _STYLE.momentum, "DEFAULT_EPSILON": _STYLE.epsilon}


class HighResolutionTrunk(nn.Layer):
    """Gives all branches joined, at a quarter of the image's size."""

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        for key, fixed in _FIXED_NORM.items():
            if cfg.MODEL[key] not in (fixed, KEYS[f"MODEL.{key}"].default):
                raise UserError(f"{cfg.MODEL.MODEL_NAME} has MODEL.{key} fixed at {fixed}. Remove the key.")
        self.stem = nn.Sequential(
            ConvNorm(_STYLE, "layer1_1", cfg.DATASET.DATA_DIM, 64, 3, stride=2),
            ConvNorm(_STYLE, "layer1_2", 64, 64, 3, stride=2),
            *(_bottleneck(f"layer2_{block + 1}", 256 if block else 64) for block in range(_BLOCKS)),
        )
        self.stages = nn.LayerList()
        widths = [256]
        for number in (2, 3, 4):
            stage = cfg.MODEL.HRNET[f"STAGE{number}"]
            modules = (Exchange(f"st{number}_{i + 1}", stage.NUM_CHANNELS) for i in range(stage.NUM_MODULES))
            self.stages.append(
                nn.Sequential(Transition(f"tr{number - 1}", widths, stage.NUM_CHANNELS), *modules)
            )
            widths = stage.NUM_CHANNELS
        self.channels = sum(widths)

    def forward(self, image: Tensor) -> Tensor:
        branches = [self.stem(image)]
        for stage in self.stages:
            branches = stage(branches)
        finest, *others = branches
        return paddle.concat([finest, *(resize_like(x, finest) for x in others)], axis=1)


class Transition(nn.Layer):
    """Gives the branches their next widths, and adds one of half the coarsest's size."""

    def __init__(self, name: str, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        super().__init__()
        self.existing = nn.LayerList(
            nn.Identity() if old == new else ConvNorm(_STYLE, f"{name}_layer_{branch + 1}", old, new, 3)
            for branch, (old, new) in enumerate(zip(inputs, outputs[:-1], strict=True))
        )
        self.added = ConvNorm(_STYLE, f"{name}_layer_{len(outputs)}", inputs[-1], outputs[-1], 3, stride=2)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        return [
            *(layer(x) for layer, x in zip(self.existing, branches, strict=True)),
            self.added(branches[-1]),
        ]


class Exchange(nn.Layer):
    """Residual blocks on each branch; then each branch takes the sum of all, brought to its size."""

    def __init__(self, name: str, widths: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.LayerList(
            nn.Sequential(
                *(_basic(f"{name}_branch_layer_{branch + 1}_{i + 1}", width) for i in range(_BLOCKS))
            )
            for branch, width in enumerate(widths)
        )
        places = range(len(widths))
        self.links = nn.LayerList(
            nn.LayerList(_link(name, widths, source, target) for source in places) for target in places
        )

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        branches = [blocks(x) for blocks, x in zip(self.branches, branches, strict=True)]
        fused = []
        for target, total in enumerate(branches):
            for source, x in enumerate(branches):
                if source != target:
                    linked = self.links[target][source](x)
                    total = total + (resize_like(linked, total) if source > target else linked)
            fused.append(F.relu(total))
        return fused


def _link(module: str, widths: Sequence[int], source: int, target: int) -> nn.Layer:
    name, inputs, outputs = f"{module}_layer_{target + 1}_{source + 1}", widths[source], widths[target]
    if source == target:
        return nn.Identity()
    if source > target:
        return ConvNorm(_STYLE, name, inputs, outputs, activation=None)
    halvings = target - source
    return nn.Sequential(
        *(ConvNorm(_STYLE, f"{name}_{step}", inputs, inputs, 3, stride=2) for step in range(1, halvings)),
        ConvNorm(_STYLE, f"{name}_{halvings}", inputs, outputs, 3, stride=2, activation=None),
    )


def _basic(name: str, width: int) -> nn.Layer:
    return Residual(basic_convs(_STYLE, [f"{name}_conv1", f"{name}_conv2"], width, width))


def _bottleneck(name: str, inputs: int) -> nn.Layer:
    convs = bottleneck_convs(_STYLE, [f"{name}_conv{number}" for number in (1, 2, 3)], inputs, 64)
    if inputs == 256:
        return Residual(convs)
    return Residual(convs, ConvNorm(_STYLE, f"{name}_downsample", inputs, 256, activation=None))
