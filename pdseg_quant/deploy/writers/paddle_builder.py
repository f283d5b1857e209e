"""Paddle's inference files, written from their protobuf schema.

Only the old IR reaches Paddle Inference's int8 kernels. Writing its bytes leaves this process's IR alone.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pdseg_quant.paddle_api.old_ir import program_schema as schema

_TYPES = {"float32": "FP32", "int8": "INT8", "uint8": "UINT8", "int32": "INT32", "int64": "INT64"}
_ATTRS = {bool: ("BOOLEAN", "b"), int: ("INT", "i"), float: ("FLOAT", "f"), str: ("STRING", "s")}
_LIST_ATTRS = {int: ("INTS", "ints"), float: ("FLOATS", "floats")}

Slots = Mapping[str, str | Sequence[str]]


def type_code(dtype: str) -> int:
    return int(getattr(schema.VarType, _TYPES[dtype]))


class ProgramBuilder:
    def __init__(self) -> None:
        self.program = schema.ProgramDesc()
        self.block = self.program.blocks.add(idx=0, parent_idx=-1)
        self.parameters: dict[str, np.ndarray] = {}
        self.block.vars.add(name="feed", persistable=True).type.type = schema.VarType.FEED_MINIBATCH
        self.block.vars.add(name="fetch", persistable=True).type.type = schema.VarType.FETCH_LIST

    def variable(
        self, name: str, shape: Sequence[int], dtype: str = "float32", persistable: bool = False
    ) -> str:
        kind = self.block.vars.add(name=name, persistable=persistable).type
        kind.type = schema.VarType.DENSE_TENSOR
        kind.dense_tensor.tensor.data_type = type_code(dtype)
        kind.dense_tensor.tensor.dims.extend(shape)
        return name

    def parameter(self, name: str, value: np.ndarray) -> str:
        self.parameters[name] = value
        return self.variable(name, value.shape, value.dtype.name, persistable=True)

    def op(self, kind: str, inputs: Slots, outputs: Slots, **attrs: Any) -> None:
        add_op(self.block, kind, inputs, outputs, **attrs)

    def drop_unread_ops(self) -> None:
        needed = {"fetch"}
        for index in reversed(range(len(self.block.ops))):
            op = self.block.ops[index]
            if any(name in needed for slot in op.outputs for name in slot.arguments):
                needed.update(name for slot in op.inputs for name in slot.arguments)
            else:
                del self.block.ops[index]

    def parameter_bytes(self) -> bytes:
        """Each tensor in the order of the names: versions, no LoD, its description, its data."""
        chunks = []
        for _, value in sorted(self.parameters.items()):
            tensor = schema.VarType.TensorDesc(data_type=type_code(value.dtype.name), dims=value.shape)
            description = tensor.SerializeToString()
            chunks += [struct.pack("<IQIi", 0, 0, 0, len(description)), description, value.tobytes()]
        return b"".join(chunks)


def add_op(block: Any, kind: str, inputs: Slots, outputs: Slots, **attrs: Any) -> None:
    op = block.ops.add(type=kind)
    for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
        for role, names in given.items():
            slots.add(parameter=role, arguments=[names] if isinstance(names, str) else names)
    for name, value in attrs.items():
        listed = isinstance(value, list | tuple)
        code, field = _LIST_ATTRS[type(value[0])] if listed else _ATTRS[type(value)]
        op.attrs.add(name=name, type=getattr(schema, code), **{field: value})


def parse_program(content: bytes) -> Any:
    return schema.ProgramDesc.FromString(content)
