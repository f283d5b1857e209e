"""What a piece of work was made from. It is reused only while these are the same."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from pdseg_quant.config.model_files import is_model_file, kind_of_file
from pdseg_quant.data.fingerprint import Fingerprint


@dataclass(frozen=True)
class Inputs:
    """What is absent is unknown: it was not read, or format 1 did not record it."""

    train: Fingerprint | None = None
    validation: Fingerprint | None = None
    models: Mapping[str, str] = field(default_factory=dict)  # digests, by the config key that named each

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Inputs:
        lists = {name: Fingerprint(**saved[name]) for name in ("train", "validation") if saved.get(name)}
        return cls(**lists, models=saved.get("models", {}))


def files_of_model(path: Path) -> list[Path]:
    """`path`, and those files beside it that hold its weights. Its reader reports what is missing."""
    if not is_model_file(path) or not path.is_file():
        return [path]
    if kind_of_file(path) == ".onnx":
        beside = [path.parent / name for name in _external_files(path)]
    else:
        beside = [path.with_suffix(".pdiparams") if path.suffix else path.with_name("__params__")]
    return [path, *filter(Path.is_file, beside)]


def _external_files(path: Path) -> list[str]:
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except (OSError, DecodeError):
        return []
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    return sorted(
        {entry.value for each in tensors for entry in each.external_data if entry.key == "location"}
    )
