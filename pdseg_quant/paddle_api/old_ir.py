"""Paddle's old IR, which PaddleSlim and Paddle Inference's integer kernels need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pdseg_quant.paddle_api import Operation, Program, paddle, static_mode

program_schema = paddle.base.proto.framework_pb2  # the protobuf messages of a model file


@contextmanager
def in_use() -> Iterator[None]:
    with static_mode(), paddle.pir_utils.OldIrGuard():
        yield


def program_of(message: Any, ops: Sequence[Any]) -> Program:
    """A Program with the variables of a file's first block, and only these of its ops."""
    part = program_schema.ProgramDesc(version=message.version)
    part.blocks.add(idx=0, parent_idx=-1, vars=message.blocks[0].vars, ops=ops)
    with in_use():
        return paddle.static.Program.parse_from_string(part.SerializeToString())


def set_name_scope(op: Operation, scope: str) -> None:
    op._set_attr("op_namescope", scope)


def rename_variable(block: Any, old: str, new: str) -> None:
    block._rename_var(old, new)


def insert_op(
    block: Any, index: int, kind: str, inputs: dict[str, Any], outputs: dict[str, Any], **attrs: Any
) -> None:
    block._insert_op(index, type=kind, inputs=inputs, outputs=outputs, attrs=attrs)


def remove_op(block: Any, index: int) -> None:
    """Remove an op and the variables that it writes."""
    written = block.ops[index].output_arg_names
    block._remove_op(index)
    for name in written:
        block._remove_var(name)


def serialize(program: Program, feed: str, fetch: str) -> tuple[bytes, bytes]:
    """The model file and the parameter file of an inference model, from the global scope."""
    ends = [program.global_block().var(feed)], [program.global_block().var(fetch)]
    executor = paddle.static.Executor(paddle.CPUPlace())
    model = paddle.static.serialize_program(*ends, program=program)
    return model, paddle.static.serialize_persistables(*ends, executor, program=program)
