"""Telling a model file from a checkpoint or legacy weights, and the defaults that it changes."""

from __future__ import annotations

from pathlib import Path

# Its norms are usually folded away, so it needs a low rate.
MODEL_FILE_DEFAULTS = {"DISTILL.WEIGHT": 0.9, "DISTILL.TEMPERATURE": 20.0, "SOLVER.LR": 1e-5}


def kind_of_file(path: str | Path) -> str:
    return (Path(path).suffix or Path(path).name).lower()


def is_model_file(path: str | Path) -> bool:
    return kind_of_file(path) in (".onnx", ".json", ".pdmodel", "__model__", ".mnn")
