"""A program of Paddle's old IR, restated in ONNX's operators so that one reader serves both.

Paddle's own translation to its current IR needs every attribute spelt out, which older files do not do.
"""

from __future__ import annotations

from typing import Any

from onnx import ModelProto, helper

from pdseg_quant.graph.core import Weights
from pdseg_quant.importing.old_ir_op import TYPES, OldOp, Restatement
from pdseg_quant.importing.old_ir_operators import restate

_OPSET = 21


def as_onnx(block: Any, weights: Weights) -> ModelProto:
    """An op, or a use of one, that has no equal in ONNX keeps its name, in the domain `paddle`."""
    made = Restatement(block, weights)
    for message in block.ops:
        op, written = OldOp(made, message), [name for slot in message.outputs for name in slot.arguments]
        if op.kind == "feed":
            image = made.declared[written[0]]
            made.graph.input.append(
                helper.make_tensor_value_info(written[0], TYPES.get(image.data_type, 0), image.dims)
            )
        elif op.kind == "fetch":
            made.graph.output.append(helper.make_empty_tensor_value_info(op.input("X")))
        else:
            result = restate(op) or op.node(op.kind, *op.inputs(*op.slots), domain="paddle")
            made.latest |= {name: result for name in written if name not in weights}
    return helper.make_model(made.graph, opset_imports=[helper.make_opsetid("", _OPSET)])
