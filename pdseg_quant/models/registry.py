"""The networks that MODEL.MODEL_NAME can name: ours, and those that users register.

To add a built-in network, write its Layer in this package and name it here.
"""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

from paddle import nn

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models.classifier import CLASSIFIERS, Classifier
from pdseg_quant.models.deeplab import DeepLabV3P
from pdseg_quant.models.fast_scnn import FastSCNN
from pdseg_quant.models.hrnet import HRNet, OCRNet
from pdseg_quant.models.icnet import ICNet
from pdseg_quant.models.paddleseg import build_network
from pdseg_quant.models.pspnet import PSPNet
from pdseg_quant.models.unet import UNet

Factory = TypeVar("Factory", bound=Callable[..., Any])

# Each with the numbers of heads that it can have.
_SEGMENTERS: dict[str, tuple[Callable[..., nn.Layer], tuple[int, ...]]] = {
    "deeplabv3p": (DeepLabV3P, (1,)),
    "fast_scnn": (FastSCNN, (1, 2, 3)),
    "hrnet": (HRNet, (1,)),
    "icnet": (ICNet, (3,)),
    "ocrnet": (OCRNet, (2,)),
    "pspnet": (PSPNet, (1,)),
    "unet": (UNet, (1,)),
}
_registered: dict[str, Callable[..., Any]] = {}


@overload
def register_model(name: str) -> Callable[[Factory], Factory]: ...
@overload
def register_model(name: str, factory: Factory) -> Factory: ...
def register_model(name: str, factory: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Let MODEL.MODEL_NAME name your own network. Also a decorator: `@register_model("name")`.

    `factory(num_classes)` returns a `paddle.nn.Layer`; a Layer class will do. If it has a parameter
    named `cfg`, it gets the config too. Registering a name again replaces the earlier factory.
    """
    if not isinstance(name, str) or not name.strip():
        raise UserError('register_model needs a name first, as in @register_model("my_net").')
    key = name.strip().lower()
    if key in _SEGMENTERS or key in CLASSIFIERS:
        raise UserError(f"{name!r} is a built-in model. Register yours under another name.")
    if factory is None:
        return lambda decorated: register_model(key, decorated)
    if isinstance(factory, nn.Layer) or not callable(factory):
        raise UserError(
            f"register_model({name!r}) got an instance of {type(factory).__name__}. Pass a Layer class, "
            "or a function that takes the number of classes and returns a Layer."
        )
    _registered[key] = factory
    return factory


def build_model(cfg: Config, num_outputs: int) -> nn.Layer:
    """The configured network, with `num_outputs` channels in each head."""
    if cfg.MODEL.PADDLESEG:
        return build_network(cfg.MODEL.PADDLESEG)
    name = cfg.MODEL.MODEL_NAME
    if name in _registered:
        return _build_registered(name, cfg, num_outputs)
    suitable = _SEGMENTERS if cfg.TASK == "segmentation" else CLASSIFIERS
    if name not in suitable:
        raise UserError(_unsuitable(name, cfg.TASK, sorted([*suitable, *_registered])))
    if name in CLASSIFIERS:
        return Classifier(num_outputs, cfg)
    network, head_counts = _SEGMENTERS[name]
    if (weights := len(cfg.MODEL.MULTI_LOSS_WEIGHT)) not in head_counts:
        raise UserError(
            f"MODEL.MULTI_LOSS_WEIGHT has {weights} weight(s), but {name} needs "
            f"{' or '.join(map(str, head_counts))}: one for each head."
        )
    return network(num_outputs, cfg)


def _build_registered(name: str, cfg: Config, num_outputs: int) -> nn.Layer:
    factory = _registered[name]
    signature = inspect.signature(factory)
    extras = {"cfg": cfg} if "cfg" in signature.parameters else {}
    try:
        signature.bind(num_outputs, **extras)
    except TypeError as error:
        raise UserError(
            f"The model registered as {name!r} must take (num_classes) or (num_classes, cfg): {error}."
        ) from error
    model = factory(num_outputs, **extras)
    if not isinstance(model, nn.Layer):
        raise UserError(
            f"The model registered as {name!r} is a {type(model).__name__}, not a paddle.nn.Layer."
        )
    return model


def _unsuitable(name: str, task: str, names: list[str]) -> str:
    choices = f"The models for {task} are {', '.join(names)}; pdseg_quant.register_model adds your own."
    if name in _SEGMENTERS or name in CLASSIFIERS:
        result = "pixel" if name in _SEGMENTERS else "image"
        return f"MODEL.MODEL_NAME {name} gives a result for each {result}, but TASK is {task}. {choices}"
    if not name:
        return f"MODEL.MODEL_NAME is not set. {choices}"
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
    return f"Unknown MODEL.MODEL_NAME {name!r}. Did you mean {nearest}? {choices}"
