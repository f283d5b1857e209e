"""From an ONNX file to a float Graph that has been checked against it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from onnx.checker import ValidationError
from onnx.inliner import inline_local_functions

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.pieces import plain_session
from pdseg_quant.importing import refusals
from pdseg_quant.importing.model import Port, SourceModel
from pdseg_quant.importing.model_file import ModelFile
from pdseg_quant.importing.onnx.reader import OnnxReader
from pdseg_quant.importing.onnx.step import Reading


def read_onnx(path: Path, sizes: Sequence[Size]) -> SourceModel:
    return read_onnx_model(path, _load(path), sizes)


def read_onnx_model(path: Path, model: ModelProto, sizes: Sequence[Size]) -> SourceModel:
    refusals.refuse_if_quantized(path, (node.op_type for node in model.graph.node))
    return _OnnxFile(path, model, sizes).read()


class _OnnxFile(ModelFile):
    def __init__(self, path: Path, model: ModelProto, sizes: Sequence[Size]) -> None:
        weights = {each.name for each in model.graph.initializer}
        inputs = [_port(each) for each in model.graph.input if each.name not in weights]
        opsets = {
            "" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import
        }
        super().__init__(
            path, inputs, [(each.name, _port(each)) for each in model.graph.output], opsets, sizes
        )
        self._model = model
        self._session: tuple[list[str], Any] | None = None

    def _walk(self, reading: Reading, sizes_as_numbers: bool) -> Mapping[str, str]:
        reader = OnnxReader(reading, sizes_as_numbers)
        reader.read(self._model.graph)
        return reader.problems

    def _run(self, feed: dict[str, np.ndarray], names: Sequence[str]) -> list[np.ndarray]:
        if self._session is None or not set(self._session[0]) >= set(names):
            outputs, self._session = self._model.graph.output, None
            count, known = len(outputs), {each.name for each in outputs}
            outputs.extend(ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in known)
            try:
                self._session = (
                    [each.name for each in outputs],
                    plain_session(self._model.SerializeToString()),
                )
            except Exception as error:  # ONNX Runtime has many kinds
                raise refusals.damaged(self._path, "a model that ONNX Runtime loads", error) from error
            finally:
                del outputs[count:]
        return self._session[1].run(list(names), feed)


def _load(path: Path) -> ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise DecodeError("it has no output")
    except DecodeError as error:
        raise refusals.damaged(path, "an ONNX model", error) from error
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, ValidationError) as error:
        raise UserError(
            f"{path} keeps its weights in another file, which must lie beside it: {error}"
        ) from error
    return inline_local_functions(model) if model.functions else model


def _port(value: ValueInfoProto) -> Port:
    sides = (
        side.dim_value if side.dim_value > 0 else side.dim_param for side in value.type.tensor_type.shape.dim
    )
    code = value.type.tensor_type.elem_type or TensorProto.FLOAT
    return Port(value.name, helper.tensor_dtype_to_np_dtype(code).name, tuple(sides))
