"""The piece of ONNX that an opaque node holds, and running it on ONNX Runtime.

Its inputs are the node's, as float32, and then one int64 vector for each of the attr `sizes`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx

from pdseg_quant.graph.core import Graph, Node

PIECE_OPSET = 21  # an older piece is converted to this, so that all can stand in one file


def piece_of(graph: Graph, node: Node) -> onnx.ModelProto:
    return onnx.load_from_string(graph.param(node, "onnx").tobytes())


def plain_session(model: bytes) -> Any:
    """Runs each node of the model as it is written, with none fused or left out."""
    from pdseg_quant.graph.ort import ERRORS_ONLY, onnxruntime  # slow to import, and seldom needed

    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inputs_of(node: onnx.NodeProto) -> list[str]:
    """With those that its branches or its loop body read from outside."""
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return [name for name in dict.fromkeys([*node.input, *(n for g in bodies for n in _outer(g))]) if name]


def _outer(body: onnx.GraphProto) -> Iterator[str]:
    own = {each.name for each in (*body.input, *body.initializer)}
    for node in body.node:
        yield from (name for name in inputs_of(node) if name not in own)
        own.update(node.output)
    yield from (each.name for each in body.output if each.name not in own)
