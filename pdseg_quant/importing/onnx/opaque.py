"""An ONNX node that no operator of a Graph expresses, kept as it came."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper, version_converter

from pdseg_quant.graph.pieces import PIECE_OPSET, inputs_of, plain_session
from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import BATCH, Shape, UnknownSize, evaluate, sides_in
from pdseg_quant.importing.onnx.constants import Sizes, Unknown, as_sizes
from pdseg_quant.importing.onnx.step import Reading, Step, Tensor, follows_size
from pdseg_quant.importing.refusals import Unsupported, first_line

_RECURRENT = ("RNN", "GRU", "LSTM")


def keep_opaque(step: Step, result: str, reason: str) -> Tensor:
    """An opaque node for one of the step's results."""
    reading = step.reading
    if not step.node.domain and not defs.has(step.kind):
        raise Unsupported("ONNX has no such operator")
    values = {name: reading.values[name] for name in inputs_of(step.node)}
    if any(isinstance(value, Unknown) for value in values.values()):
        raise UnknownSize("it computes a weight or a setting from the image's size")
    try:
        return _add(step, values, result, reason)
    except Unsupported:
        if not reading.one_batch or reading.example["batch"] != 1:
            raise
    return _add(step, {name: _for_any_batch(step, name) for name in values}, result, reason)


def _for_any_batch(step: Step, name: str) -> Any:
    """In a file for one image, the 1 in a grid of [1, ...], in a size or in a first state is the batch."""
    value, axis = step.reading.values[name], 0
    if step.kind in _RECURRENT:
        if name not in step.node.input[5:7]:  # its weights start with a 1 too
            return value
        axis = 1 - step.attrs.get("layout", 0)
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.shape[axis] == 1:
        constant = step.draft.constant(f"{step.name}.constant", value)
        shape = (*value.shape[:axis], BATCH, *value.shape[axis + 1 :])
        return Tensor(step.helper("expand", constant, shape=shape), value.dtype)
    if (
        isinstance(value, np.ndarray)
        and value.dtype == np.int64
        and value.ndim == 1
        and len(value) > 2
        and value[0] == 1
    ):
        return as_sizes([BATCH, *value[1:].tolist()])
    return value


def _add(step: Step, values: dict[str, Any], result: str, reason: str) -> Tensor:
    reading = step.reading
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    shapes = [step.draft.shapes[value.name] for value in tensors.values()]
    sizes = tuple((*value.array.flat,) for value in values.values() if isinstance(value, Sizes))
    if any(isinstance(value, Sizes) and value.dtype.kind != "i" for value in values.values()):
        raise UnknownSize("it computes a setting from the image's size")
    try:
        piece = _piece(reading, step.node, values, result)
        session = plain_session(piece.SerializeToString())
        dtype = _run(session, shapes, sizes, reading.example, result).dtype
    except Exception as error:  # ONNX and its runtime have many kinds
        raise Unsupported(f"{reason}, and ONNX Runtime cannot run it alone ({first_line(error)})") from error
    del piece.graph.output[1:]
    name = step.add(
        "opaque",
        *(value.name for value in tensors.values()),
        weights={"onnx": np.frombuffer(piece.SerializeToString(), np.uint8)},
        shape=_result_shape(session, shapes, sizes, reading, reason),
        sizes=sizes,
        reason=f"{step.kind}: {reason}",
    )
    return Tensor(name, dtype)


def _piece(reading: Reading, node: NodeProto, values: dict[str, Any], result: str) -> ModelProto:
    """The node between casts from and to float32. Its second output is the result before the cast."""
    nodes, constants = [], []
    inputs: dict[type, list[Any]] = {Tensor: [], Sizes: []}
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            constants.append(numpy_helper.from_array(value, name))
            continue
        given, to = f"{name}:given", helper.np_dtype_to_tensor_dtype(value.dtype)
        if isinstance(value, Tensor):
            rank = len(reading.draft.shapes[value.name])
            inputs[Tensor].append(helper.make_tensor_value_info(given, TensorProto.FLOAT, [None] * rank))
        else:
            inputs[Sizes].append(helper.make_tensor_value_info(given, TensorProto.INT64, [value.array.size]))
            constants.append(numpy_helper.from_array(np.array(value.array.shape, np.int64), f"{name}:shape"))
            nodes.append(helper.make_node("Reshape", [given, f"{name}:shape"], [given := f"{name}:shaped"]))
        nodes.append(helper.make_node("Cast", [given], [name], to=to))
    nodes += [node, helper.make_node("Cast", [result], [f"{result}:float"], to=TensorProto.FLOAT)]
    outputs = [helper.make_tensor_value_info(f"{result}:float", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "piece", [*inputs[Tensor], *inputs[Sizes]], outputs, constants)
    opsets = [helper.make_opsetid(domain, reading.opsets[domain]) for domain in {"", node.domain}]
    piece = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    if reading.opsets[""] < PIECE_OPSET:
        piece = version_converter.convert_version(piece, PIECE_OPSET)
    del piece.graph.value_info[:]
    piece.graph.output.append(helper.make_empty_tensor_value_info(result))
    return piece


def _run(
    session: Any, shapes: Sequence[Shape], sizes: Sequence[Shape], sides: dict[str, int], name: str
) -> np.ndarray:
    arrays: list[np.ndarray] = [np.zeros(evaluate(shape, sides), np.float32) for shape in shapes]
    arrays += [np.array(evaluate(each, sides), np.int64) for each in sizes]
    feed = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    return np.asarray(session.run([name], feed)[0])


def _result_shape(
    session: Any, shapes: Sequence[Shape], sizes: Sequence[Shape], reading: Reading, reason: str
) -> Shape:
    """Runs it at several sizes. Each side must be constant, or a multiple of one that went in."""
    batch, height, width = (example := reading.example).values()
    probes = [example, example | {"batch": 2 * batch}]
    if follows_size((*shapes, *sizes)):
        probes += [
            example | {"height": 2 * height, "width": 3 * width},
            example | {"height": height + 33, "width": width + 65},
        ]
    found = []
    for index, sides in enumerate(probes):
        try:
            found.append(_run(session, shapes, sizes, sides, session.get_outputs()[0].name).shape)
        except Exception as error:  # ONNX Runtime has many kinds
            if index > 1:
                raise UnknownSize("it holds for one size") from error
            raise Unsupported(f"{reason}, and it takes one batch size alone") from error
    given = [side for shape in (*shapes, *sizes) for side in shape if sides_in(side)]
    shape = []
    for sides_found in zip(*found, strict=True):
        scaled = (side * Fraction(sides_found[0], evaluate(side, example) or 1) for side in given)
        fitting = (
            each
            for each in (sides_found[0], *scaled)
            if tuple(evaluate(each, p) for p in probes) == sides_found
        )
        if (side := next(fitting, None)) is None or getattr(side, "denominator", 1) > 1:
            raise UnknownSize("the size of its result is no multiple of its input's")
        shape.append(side)
    if not shape or 0 in shape:
        raise Unsupported(f"{reason}, and the size of its result depends on the pixels")
    if batch_axis((*shape,)) is None and "batch" in sides_in((*shapes,)):
        raise Unsupported(f"{reason}, and it drops the batch axis")
    return tuple(shape)
