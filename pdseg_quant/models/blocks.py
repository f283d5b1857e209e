"""The parts that all networks are made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.regularizer import L2Decay

from pdseg_quant.config import Config
from pdseg_quant.models import naming

Activation = Callable[[Tensor], Tensor] | None


@dataclass(frozen=True)
class Style:
    """How a group of convs is normalized, trained and named. The defaults are legacy's flat layers."""

    names: naming.Scheme = naming.flat
    norm_groups: int | None = None  # None is batch norm
    epsilon: float = 1e-5
    momentum: float = 0.9
    decay_norm: bool = True
    bias: bool = False
    rate: float = 1.0  # factors of the learning rate
    norm_rate: float = 1.0
    norm_starts_at: float = 1.0  # its scale

    @classmethod
    def configured(cls, cfg: Config) -> Style:
        """The style of layers that follow the config's norm settings."""
        model = cfg.MODEL
        grouped = model.DEFAULT_NORM_TYPE == "gn"
        return cls(
            names=naming.scoped_group_norm if grouped else naming.scoped_batch_norm,
            norm_groups=model.DEFAULT_GROUP_NUMBER if grouped else None,
            epsilon=model.DEFAULT_EPSILON,
            momentum=model.BN_MOMENTUM,
            decay_norm=False,
        )

    @classmethod
    def standard(cls, cfg: Config) -> Style:
        """The style of networks that legacy did not have."""
        return replace(cls.configured(cfg), names=naming.unnamed, norm_groups=None)

    def at_rate(self, rate: float) -> Style:
        return replace(self, rate=rate, norm_rate=rate)

    def norm(self, channels: int, batch_norm: type[nn.Layer] = nn.BatchNorm2D) -> nn.Layer:
        rules = {"learning_rate": self.norm_rate, "regularizer": None if self.decay_norm else L2Decay(0.0)}
        scale = paddle.ParamAttr(initializer=nn.initializer.Constant(self.norm_starts_at), **rules)
        shared = {"epsilon": self.epsilon, "weight_attr": scale, "bias_attr": paddle.ParamAttr(**rules)}
        if self.norm_groups is None:
            return batch_norm(channels, momentum=self.momentum, **shared)
        return nn.GroupNorm(nearest_divisor(channels, self.norm_groups), channels, **shared)


def nearest_divisor(number: int, target: int) -> int:
    """Of two that are equally near, the larger."""
    divisors = (divisor for divisor in range(number, 0, -1) if number % divisor == 0)
    return min(divisors, key=lambda divisor: abs(divisor - target))


class Conv(nn.Conv2D):
    """A bare convolution. At stride 1 it keeps the image's size, unless `padding` is given."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        padding: int | None = None,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
        rate: float = 1.0,
        legacy: dict[str, str] | None = None,
    ) -> None:
        attr = paddle.ParamAttr(learning_rate=rate)
        padding = kernel // 2 * dilation if padding is None else padding
        super().__init__(
            inputs,
            outputs,
            kernel,
            stride,
            padding,
            dilation,
            groups,
            weight_attr=attr,
            bias_attr=bias and attr,
        )
        self.legacy_names = legacy or {}


class ConvNorm(nn.Layer):
    """Convolution, norm and activation. `name` is the layer's name in legacy weights."""

    def __init__(
        self,
        style: Style,
        name: str,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        activation: Activation = F.relu,
        stride: int = 1,
        padding: int | None = None,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = Conv(
            inputs,
            outputs,
            kernel,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            bias=style.bias,
            rate=style.rate,
        )
        self.norm = style.norm(outputs)
        self.activation = activation
        self.legacy_names = style.names(name)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return self.activation(x) if self.activation else x


def separable_conv(
    style: Style,
    scope: str,
    inputs: int,
    outputs: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    activation: Activation = F.relu,
) -> nn.Layer:
    """Depthwise 3x3, then pointwise, each with its norm and activation."""
    depthwise = ConvNorm(
        style,
        f"{scope}/depthwise",
        inputs,
        inputs,
        3,
        activation=activation,
        stride=stride,
        dilation=dilation,
        groups=inputs,
    )
    pointwise = ConvNorm(style, f"{scope}/pointwise", inputs, outputs, activation=activation)
    return chain(depthwise=depthwise, pointwise=pointwise)


def classifier(scope: str, inputs: int, classes: int) -> Conv:
    return Conv(inputs, classes, bias=True, legacy=naming.scoped(scope))


def chain(**layers: nn.Layer | None) -> nn.Layer:
    """The layers that are there, run in order. Their keywords become their paths."""
    return nn.Sequential(*((name, layer) for name, layer in layers.items() if layer is not None))


def legacy_dropout(rate: float) -> nn.Layer:
    """Legacy weights expect features to be scaled by 1 - rate at inference, not raised in training."""
    return nn.Dropout(rate, mode="downscale_in_infer")


def resize_like(x: Tensor, reference: Tensor) -> Tensor:
    """Bilinear. The size is read as the network runs, so one traced graph serves every image size."""
    return F.interpolate(x, paddle.shape(reference)[2:], mode="bilinear", align_corners=True)
