"""Every operator of a Graph, defined once: its attrs and params, its shape, and what passes ask of it.

Images are NCHW, and axes count from 0. Each reader and back end has a table that handles or refuses each.

To add an elementwise operator, define it here, and add a line to `importing/onnx/operators.py`, to
`importing/paddle/operators.py`, to `onnx_operators.py` and `paddle_operators.py` of `deploy/writers/`, to
`programs/forward.py` and to the LiteRT writer, and its Paddle call to `tests/support/layers.py`. A test fails
without each. Any other operator needs a function in place of each line, and a rule in `graph/shape_rules.py`.
A writer may refuse it. Pruning and equalization stop at it unless told more.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pdseg_quant.graph import shape_rules as rules
from pdseg_quant.graph.shape_rules import Attrs, Inputs, Params
from pdseg_quant.graph.sizes import Shape

Sign = Literal["any", "non_negative", "kept"]  # kept: not negative if no input is
Formula = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Operator:
    attrs: tuple[str, ...]  # that every node has
    params: tuple[str, ...]
    shape: Callable[[Inputs, Attrs, Params], Shape]
    sign: Sign | Callable[[Attrs], Sign]
    channelwise: bool  # each channel of the result comes from the same channel of one input
    within_range: bool  # it only moves or blends its input's values, so the input's grid holds the result
    at_inference: bool  # if not, it is the identity there
    formula: Formula | None  # of an elementwise operator, from its inputs and attrs


def _computing(shape: Callable, attrs: str, params: str, sign: Sign, channelwise: bool) -> Operator:
    return Operator((*attrs.split(),), (*params.split(),), shape, sign, channelwise, False, True, None)


def _moving(shape: Callable, attrs: str, params: str, channelwise: bool) -> Operator:
    return replace(_computing(shape, attrs, params, "kept", channelwise), within_range=True)


def _unary(attrs: str, sign: Sign | Callable[[Attrs], Sign], formula: Formula) -> Operator:
    return replace(_computing(rules.same, attrs, "", "any", True), sign=sign, formula=formula)


def _binary(sign: Sign, formula: Formula) -> Operator:
    return replace(_computing(rules.broadcast, "", "", sign, False), formula=formula)


_erf = np.vectorize(math.erf)


def _gelu(x: np.ndarray, approximate: bool) -> np.ndarray:
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + _erf(x / math.sqrt(2)))


_WINDOW = "strides pads"  # pads are (top, left, bottom, right)

OPERATORS: dict[str, Operator] = {
    # Sources. An input is fed by name: it stands for what came before a part of a Graph.
    "input": _computing(rules.stated, "shape", "", "any", False),
    "constant": _computing(rules.constant, "", "value", "any", False),
    # Layers, each with an optional bias. Weights are [O, I/groups, h, w], [I, O/groups, h, w] and [I, O].
    "conv": _computing(rules.conv, f"{_WINDOW} dilations groups", "weight", "any", False),
    "conv_transpose": _computing(
        rules.conv_transpose, f"{_WINDOW} dilations output_padding", "weight", "any", False
    ),
    # No runtime has an integer kernel for this one, so it is not among the layers that get quantized.
    "grouped_conv_transpose": _computing(
        rules.conv_transpose, f"{_WINDOW} dilations output_padding groups", "weight", "any", False
    ),
    "linear": _computing(rules.linear, "", "weight", "any", False),
    "matmul": _computing(rules.matmul, "", "", "kept", False),
    # Norms. With momentum None, a batch norm's statistics are fixed. A layer norm spans `axis` to the last.
    "batch_norm": _computing(rules.normalized, "epsilon momentum", "scale offset mean variance", "any", True),
    "group_norm": _computing(rules.normalized, "epsilon groups", "scale offset", "any", False),
    "layer_norm": _computing(rules.normalized, "epsilon axis", "scale offset", "any", False),
    "softmax": _computing(rules.same, "axis", "", "non_negative", False),
    "log_softmax": _computing(rules.same, "axis", "", "any", False),
    # Elementwise
    "relu": _unary("", "non_negative", lambda x: np.maximum(x, 0)),
    "relu6": _unary("", "non_negative", lambda x: x.clip(0, 6)),
    "hard_swish": _unary("", "any", lambda x: x * (x / 6 + 0.5).clip(0, 1)),
    "sigmoid": _unary("", "non_negative", lambda x: (1 + np.tanh(x / 2)) / 2),
    "hard_sigmoid": _unary(
        "slope offset", "non_negative", lambda x, slope, offset: (slope * x + offset).clip(0, 1)
    ),
    "gelu": _unary("approximate", "any", _gelu),
    "leaky_relu": _unary("slope", "any", lambda x, slope: np.where(x < 0, slope * x, x)),
    "elu": _unary("alpha", "kept", lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x)),
    "softplus": _unary("", "non_negative", lambda x: np.logaddexp(x, 0)),
    "tanh": _unary("", "kept", np.tanh),
    "erf": _unary("", "kept", _erf),
    "exp": _unary("", "non_negative", np.exp),
    "log": _unary("", "any", np.log),
    "sqrt": _unary("", "non_negative", np.sqrt),
    "abs": _unary("", "non_negative", np.abs),
    "power": _unary("exponent", "kept", lambda x, exponent: x**exponent),
    "clip": _unary(
        "low high",
        lambda attrs: "non_negative" if attrs["low"] >= 0 else "any",
        lambda x, low, high: x.clip(low, high),
    ),
    "scale": _unary(
        "scale bias",
        lambda attrs: "kept" if min(attrs["scale"], attrs["bias"]) >= 0 else "any",
        lambda x, scale, bias: scale * x + bias,
    ),
    "add": _binary("kept", np.add),
    "sub": _binary("any", np.subtract),
    "mul": _binary("kept", np.multiply),
    "div": _binary("kept", np.divide),
    "maximum": _binary("kept", np.maximum),
    "minimum": _binary("kept", np.minimum),
    # Pools. An exclusive average does not count the padding. Bins of (1, 1) are global pooling.
    "max_pool": _moving(rules.pool, f"kernel {_WINDOW} ceil_mode", "", True),
    "avg_pool": _computing(rules.pool, f"kernel {_WINDOW} ceil_mode exclusive", "", "kept", True),
    "adaptive_avg_pool": _computing(rules.adaptive_pool, "bins", "", "kept", True),
    # Reductions keep their axes, with a length of 1. The result of argmax is the index, as a float.
    "reduce_mean": _computing(rules.reduce, "axes", "", "kept", False),
    "reduce_sum": _computing(rules.reduce, "axes", "", "kept", False),
    "reduce_max": _computing(rules.reduce, "axes", "", "kept", False),
    "argmax": _computing(rules.argmax, "axis", "", "non_negative", False),
    # Both have `size` (h, w), or `factor` with the size rounded down; `graph.resampling` has the rest.
    "resize": _moving(rules.resize, "mode align_corners", "", True),
    "cubic_resize": _computing(rules.resize, "mode align_corners cubic_coefficient", "", "any", True),
    # Moving data. In a reshape, 0 copies the input's side and -1 takes the rest.
    "reshape": _moving(rules.reshape, "shape", "", False),
    "transpose": _moving(rules.transpose, "perm", "", False),
    "slice": _moving(rules.slice_, "axis start stop step", "", False),
    "gather": _moving(rules.gather, "axis length", "indices", False),
    "expand": _moving(rules.expand, "shape", "", False),
    "pad": _moving(rules.pad, "before after mode", "", False),  # zeros, reflect, edge or wrap
    "concat": _computing(rules.concat, "axis", "", "kept", False),
    "dropout": replace(_moving(rules.same, "rate", "", True), at_inference=False),
    # Rounds half to even onto its grid, and gives real values. See `graph.core`.
    "quantize": _computing(rules.same, "bits signed inherited", "range", "kept", False),
    # What we do not know: a piece of ONNX in the param `onnx`. It has no gradient and stays in float.
    "opaque": _computing(rules.stated, "shape reason", "onnx", "any", False),
}

RELU_CAPS = {"relu": math.inf, "relu6": 6.0}  # each is the identity from 0 to its cap


def sign_of(op: str, attrs: Attrs) -> Sign:
    sign = OPERATORS[op].sign
    return sign(attrs) if callable(sign) else sign
