"""The kinds of model file, and the one way to read them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from pdseg_quant.config.model_files import kind_of_file
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.importing.onnx_file import read_onnx
from pdseg_quant.importing.paddle_files import read_paddle_json, read_pdmodel

_READERS = {
    ".onnx": read_onnx,
    ".json": read_paddle_json,
    ".pdmodel": read_pdmodel,
    "__model__": read_pdmodel,
}


def read_model_file(path: Path, size: tuple[int, int]) -> Graph:
    """The float network that computes the file's first output. It must take images of `size` (width, height).

    It is read as it runs at inference: without dropout, and with its norms' statistics fixed.
    """
    if kind_of_file(path) == ".mnn":
        raise UserError(
            f"{path} is an MNN file, which cannot be trained. Give the ONNX file that it was made from."
        )
    try:
        return _with_softmax_last(_READERS[kind_of_file(path)](path, size))
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def _with_softmax_last(graph: Graph) -> Graph:
    """Older exporters move the classes to the last axis for a softmax, and back. Training must find it."""
    if [node.op for node in graph.nodes[-3:]] != ["transpose", "softmax", "transpose"]:
        return graph
    there, softmax, back = graph.nodes[-3:]
    perm = there.attrs["perm"]
    if tuple(np.argsort(perm)) != back.attrs["perm"]:
        return graph
    softmax = replace(softmax, inputs=there.inputs, attrs={"axis": perm[softmax.attrs["axis"]]})
    return replace(graph, nodes=(*graph.nodes[:-3], softmax), outputs=(softmax.name,))
