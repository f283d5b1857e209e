"""Legacy PaddleSeg weights: the tensors in their files, and where each belongs in a model."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from paddle import nn

from pdseg_quant.errors import UserError
from pdseg_quant.models.pdparams import read_pdparams
from pdseg_quant.models.variable_files import read_variable_folder


def read_legacy_weights(folder_or_file: str | Path) -> dict[str, np.ndarray]:
    """The tensors, by legacy name, of a .pdparams file, a folder with one, or a folder of variables."""
    path = Path(folder_or_file)
    if (path / "model.pdparams").is_file():
        path /= "model.pdparams"
    try:
        weights = read_variable_folder(path) if path.is_dir() else read_pdparams(path)
    except OSError as error:
        raise UserError(f"Cannot read the weights {error.filename or path}: {error.strerror}.") from error
    if not weights:
        inner = min(path.glob("**/*.pdparams"), default=None)
        advice = (
            f"Did you mean {inner}?" if inner else "Give a folder with model.pdparams or a file per variable."
        )
        raise UserError(f"{path} holds no legacy weights. {advice}")
    return weights


def legacy_names(model: nn.Layer) -> dict[str, str]:
    """From legacy name to layer path, for each of the model's tensors that legacy had too."""
    paths = {path for path, _ in model.named_parameters()}
    declared = (
        (name, f"{prefix}.{inner}" if prefix else inner)
        for prefix, layer in model.named_sublayers(include_self=True)
        for inner, name in getattr(layer, "legacy_names", {}).items()
    )
    return {name: path for name, path in declared if path in paths}
