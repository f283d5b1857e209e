"""Paddle's ops as Graph nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pdseg_quant.paddle_api import Operation, Value, paddle
from pdseg_quant.programs.sizes import Side, Unsupported, constants, evaluate, integers
from pdseg_quant.programs.transcript import Transcript

_PLAIN = {"relu": "relu", "relu6": "relu6", "hardswish": "hard_swish", "sigmoid": "sigmoid"}


def read_operator(reader: Transcript, op: Operation) -> None:
    kind = op.name().partition(".")[2].removesuffix("_")
    attrs, operands = op.attrs(), op.operands_source()
    x = operands[0]
    if attrs.get("data_format", "NCHW") != "NCHW":
        raise Unsupported("only the NCHW layout is")

    def add(node_op: str, params: Sequence[str] = (), like: str | None = None, **node_attrs: Any) -> None:
        keys = {role: reader.parameter(value) for role, value in zip(params, operands[1:], strict=False)}
        reader.add(op, node_op, [reader.input(x)], attrs=node_attrs, params=keys, like=like)

    match kind:
        case "conv2d" | "depthwise_conv2d":
            add(
                "conv", ["weight"], **_window(attrs), dilations=(*attrs["dilations"],), groups=attrs["groups"]
            )
        case "conv2d_transpose" if attrs["groups"] == 1 and not evaluate(operands[2]):
            extra = tuple(attrs["output_padding"] or (0, 0))
            dilations = tuple(attrs["dilations"])
            add("conv_transpose", ["weight"], **_window(attrs), dilations=dilations, output_padding=extra)
        case "batch_norm":
            roles = ["mean", "variance", "scale", "offset"]
            fixed = attrs["is_test"] or attrs["use_global_stats"]
            add("batch_norm", roles, epsilon=attrs["epsilon"], momentum=None if fixed else attrs["momentum"])
        case "group_norm":
            add("group_norm", ["scale", "offset"], epsilon=attrs["epsilon"], groups=attrs["groups"])
        case _ if kind in _PLAIN:
            add(_PLAIN[kind])
        case "swish" | "silu":
            reader.add(op, "mul", [reader.input(x), reader.add(op, "sigmoid", [reader.input(x)])])
        case "hardsigmoid":
            add("hard_sigmoid", slope=attrs["slope"], offset=attrs["offset"])
        case "softmax":
            add("softmax", axis=attrs["axis"] % x.ndim)
        case "scale":
            (scale,) = constants(operands[1])
            add("scale", scale=scale, bias=attrs["bias"] * (1 if attrs["bias_after_scale"] else scale))
        case "transpose":
            add("transpose", perm=tuple(axis % x.ndim for axis in attrs["perm"]))
        case "pool2d" if attrs["adaptive"] and attrs["pooling_type"] == "avg":
            add("adaptive_avg_pool", bins=integers(operands[1]))
        case "pool2d" if not attrs["adaptive"] and not attrs["global_pooling"]:
            counting = {"exclusive": attrs["exclusive"]} if attrs["pooling_type"] == "avg" else {}
            window = {"kernel": integers(operands[1]), **_window(attrs), "ceil_mode": attrs["ceil_mode"]}
            add(f"{attrs['pooling_type']}_pool", **window, **counting)
        case "mean" if x.ndim == 4 and {axis % 4 for axis in integers(operands[1])} == {2, 3}:
            pooled = reader.add(op, "adaptive_avg_pool", [reader.input(x)], attrs={"bins": (1, 1)})
            if not attrs["keepdim"]:
                reader.add(op, "reshape", [pooled], attrs={"shape": (0, -1)})
        case "bilinear_interp" | "nearest_interp":
            add("resize", **_resize(reader, op))
        case "flatten" if attrs["start_axis"] > 0 and attrs["stop_axis"] % x.ndim == x.ndim - 1:
            add("reshape", shape=(0,) * attrs["start_axis"] + (-1,))
        case "squeeze" if x.shape[2:] == [1, 1] and op.result(0).shape == x.shape[:2]:
            add("reshape", shape=(0, -1))
        case "unsqueeze" if op.result(0).shape == x.shape + [1] * (added := op.result(0).ndim - x.ndim):
            add("reshape", shape=(0,) * x.ndim + (1,) * added)
        case "reshape":
            add("reshape", **_reshape(reader, op))
        case "dropout":
            _dropout(reader, op)
        case "concat":
            parts = x.get_defining_op().operands_source()
            axis = integers(operands[1])[0] % parts[0].ndim
            reader.add(op, "concat", [reader.input(part) for part in parts], attrs={"axis": axis})
        case "add" if reader.tensor(operands[1]) is None:
            source = operands[1].get_defining_op()
            reader.add_bias(
                op, x, source.operand_source(0) if source.name() == "pd_op.reshape" else operands[1]
            )
        case "add" | "multiply":
            reader.add(op, "add" if kind == "add" else "mul", [reader.input(value) for value in operands])
        case "matmul" if reader.tensor(operands[1]):
            flags = (attrs["transpose_x"], attrs["transpose_y"])
            sides = [_matrix(reader, op, value, flag) for value, flag in zip(operands, flags, strict=True)]
            reader.add(op, "matmul", sides)
        case "matmul" if not (attrs["transpose_x"] or attrs["transpose_y"]):
            add("linear", ["weight"])
        case "assign" | "cast" if op.result(0).dtype == paddle.float32:
            reader.alias(op.result(0), reader.input(x))
        case _:
            raise Unsupported("docs/models.md lists those that are")


def _window(attrs: dict[str, Any]) -> dict[str, Any]:
    if attrs["padding_algorithm"] == "SAME":
        raise Unsupported("its padding is 'SAME'; give the padding as numbers")
    pads = attrs["paddings"]
    top, bottom, left, right = pads if len(pads) == 4 else (pads[0], pads[0], pads[1], pads[1])
    return {"strides": tuple(attrs["strides"]), "pads": (top, left, bottom, right)}


def _dropout(reader: Transcript, op: Operation) -> None:
    (rate,) = constants(op.operand_source(2))
    name = reader.input(op.operand_source(0))
    if op.attrs()["mode"] != "upscale_in_train":
        # Scaling first and then by 1 / (1 - rate) in training is the same, and leaves one kind of dropout.
        name = reader.add(op, "scale", [name], attrs={"scale": 1 - rate, "bias": 0.0})
    reader.add(op, "dropout", [name], attrs={"rate": rate})


def _matrix(reader: Transcript, op: Operation, value: Value, transposed: bool) -> str:
    if not transposed:
        return reader.input(value)
    perm = (*range(value.ndim - 2), value.ndim - 1, value.ndim - 2)
    return reader.add(op, "transpose", [reader.input(value)], attrs={"perm": perm})


def _resize(reader: Transcript, op: Operation) -> dict[str, Any]:
    attrs = op.attrs()
    mode, corners = attrs["interp_method"], attrs["align_corners"]
    if (mode == "nearest" and corners) or (mode == "bilinear" and not corners and attrs["align_mode"]):
        raise Unsupported("use bilinear with align_mode=0, or nearest without align_corners")
    fields = {"mode": mode, "align_corners": corners}
    if attrs["scale"]:
        if not corners and any(factor % 1 for factor in attrs["scale"]):
            # Paddle then steps by the factor, and runtimes by the ratio of the rounded sizes.
            raise Unsupported("a fractional scale_factor needs bilinear with align_corners=True")
        return {**fields, "factor": tuple(attrs["scale"])}
    given = [value for value in op.operands_source()[1:] if value.initialized()]
    size = evaluate(given[0]) if given else [attrs["out_h"], attrs["out_w"]]
    like = _tensor_of_size(reader, size)
    return {**fields, "like": like} if like else {**fields, "size": tuple(op.result(0).shape[2:])}


def _reshape(reader: Transcript, op: Operation) -> dict[str, Any]:
    x, target = op.operand_source(0), evaluate(op.operand_source(1))
    like = _tensor_of_size(reader, target[2:]) if len(target) == 4 else None
    shape = [0]  # a Graph never mixes the images of a batch
    for side in target[1 : 2 if like else None]:
        shape.append(side.tensor.shape[side.axis] if isinstance(side, Side) else int(side))
    sizes = {math.prod(value.shape[1:]) for value in (x, op.result(0)) if min(value.shape[1:], default=1) > 0}
    if len(sizes) > 1:
        raise Unsupported("it changes the batch axis")
    return {"shape": tuple(shape), "like": like}


def _tensor_of_size(reader: Transcript, size: Sequence[float | Side]) -> str | None:
    """The tensor whose height and width these are, so that the Graph holds for any image size."""
    height, width = size
    if not isinstance(height, Side) and not isinstance(width, Side):
        return reader.first_of_size((int(height), int(width))) if min(height, width) > 0 else None
    if isinstance(height, Side) and isinstance(width, Side) and (height.axis, width.axis) == (2, 3):
        return reader.input(height.tensor)
    raise Unsupported("its size is not one tensor's height and width")
