"""The kinds of model file, and the one way to read them."""

from __future__ import annotations

from pathlib import Path

from pdseg_quant.config.model_files import kind_of_file
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.heads import class_scores, flat_scores
from pdseg_quant.importing.model import SourceModel
from pdseg_quant.importing.onnx.file import read_onnx
from pdseg_quant.importing.paddle.file import read_paddle_json, read_pdmodel

_READERS = {
    ".onnx": read_onnx,
    ".json": read_paddle_json,
    ".pdmodel": read_pdmodel,
    "__model__": read_pdmodel,
}


def open_model_file(path: Path, *sizes: Size) -> SourceModel:
    """The file's network with all of its outputs, checked against the file. It must take images of `sizes`.

    It is read as it runs at inference: without dropout, and with its norms' statistics fixed.
    """
    if kind_of_file(path) == ".mnn":
        raise UserError(
            f"{path} is an MNN file, which cannot be trained. Give the ONNX file that it was made from."
        )
    try:
        return _READERS[kind_of_file(path)](path, sizes)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def read_model_file(path: Path, *sizes: Size) -> Graph:
    """The network that gives the scores behind the file's first output, with the classes on axis 1."""
    return flat_scores(class_scores(open_model_file(path, *sizes).graph))
