"""From a Paddle inference model to a float Graph that has been checked against it.

Only the ops that have been read ever run, so a file cannot bring code or write to the disk.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from pdseg_quant import paddle_api
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.importing import refusals
from pdseg_quant.importing.model import SourceModel
from pdseg_quant.importing.model_file import ModelFile
from pdseg_quant.importing.onnx.step import Reading
from pdseg_quant.importing.paddle.programs import Listing, PaddleOp, list_old_block, list_program
from pdseg_quant.importing.paddle.reader import PaddleReader, is_known, named
from pdseg_quant.importing.paddle.step import OPSET
from pdseg_quant.models.variable_files import read_tensors
from pdseg_quant.paddle_api import Program, old_ir
from pdseg_quant.paddle_api.old_ir import program_schema as schema
from pdseg_quant.programs.session import Session

_KIND = "a Paddle inference model"


def read_pdmodel(path: Path, sizes: Sequence[Size]) -> SourceModel:
    """The protobuf format, up to Paddle 2 and of our own export."""
    try:
        message = schema.ProgramDesc.FromString(path.read_bytes())
        listing = list_old_block(message.blocks[0])
    except (DecodeError, IndexError, KeyError) as error:
        raise refusals.damaged(path, _KIND, error) from error

    def program_of(ops: Sequence[PaddleOp]) -> Program:
        return old_ir.program_of(message, [op.source for op in ops])

    return _PaddleFile(path, listing, program_of, sizes).read()


def read_paddle_json(path: Path, sizes: Sequence[Size]) -> SourceModel:
    """Paddle 3's format."""
    try:
        if "program" not in json.loads(path.read_bytes()):
            raise ValueError("it has no program")
        program = paddle_api.read_program(path)
        listing = list_program(program)
    except (ValueError, TypeError, RuntimeError) as error:
        raise refusals.damaged(path, _KIND, error) from error

    def program_of(ops: Sequence[PaddleOp]) -> Program:
        block, kept = program.global_block(), {op.source.id() for op in ops}
        for op in reversed(block.ops):
            unpacks = op.name() == "builtin.split" and op.operand_source(0).get_defining_op().id() in kept
            if op.id() not in kept and not unpacks and all(each.use_empty() for each in op.results()):
                block.remove_op(op)
        return program

    return _PaddleFile(path, listing, program_of, sizes).read()


class _PaddleFile(ModelFile):
    def __init__(
        self,
        path: Path,
        listing: Listing,
        program_of: Callable[[Sequence[PaddleOp]], Program],
        sizes: Sequence[Size],
    ) -> None:
        if not listing.fetched:
            raise refusals.damaged(path, _KIND, "it has no output")
        self._ops = listing.needed_for(value for value, _ in listing.fetched)
        refusals.refuse_if_quantized(path, (op.kind for op in self._ops))
        super().__init__(path, listing.fed, listing.fetched, {"": OPSET}, sizes)
        self._weights = _weights(path, listing.stored)
        self._handles = listing.handles
        self._program = program_of(self._ops) if all(map(is_known, self._ops)) else None
        self._session = Session(plain=True)
        self._session.write(self._weights)

    def _walk(self, reading: Reading, sizes_as_numbers: bool) -> Mapping[str, str]:
        reader = PaddleReader(reading, sizes_as_numbers)
        reading.values |= self._weights
        reader.read_ops(self._ops)
        return reader.problems

    def _finished(self, graph: Graph) -> Graph:
        graph = named(graph.at_inference(), (), by_scope=False)[0]
        nodes = (
            replace(node, scope=node.name, origin=node.origin if node.origin in self._handles else "")
            for node in graph.nodes
        )
        return replace(graph, nodes=(*nodes,))

    def _try_two_images(self) -> None:
        if self._program is not None:
            super()._try_two_images()

    def _run(self, feed: dict[str, np.ndarray], names: Sequence[str]) -> Sequence[np.ndarray]:
        return self._session.run(self._program, feed, [self._handles[name] for name in names])


def _weights(model: Path, shapes: Mapping[str, Sequence[int]]) -> Weights:
    """The parameter file holds no names: its tensors are in the order of theirs."""
    path = model.with_suffix(".pdiparams") if model.suffix else model.with_name("__params__")
    if not path.is_file():
        raise UserError(f"{model} needs its weights beside it, in {path.name}.")
    tensors, names = read_tensors(path), sorted(shapes)
    if [tensor.shape for tensor in tensors] != [tuple(shapes[name]) for name in names]:
        raise UserError(f"{path} does not hold the weights of {model.name}. Export the two together.")
    return dict(zip(names, tensors, strict=True))
