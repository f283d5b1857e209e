"""An opaque node in a Program: a Python op that runs the node's piece of ONNX. It has no gradient."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.pieces import plain_session
from pdseg_quant.graph.sizes import BATCH, Shape, evaluate
from pdseg_quant.paddle_api import Value, running


def run_piece(
    graph: Graph, node: Node, inputs: Sequence[Value], shapes: Mapping[str, Shape], result: Sequence[int]
) -> Value:
    """`shapes` are for one image, and `result` is the shape to declare."""
    sizes = node.attrs_at((BATCH, *shapes[INPUT][1:])).get("sizes", ())
    # Sizes may hold the batch, which the op learns from the number of values that arrive.
    per_image = sum(
        np.prod(shapes[name]) for name, x in zip(node.inputs, inputs, strict=True) if -1 in x.shape
    )
    growing = tuple(-1 in x.shape for x in inputs)
    op = _python_op(graph.param(node, "onnx").tobytes(), growing, sizes, int(per_image) if sizes else 1)
    (value,) = op(inputs, inputs[:1])
    return paddle_api.without_gradient(paddle_api.declare_shape(value, result))


@cache
def _python_op(
    piece: bytes, growing: tuple[bool, ...], sizes: tuple[Shape, ...], per_image: int
) -> running.PythonOp:
    session = plain_session(piece)
    names = [each.name for each in session.get_inputs()]

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        batch = sum(array.size for array, grows in zip(arrays, growing, strict=True) if grows) // per_image
        vectors = (np.array(each, np.int64) for each in evaluate(sizes, {"batch": batch}))
        return list(session.run(None, dict(zip(names, [*arrays, *vectors], strict=True))))

    return running.PythonOp("opaque", run, len(growing), 1)
