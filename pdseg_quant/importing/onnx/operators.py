"""The table of ONNX's operators that a Graph has, and the arithmetic among them.

Each is translated as it stands. `graph.simplify` then finds the layers that several of them spell out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from pdseg_quant.graph.grids import FLOAT_MAX
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.importing.onnx.assigning import scatter_elements, scatter_nd
from pdseg_quant.importing.onnx.freeing import operands
from pdseg_quant.importing.onnx.layers import LAYERS
from pdseg_quant.importing.onnx.resizing import resize
from pdseg_quant.importing.onnx.shaping import MOVES
from pdseg_quant.importing.onnx.step import FLOAT, Step, Tensor
from pdseg_quant.importing.refusals import Unsupported

Read = Callable[[Step], Any]  # gives a node's name or a Tensor, or a list of them
_LINEAR_SOFTPLUS = 15  # from here, float32 cannot tell softplus(x) from x


def _unary(op: str, **attrs: Any) -> Read:
    """An attr is a number, or the name and the default of ONNX's attribute."""
    return lambda step: step.add(
        op,
        **{
            name: step.attrs.get(*value) if isinstance(value, tuple) else value
            for name, value in attrs.items()
        },
    )


def _binary(op: str) -> Read:
    return lambda step: reduce(lambda x, y: step.add(op, x, y), operands(step))


def _scaled(step: Step, x: str, scale: float, bias: float = 0.0) -> str:
    return step.helper("scale", x, scale=scale, bias=bias)


def _clip(step: Step) -> str:
    low, high = (
        float(np.ravel(step.setting(*each))[0]) for each in (("min", 1, -FLOAT_MAX), ("max", 2, FLOAT_MAX))
    )
    return step.add("clip", low=max(min(low, high), -FLOAT_MAX), high=min(high, FLOAT_MAX))


def _power(step: Step) -> str:
    if (exponent := step.constant(1)).size > 1:
        raise Unsupported("it has several exponents")
    return step.add("power", exponent=float(exponent.item()))


def _prelu(step: Step) -> str:
    if not step.is_tensor(1) and (slope := step.constant(1)).size == 1:
        return step.add("leaky_relu", slope=float(slope.item()))
    positive = step.helper("relu")
    return step.add(
        "add",
        positive,
        step.helper("mul", *operands(step, step.helper("sub", step.x, positive), step.tensor(1))),
    )


def _selu(step: Step) -> str:
    elu = step.add("elu", alpha=step.attrs.get("alpha", 1.6732632))
    return _scaled(step, elu, step.attrs.get("gamma", 1.050701))


def _celu(step: Step) -> str:
    alpha = step.attrs.get("alpha", 1.0)
    return _scaled(step, step.add("elu", _scaled(step, step.x, 1 / alpha), alpha=1.0), alpha)


def _softmax(op: str) -> Read:
    def read(step: Step) -> str:
        shape, axis = step.shape, step.axis(step.attrs.get("axis", -1 if step.opset >= 13 else 1))
        if step.opset >= 13 or math.prod(shape[axis + 1 :]) == 1:
            return step.add(op, axis=axis)
        rows = step.reshape(step.x, (*shape[:axis], math.prod(shape[axis:])))  # it spanned all later axes
        return step.reshape(step.add(op, rows, axis=step.axis(axis, rows)), shape)

    return read


def _reduction(
    op: str, before: Callable[[Step], str] | None = None, after: Callable[[Step, str], str] | None = None
) -> Read:
    def read(step: Step) -> str:
        axes = step.sizes("axes", 1)
        if not axes and step.attrs.get("noop_with_empty_axes"):
            raise Unsupported("it reduces no axis")
        axes = sorted(axis % len(step.shape) for axis in axes or range(len(step.shape)))
        if step.reading.example["batch"] == 1:  # in a file for one image, it reduces each image
            axes = [axis for axis in axes if step.shape[axis] != BATCH] or axes
        axes = [*map(step.axis, axes)]
        reduced = step.add(op, before(step) if before else step.x, axes=tuple(axes))
        return _without_axes(step, after(step, reduced) if after else reduced, axes)

    return read


def _without_axes(step: Step, x: str, axes: list[int]) -> str:
    if step.attrs.get("keepdims", 1):
        return x
    return step.reshape(x, tuple(side for axis, side in enumerate(step.shape) if axis not in axes) or (1,))


def _squared(step: Step) -> str:
    return step.helper("power", exponent=2.0)


def _argmax(step: Step) -> Tensor:
    if step.attrs.get("select_last_index"):
        raise Unsupported("it picks the last of equal values")
    axis = step.axis(step.attrs.get("axis", 0))
    return Tensor(_without_axes(step, step.add("argmax", axis=axis), [axis]), np.dtype(np.int64))


def _cast(step: Step) -> Tensor:
    source, *like = step.inputs
    assert isinstance(source, Tensor)
    dtype = like[0].dtype if like else helper.tensor_dtype_to_np_dtype(step.attrs["to"])  # type: ignore[union-attr]
    is_index = source.dtype.kind in "iu" and dtype.kind in "iu"  # a class, so it fits any integer
    if dtype not in (FLOAT, source.dtype) and not is_index:
        raise Unsupported("it leaves float32")
    return Tensor(source.name, dtype)


def _dropout(step: Step) -> str:
    if step.setting("training_mode", 2):
        raise Unsupported("it drops values at inference")
    return step.x


def _where(step: Step) -> str:
    """With a constant condition, as an attention mask has."""
    condition, terms = step.constant(0), []
    for index, chosen in ((1, condition), (2, ~condition)):
        if step.is_tensor(index):
            terms.append(
                step.helper("mul", step.tensor(index), step.draft.constant(f"{step.name}.mask", chosen))
            )
        else:
            terms.append(step.draft.constant(f"{step.name}.fill", np.where(chosen, step.constant(index), 0)))
    return step.add("add", *operands(step, *terms))


def _guards_softmax(step: Step) -> bool:
    """PyTorch puts zeros where a softmax is NaN, in case a mask hides a whole row. In images none does."""
    if step.kind != "Where":
        return False
    test, _, source = map(step.reading.producers.get, step.node.input)
    if test is None or source is None:
        return False
    return (
        (test.op_type, source.op_type) == ("IsNaN", "Softmax")
        and test.input == source.output
        and step.is_tensor(2)
    )


def _guards_softplus(step: Step) -> bool:
    """PyTorch's default exporter takes x itself above a threshold, at which a softplus equals x anyway."""
    if step.kind != "Where":
        return False
    producers, values = step.reading.producers, step.reading.values
    test, softplus = producers.get(step.node.input[0]), producers.get(step.node.input[2])
    if test is None or softplus is None or (test.op_type, softplus.op_type) != ("Greater", "Softplus"):
        return False
    threshold = values[test.input[1]]
    same_input = test.input[0] == softplus.input[0] == step.node.input[1]
    return same_input and isinstance(threshold, np.ndarray) and threshold.min() >= _LINEAR_SOFTPLUS


def _normalize(step: Step) -> str:
    axes = (step.axis(step.attrs.get("axis", -1)),)
    if step.attrs.get("p", 2) == 1:
        length = step.helper("reduce_sum", step.helper("abs"), axes=axes)
    else:
        length = step.helper("sqrt", step.helper("reduce_sum", _squared(step), axes=axes))
    return step.add("div", step.x, step.helper("clip", length, low=1e-30, high=FLOAT_MAX))


def _attention(step: Step) -> str:
    """Opset 23's scaled dot-product attention, with at most a float mask."""
    keys = step.draft.shapes[step.tensor(1)]
    if (
        any(value for name, value in step.attrs.items() if name != "scale")
        or any(map(step.has, (4, 5, 6)))
        or step.shape[1] != keys[1]
        or len(keys) != 4
    ):
        raise Unsupported("it is causal, windowed, capped or cached, or its heads are grouped or not apart")
    if step.has(3) and step.inputs[3].dtype != FLOAT:  # type: ignore[union-attr]
        raise Unsupported("its mask is not added")
    scores = step.helper("matmul", step.x, step.helper("transpose", step.tensor(1), perm=(0, 1, 3, 2)))
    scores = _scaled(step, scores, step.attrs.get("scale", keys[3] ** -0.5))
    scores = step.helper("add", *operands(step, scores, step.tensor(3))) if step.has(3) else scores
    return step.add("matmul", step.helper("softmax", scores, axis=3), step.tensor(2))


# They take float32 tensors alone.
_ARITHMETIC: dict[str, Read] = {
    "Relu": _unary("relu"),
    "Sigmoid": _unary("sigmoid"),
    "HardSwish": _unary("hard_swish"),
    "HardSigmoid": _unary("hard_sigmoid", slope=("alpha", 0.2), offset=("beta", 0.5)),
    "Gelu": lambda step: step.add("gelu", approximate=step.attrs.get("approximate") == "tanh"),
    "LeakyRelu": _unary("leaky_relu", slope=("alpha", 0.01)),
    "Elu": _unary("elu", alpha=("alpha", 1.0)),
    "Softplus": _unary("softplus"),
    "Tanh": _unary("tanh"),
    "Erf": _unary("erf"),
    "Exp": _unary("exp"),
    "Log": _unary("log"),
    "Sqrt": _unary("sqrt"),
    "Abs": _unary("abs"),
    "Neg": _unary("scale", scale=-1.0, bias=0.0),
    "Reciprocal": _unary("power", exponent=-1.0),
    "Pow": _power,
    "Clip": _clip,
    "PRelu": _prelu,
    "Selu": _selu,
    "Celu": _celu,
    "Mish": lambda step: step.add("mul", step.x, step.helper("tanh", step.helper("softplus"))),
    "Swish": lambda step: step.add(
        "mul", step.x, step.helper("sigmoid", _scaled(step, step.x, step.attrs.get("alpha", 1.0)))
    ),
    "Softsign": lambda step: step.add("div", step.x, _scaled(step, step.helper("abs"), 1.0, 1.0)),
    "Add": _binary("add"),
    "Sum": _binary("add"),
    "Sub": _binary("sub"),
    "Mul": _binary("mul"),
    "Div": _binary("div"),
    "Max": _binary("maximum"),
    "Min": _binary("minimum"),
    "Mean": lambda step: _scaled(step, _binary("add")(step), 1 / len(step.inputs)),
    "Where": _where,
    "Softmax": _softmax("softmax"),
    "LogSoftmax": _softmax("log_softmax"),
    "ReduceMean": _reduction("reduce_mean"),
    "ReduceSum": _reduction("reduce_sum"),
    "ReduceMax": _reduction("reduce_max"),
    "ReduceMin": _reduction(
        "reduce_max", lambda step: _scaled(step, step.x, -1.0), lambda step, x: _scaled(step, x, -1.0)
    ),
    "ReduceL1": _reduction("reduce_sum", lambda step: step.helper("abs")),
    "ReduceL2": _reduction("reduce_sum", _squared, lambda step, x: step.helper("sqrt", x)),
    "ReduceSumSquare": _reduction("reduce_sum", _squared),
    "LpNormalization": _normalize,
    "ArgMax": _argmax,
    "Attention": _attention,
    "Dropout": _dropout,
    "Resize": resize,
    "Upsample": resize,
    "ScatterND": scatter_nd,
    "ScatterElements": scatter_elements,
    **LAYERS,
}
OPERATORS: dict[str, Read] = {**_ARITHMETIC, **MOVES, "Cast": _cast, "CastLike": _cast}


def translate(step: Step) -> list[Tensor]:
    """The node's first results. Raises Unsupported if it has to stay opaque."""
    if step.node.domain not in ("", "ai.onnx") or step.kind not in OPERATORS:
        raise Unsupported("it is not among the operators that a Graph has")
    if _guards_softmax(step) or _guards_softplus(step):
        return [Tensor(step.tensor(2))]
    types = [value.dtype for value in step.inputs if isinstance(value, Tensor)]
    if step.kind in _ARITHMETIC and any(dtype != FLOAT for dtype in types):
        raise Unsupported("it computes in another type than float32")
    results = OPERATORS[step.kind](step)
    dtype = next((value.dtype for value in step.inputs if isinstance(value, Tensor)), FLOAT)
    listed = results if isinstance(results, list) else [results]
    return [
        each if isinstance(each, Tensor) else Tensor(each, dtype if step.kind in MOVES else FLOAT)
        for each in listed
    ]
