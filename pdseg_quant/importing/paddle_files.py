"""From a Paddle inference model to a float Graph. Its program is only read, never run."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from google.protobuf.message import DecodeError

from pdseg_quant import paddle_api
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Node, Weights
from pdseg_quant.importing import refusals
from pdseg_quant.importing.model import Port, SourceModel
from pdseg_quant.importing.old_ir import as_onnx
from pdseg_quant.importing.onnx_file import read_onnx_model
from pdseg_quant.models.variable_files import read_tensors
from pdseg_quant.paddle_api.old_ir import program_schema as schema
from pdseg_quant.programs.reading import OPAQUE, ProgramReader

_KIND = "a Paddle inference model"


def read_pdmodel(path: Path, sizes: Sequence[tuple[int, int]]) -> SourceModel:
    """The protobuf format, up to Paddle 2 and of our own export."""
    try:
        blocks = schema.ProgramDesc.FromString(path.read_bytes()).blocks
        if not blocks or not any(op.type == "fetch" for op in blocks[0].ops):
            raise DecodeError("it has no output")
    except DecodeError as error:
        raise refusals.damaged(path, _KIND, error) from error
    block = blocks[0]
    refusals.refuse_if_quantized(path, (op.type for op in block.ops))
    stored = (
        each for each in block.vars if each.persistable and each.type.type == schema.VarType.DENSE_TENSOR
    )
    weights = _weights(path, {each.name: each.type.dense_tensor.tensor.dims for each in stored})
    return read_onnx_model(path, as_onnx(block, weights), sizes, checked=False)


def read_paddle_json(path: Path, _sizes: Sequence[tuple[int, int]]) -> SourceModel:
    """Paddle 3's format."""
    try:
        if "program" not in json.loads(path.read_bytes()):
            raise ValueError("it has no program")
        program = paddle_api.read_program(path)
    except (ValueError, TypeError, RuntimeError) as error:
        raise refusals.damaged(path, _KIND, error) from error
    ops = program.global_block().ops
    refusals.refuse_if_quantized(path, (op.name() for op in ops))
    images, stored = (
        [op.result(0) for op in ops if op.name() == kind] for kind in ("pd_op.data", "builtin.parameter")
    )
    if [(image.dtype.name, image.ndim) for image in images] != [("FLOAT32", 4)] or not 1 <= images[0].shape[
        1
    ] <= 4:
        raise refusals.not_one_image(path, " and ".join(f"{each.dtype.name} {each.shape}" for each in images))
    reader = ProgramReader(program)
    graph = reader.read().graph
    output = next((reader.tensor(op.operand_source(0)) for op in ops if op.name() == "pd_op.fetch"), None)
    graph = graph.computing([output or INPUT])
    if (problems := [node.attrs["reason"] for node in graph.nodes if node.op == OPAQUE]) or not graph.nodes:
        raise refusals.unsupported(path, problems)
    weights = _weights(path, {value.name: value.shape for value in stored})
    graph = replace(graph, weights={key: weights[key] for key in graph.weights})
    graph = graph.without(node.name for node in graph.nodes if _is_identity(node))
    return SourceModel(graph, Port(images[0].name, "float32", ()), False, (), 0.0)


def _is_identity(node: Node) -> bool:
    return node.op == "dropout" or (node.op == "scale" and node.attrs == {"scale": 1, "bias": 0})


def _weights(model: Path, shapes: Mapping[str, Sequence[int]]) -> Weights:
    """The parameter file holds no names: its tensors are in the order of theirs."""
    path = model.with_suffix(".pdiparams") if model.suffix else model.with_name("__params__")
    if not path.is_file():
        raise UserError(f"{model} needs its weights beside it, in {path.name}.")
    tensors, names = read_tensors(path), sorted(shapes)
    if [tensor.shape for tensor in tensors] != [tuple(shapes[name]) for name in names]:
        raise UserError(f"{path} does not hold the weights of {model.name}. Export the two together.")
    return dict(zip(names, tensors, strict=True))
