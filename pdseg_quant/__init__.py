"""Quantization-aware training on Paddle's static graph. docs/api.md describes the public names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pdseg_quant.config import load_config
    from pdseg_quant.deploy.predictor import Predictor
    from pdseg_quant.errors import RunError, UserError
    from pdseg_quant.importing.user_programs import convert, quant_aware
    from pdseg_quant.models.registry import register_model
    from pdseg_quant.workflows.compression.search import compress
    from pdseg_quant.workflows.evaluate import evaluate
    from pdseg_quant.workflows.export import export
    from pdseg_quant.workflows.quantize import quantize
    from pdseg_quant.workflows.train import train

__all__ = [
    "Predictor",
    "RunError",
    "UserError",
    "compress",
    "convert",
    "evaluate",
    "export",
    "load_config",
    "quant_aware",
    "quantize",
    "register_model",
    "train",
]

# Imported on first use, so that `--help` is quick and Predictor needs no Paddle.
_HOMES = {
    "Predictor": "deploy.predictor",
    "RunError": "errors",
    "UserError": "errors",
    "compress": "workflows.compression.search",
    "convert": "importing.user_programs",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "load_config": "config",
    "quant_aware": "importing.user_programs",
    "quantize": "workflows.quantize",
    "register_model": "models.registry",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
