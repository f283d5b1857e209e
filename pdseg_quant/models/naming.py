"""What legacy PaddleSeg called a layer's tensors.

A layer declares `legacy_names`, from the path of a tensor within that layer to its name in legacy weights.
A `Scheme` makes that table for a `ConvNorm`. Paths that the layer lacks, such as a bias, are passed over.
"""

from __future__ import annotations

from collections.abc import Callable

Scheme = Callable[[str], dict[str, str]]

_NORM_PATHS = ("norm.weight", "norm.bias", "norm._mean", "norm._variance")
_SCOPED_NORM = ("gamma", "beta", "moving_mean", "moving_variance")
_FLAT_NORM = ("scale", "offset", "mean", "variance")


def scoped(scope: str) -> dict[str, str]:
    """For a bare conv."""
    return {"weight": f"{scope}/weights", "bias": f"{scope}/biases"}


def scoped_batch_norm(scope: str) -> dict[str, str]:
    return _conv_norm(scoped(scope), f"{scope}/BatchNorm/", _SCOPED_NORM)


def scoped_group_norm(scope: str) -> dict[str, str]:
    return _conv_norm(scoped(scope), f"{scope}/GroupNorm/", _SCOPED_NORM)


def flat(name: str) -> dict[str, str]:
    return _conv_norm({"weight": f"{name}_weights"}, f"{name}_bn_", _FLAT_NORM)


def resnet(name: str) -> dict[str, str]:
    conv = {"weight": f"{name}_weights", "bias": f"{name}_biases"}
    return _conv_norm(conv, f"bn{name[3:]}_", _FLAT_NORM)


def unnamed(name: str) -> dict[str, str]:
    """For layers that legacy did not have."""
    return {}


def _conv_norm(conv: dict[str, str], prefix: str, suffixes: tuple[str, ...]) -> dict[str, str]:
    norm = {path: prefix + suffix for path, suffix in zip(_NORM_PATHS, suffixes, strict=True)}
    return {f"conv.{path}": name for path, name in conv.items()} | norm
