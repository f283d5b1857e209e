"""The values of an ONNX file that need no pixels: weights, settings, and arithmetic on sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from pdseg_quant.graph.sizes import Expr, UnknownSize, evaluate, exactly, largest, smallest


class Sizes(NamedTuple):
    """An array in which some values follow the image's size."""

    array: np.ndarray  # of numbers and expressions
    dtype: np.dtype


class Unknown(NamedTuple):
    """An array that follows the image's size in a way that no expression states."""

    example: np.ndarray


Constant = np.ndarray | Sizes | Unknown

# How many of their first inputs these only rearrange; None for all.
_MOVES = {"Concat": None} | dict.fromkeys(
    ("Identity", "Gather", "Slice", "Split", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Flatten"), 1
)
_MOVES |= {"Expand": 1, "Tile": 1}


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a - b, Expr) and not any(isinstance(side, int) and side <= 0 for side in (a, b)):
        raise UnknownSize("it compares sizes")
    return bool(a == b)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Mod": operator.mod,
    "Neg": operator.neg,
    "Floor": math.floor,
    "Ceil": math.ceil,
    "Max": lambda *sides: reduce(largest, sides),
    "Min": lambda *sides: reduce(smallest, sides),
    "Clip": lambda x, low=None, high=None: smallest(y := x if low is None else largest(x, low), high or y),
    "Equal": _equal,
    "Where": lambda condition, a, b: a if condition else b,
}


def attributes(node: NodeProto) -> dict[str, Any]:
    found = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}


def as_sizes(values: Any, dtype: Any = np.int64) -> np.ndarray | Sizes:
    array = np.array(values, object)
    return (
        Sizes(array, np.dtype(dtype)) if any(isinstance(x, Expr) for x in array.flat) else array.astype(dtype)
    )


def example_of(value: Constant, sides: Mapping[str, int]) -> np.ndarray:
    if isinstance(value, Sizes):
        return np.reshape(np.array(evaluate((*value.array.flat,), sides), value.dtype), value.array.shape)
    return value.example if isinstance(value, Unknown) else value


def fold(
    node: NodeProto, inputs: Sequence[Constant | None], opset: int, sides: Mapping[str, int]
) -> Sequence[Constant]:
    """The node's results. `sides` are those of the image for which an `Unknown` is worked out."""
    if node.op_type == "Constant" and node.attribute[0].name == "value":
        return [numpy_helper.to_array(node.attribute[0].t)]
    if node.op_type == "Identity" and inputs[0] is not None:
        return [inputs[0]]
    if not any(isinstance(value, Sizes | Unknown) for value in inputs):
        return _run(node, inputs, opset)
    try:
        return _on_sizes(node, inputs, opset)
    except UnknownSize:
        examples = [None if value is None else example_of(value, sides) for value in inputs]
        return [*map(Unknown, _run(node, examples, opset))]


def _run(node: NodeProto, inputs: Sequence[Any], opset: int) -> list[np.ndarray]:
    """By ONNX's reference implementation."""
    names = [f"x{index}" if name else "" for index, name in enumerate(node.input)]
    own = helper.make_node(node.op_type, names, node.output, domain=node.domain)
    own.attribute.extend(node.attribute)
    takes, gives = (
        [helper.make_empty_tensor_value_info(n) for n in each if n] for each in (names, node.output)
    )
    reference = ReferenceEvaluator(helper.make_graph([own], "one", takes, gives), opsets={"": opset})
    with np.errstate(all="ignore"):
        results = reference.run(
            None, {name: value for name, value in zip(names, inputs, strict=True) if name}
        )
    return [np.asarray(result) for result in results]


def _on_sizes(node: NodeProto, inputs: Sequence[Any], opset: int) -> list[Constant]:
    kind = node.op_type
    if any(isinstance(value, Unknown) for value in inputs):
        raise UnknownSize
    dtype = inputs[kind == "Where"].dtype
    if kind in _MOVES:
        return _moved(node, inputs, opset, dtype)
    arrays = [None if value is None else _exact(value) for value in inputs]
    function = _ARITHMETIC.get(kind)
    if kind in ("Cast", "CastLike"):
        dtype = inputs[1].dtype if inputs[1:] else helper.tensor_dtype_to_np_dtype(attributes(node)["to"])
        function, arrays = {"i": math.floor, "f": lambda x: x}.get(dtype.kind), arrays[:1]
    elif kind == "Div":
        function = operator.floordiv if dtype.kind == "i" else lambda a, b: a / (b * Fraction(1))
    elif kind == "ReduceProd" and inputs[0].array.ndim == 1:
        product = math.prod(inputs[0].array)
        return [as_sizes([product] if attributes(node).get("keepdims", 1) else product, dtype)]
    if function is None:
        raise UnknownSize
    return [as_sizes(np.frompyfunc(function, len(arrays), 1)(*arrays), bool if kind == "Equal" else dtype)]


def _exact(value: np.ndarray | Sizes) -> np.ndarray:
    if isinstance(value, Sizes):
        return value.array
    if value.dtype.kind != "f":
        return value.astype(object)
    if not np.isfinite(value).all():
        raise UnknownSize
    return np.array([exactly(float(x)) for x in value.flat], object).reshape(value.shape)


def _moved(node: NodeProto, inputs: Sequence[Any], opset: int, dtype: np.dtype) -> list[Constant]:
    """Runs the node on the positions of the values, then looks those up."""
    count = _MOVES[node.op_type] or len(inputs)
    if any(isinstance(value, Sizes) for value in inputs[count:]):
        raise UnknownSize
    values: list[Any] = []
    positions = []
    for array in map(_exact, inputs[:count]):
        positions.append(len(values) + np.arange(array.size).reshape(array.shape))
        values += [*array.flat]
    pool = np.array(values, object)
    return [as_sizes(pool[result], dtype) for result in _run(node, [*positions, *inputs[count:]], opset)]
