"""The table of Paddle's ops that a Graph has, for both IRs, and the arithmetic among them."""

from __future__ import annotations

import numpy as np

from pdseg_quant.importing.onnx.step import Tensor
from pdseg_quant.importing.paddle.layers import LAYERS
from pdseg_quant.importing.paddle.shaping import MOVES
from pdseg_quant.importing.paddle.step import Operand, PaddleStep, Read
from pdseg_quant.importing.refusals import Unsupported


def _unary(kind: str, **attrs: str) -> Read:
    """`attrs` has Paddle's names for each of ONNX's attributes."""
    return lambda step: step.onnx(
        kind, step.x, **{name: float(step.number(*own.split())) for name, own in attrs.items()}
    )


def _binary(kind: str) -> Read:
    def read(step: PaddleStep) -> Operand:
        y, axis = step.operand("y"), step.attr("axis", default=-1)  # the old IR's: where y starts among x's
        if axis >= 0 and (missing := len(step.shape) - len(step.shape_of(y)) - axis) > 0:
            y = step.reshape(y, (*step.shape_of(y), *[1] * missing))
        return step.onnx(kind, step.x, y)

    return read


def _floor_divide(step: PaddleStep) -> Operand:
    quotient = _binary("Div")(step)
    return step.onnx("Floor", quotient) if step.op.dtype.kind == "f" else quotient


def _scale(step: PaddleStep) -> Operand:
    scale, bias = step.number("scale_tensor", "scale"), step.number("bias")
    return step.scaled(step.x, scale, bias if step.attr("bias_after_scale", default=True) else bias * scale)


def _clip(step: PaddleStep) -> Operand:
    limits = step.number("min", "t_min"), step.number("max", "t_max")
    return step.onnx("Clip", step.x, *(np.array(limit).astype(step.op.dtype) for limit in limits))


def _power(step: PaddleStep, exponent: float) -> Operand:
    return step.onnx("Pow", step.x, np.array(exponent, np.float32))


def _hard_swish(step: PaddleStep) -> Operand:
    """The old IR's has settings."""
    cap, scale, offset = (
        step.attr(n, default=usual) for n, usual in (("threshold", 6), ("scale", 6), ("offset", 3))
    )
    if (cap, scale, offset) != (6, 6, 3):
        raise Unsupported("its settings are not the usual ones")
    return step.onnx("HardSwish", step.x)


def _relu6(step: PaddleStep) -> Operand:
    cap = step.attr("threshold", default=6.0)
    return step.add("relu6") if cap == 6 else step.add("clip", low=0.0, high=cap)


def _swish(step: PaddleStep) -> Operand:
    beta = step.attr("beta", default=1)
    return step.onnx("Mul", step.x, step.onnx("Sigmoid", step.x if beta == 1 else step.scaled(step.x, beta)))


def _softplus(step: PaddleStep) -> Operand:
    if (beta := step.attr("beta", default=1)) == 1:
        return step.onnx("Softplus", step.x)
    return step.scaled(step.onnx("Softplus", step.scaled(step.x, beta)), 1 / beta)


def _prelu(step: PaddleStep) -> Operand:
    slope, positive = step.operand("alpha"), step.onnx("Relu", step.x)
    if step.attr("mode") == "channel" and not step.attr("data_format", default="").endswith("C"):
        slope = step.reshape(slope, (step.shape[1], *[1] * (len(step.shape) - 2)))
    return step.onnx("Add", positive, step.onnx("Mul", step.onnx("Sub", step.x, positive), slope))


def _softmax(kind: str) -> Read:
    return lambda step: step.onnx(kind, step.x, axis=step.attr("axis", default=-1))


def _reduction(kind: str) -> Read:
    def read(step: PaddleStep) -> Operand:
        axes = [] if step.attr("reduce_all", "asvector") else step.sizes("axis", "dim")
        return step.onnx(kind, step.x, axes or None, keepdims=step.attr("keepdim", default=False))

    return read


def _norm(step: PaddleStep) -> Operand:
    if (order := step.attr("porder")) not in (1, 2):
        raise Unsupported("it is neither the L1 nor the L2 norm")
    return _reduction(f"ReduceL{order:.0f}")(step)


def _argmax(step: PaddleStep) -> Operand:
    if step.attr("flatten"):
        raise Unsupported("it works along the batch axis")
    index = step.onnx(
        "ArgMax", step.x, axis=step.number("axis"), keepdims=step.attr("keepdims", default=False)
    )
    return index._replace(dtype=step.op.dtype) if isinstance(index, Tensor) else index


def _dropout(step: PaddleStep) -> Operand:
    x, rate = step.x, step.number("p", "dropout_prob")
    if step.attr("mode", "dropout_implementation") != "upscale_in_train":
        # Scaling first and then by 1 / (1 - rate) in training is the same, and leaves one kind of dropout.
        x = step.scaled(x, 1 - rate)
    return step.add("dropout", x, rate=0.0 if step.attr("is_test") else rate)


def _where(step: PaddleStep) -> Operand:
    return step.onnx("Where", step.operand("condition"), step.x, step.operand("y"))


def _grid_sample(step: PaddleStep) -> Operand:
    mode = step.attr("mode").replace("bilinear", "linear")
    settings = {name: step.attr(name) for name in ("padding_mode", "align_corners")}
    return step.onnx("GridSample", step.x, step.operand("grid"), mode=mode, **settings)


OPERATORS: dict[str, Read] = {
    "relu": _unary("Relu"),
    "relu6": _relu6,
    "hardswish": _hard_swish,
    "sigmoid": _unary("Sigmoid"),
    "hardsigmoid": _unary("HardSigmoid", alpha="slope", beta="offset"),
    "gelu": lambda step: step.add("gelu", approximate=bool(step.attr("approximate"))),
    "leaky_relu": _unary("LeakyRelu", alpha="negative_slope alpha"),
    "prelu": _prelu,
    "elu": _unary("Elu", alpha="alpha"),
    "selu": _unary("Selu", alpha="alpha", gamma="scale"),
    "celu": _unary("Celu", alpha="alpha"),
    "swish": _swish,
    "silu": _swish,
    "mish": _unary("Mish"),
    "softplus": _softplus,
    "softsign": _unary("Softsign"),
    "logsigmoid": lambda step: step.scaled(step.onnx("Softplus", step.scaled(step.x, -1)), -1),
    "tanh": _unary("Tanh"),
    "erf": _unary("Erf"),
    "exp": _unary("Exp"),
    "log": _unary("Log"),
    "sqrt": _unary("Sqrt"),
    "abs": _unary("Abs"),
    "pow": lambda step: _power(step, step.number("factor_tensor", "y", "factor")),
    "square": lambda step: _power(step, 2),
    "rsqrt": lambda step: _power(step, -0.5),
    "reciprocal": _unary("Reciprocal"),
    "clip": _clip,
    "hardtanh": _clip,
    "scale": _scale,
    "add": _binary("Add"),
    "subtract": _binary("Sub"),
    "multiply": _binary("Mul"),
    "divide": _binary("Div"),
    "maximum": _binary("Max"),
    "minimum": _binary("Min"),
    "elementwise_pow": _binary("Pow"),
    "add_n": lambda step: step.onnx("Sum", *step.operands("inputs", "x")),
    "where": _where,
    "softmax": _softmax("Softmax"),
    "log_softmax": _softmax("LogSoftmax"),
    "mean": _reduction("ReduceMean"),
    "sum": _reduction("ReduceSum"),
    "prod": _reduction("ReduceProd"),
    "max": _reduction("ReduceMax"),
    "amax": _reduction("ReduceMax"),
    "min": _reduction("ReduceMin"),
    "amin": _reduction("ReduceMin"),
    "p_norm": _norm,
    "argmax": _argmax,
    "dropout": _dropout,
    # A Graph has none of these. They are worked out on sizes and constants, and stay opaque on images.
    "floor": _unary("Floor"),
    "ceil": _unary("Ceil"),
    "sin": _unary("Sin"),
    "cos": _unary("Cos"),
    "sign": _unary("Sign"),
    "floor_divide": _floor_divide,
    "remainder": _binary("Mod"),
    "equal": _binary("Equal"),
    "not_equal": lambda step: step.onnx("Not", _binary("Equal")(step)),
    "less_than": _binary("Less"),
    "less_equal": _binary("LessOrEqual"),
    "greater_than": _binary("Greater"),
    "greater_equal": _binary("GreaterOrEqual"),
    "cumsum": lambda step: step.onnx("CumSum", step.x, np.array(step.number("axis"))),
    "grid_sample": _grid_sample,
    "grid_sampler": _grid_sample,
    **LAYERS,
    **MOVES,
}
