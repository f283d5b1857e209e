"""The recipes that `compress` tries, from the cheapest and smallest on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pdseg_quant.config import Config
from pdseg_quant.config.layer_bits import FLOAT_BITS, LayerBits
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.graph.core import Graph
from pdseg_quant.quant.layers import FULL_BITS, Widths, layer_widths
from pdseg_quant.quant.settings import QuantSettings

_SHARES = (1 / 8, 1 / 4, 1 / 2)  # of the layers, that get more bits
_TEACHERS_SHARE = 0.5


class Recipe(NamedTuple):
    title: str  # unique within a search
    cfg: Config


Ranking = Callable[[Recipe], list[str]]  # the quantized layers of a recipe that has been tried, worst first


def ladder(cfg: Config, network: Graph, worst_first: Ranking) -> Iterator[Recipe]:
    """Try each recipe before asking for the next: a ranking is taken on an earlier one's result."""
    at_full_width = with_overrides(cfg, _full_width(cfg))
    asked, full = _widths(network, cfg), _widths(network, at_full_width)
    if asked != full:
        title = f"W{cfg.QUANT.WEIGHT_BITS}A{cfg.QUANT.ACTIVATION_BITS}"
        title += " and QUANT.LAYER_BITS" if cfg.QUANT.LAYER_BITS != at_full_width.QUANT.LAYER_BITS else ""
        first = _calibrated(title, cfg)
        yield first
        narrow = [name for name in worst_first(first) if asked[name] != full[name]]
        yield from _trained(title, cfg)
        yield from _widened(title, cfg, narrow, "W8A8")
    first = _calibrated("W8A8", at_full_width)
    yield first
    layers = worst_first(first)
    if cfg.QUANT.CALIBRATION == "auto":
        title, method = ("min-max", "minmax") if cfg.QUANT.POST_TRAINING else ("MSE", "mse")
        yield _calibrated(f"W8A8 by {title}", with_overrides(at_full_width, {"QUANT.CALIBRATION": method}))
    yield from _trained("W8A8", at_full_width)
    yield from _widened("W8A8", at_full_width, layers, "float")


def _widened(title: str, cfg: Config, layers: list[str], bits: str) -> Iterator[Recipe]:
    for count in sorted({math.ceil(share * len(layers)) for share in _SHARES} - {len(layers)}):
        entries = [*cfg.QUANT.LAYER_BITS, *(f"{name}={bits}" for name in layers[:count])]
        wider = (
            f"{title} with the worst {count} in {bits}",
            with_overrides(cfg, {"QUANT.LAYER_BITS": entries}),
        )
        yield _calibrated(*wider)
        yield from _trained(*wider)


def _calibrated(title: str, cfg: Config) -> Recipe:
    return Recipe(f"{title}, post-training", with_overrides(cfg, {"QUANT.NUM_EPOCHS": 0}))


def _trained(title: str, cfg: Config) -> Iterator[Recipe]:
    epochs = cfg.SOLVER.NUM_EPOCHS if cfg.QUANT.NUM_EPOCHS is None else cfg.QUANT.NUM_EPOCHS
    if epochs:
        taught = with_overrides(cfg, {"DISTILL.WEIGHT": cfg.DISTILL.WEIGHT or _TEACHERS_SHARE})
        yield Recipe(f"{title}, QAT with distillation", taught)


def _full_width(cfg: Config) -> dict[str, Any]:
    in_float = [entry for entry in cfg.QUANT.LAYER_BITS if LayerBits.parse(entry).weight == FLOAT_BITS]
    return {"QUANT.WEIGHT_BITS": FULL_BITS, "QUANT.ACTIVATION_BITS": FULL_BITS, "QUANT.LAYER_BITS": in_float}


def _widths(network: Graph, cfg: Config) -> dict[str, Widths]:
    return layer_widths(network, QuantSettings.from_config(cfg.QUANT))
