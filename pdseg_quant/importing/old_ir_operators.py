"""The ONNX equals of the ops of Paddle's old IR. Each function gives None for an op that it does not know."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from pdseg_quant.importing.old_ir_op import TYPES, OldOp

_PLAIN = {"relu": "Relu", "sigmoid": "Sigmoid", "hard_swish": "HardSwish", "assign": "Identity"}
_ELEMENTWISE = {f"elementwise_{kind.lower()}": kind for kind in ("Add", "Sub", "Mul", "Div", "Max", "Min")}
_ELEMENTWISE["elementwise_floordiv"] = "Div"
_TRANSPOSES = ("trans_x", "trans_y", "transpose_X", "transpose_Y")


def restate(op: OldOp) -> str | None:
    if "NHWC" in (op.attrs.get("data_format"), op.attrs.get("data_layout")):
        return None
    x = op.input("Input", "X")
    return _layer(op, x) or _arithmetic(op, x) or _resampling(op, x) or _shaping(op, x)


def _layer(op: OldOp, x: str) -> str | None:
    attrs = op.attrs
    match op.kind:
        case "conv2d" | "depthwise_conv2d" | "conv2d_transpose" if not attrs.get("output_size"):
            window = _window(op) | {"dilations": attrs["dilations"], "group": attrs["groups"]}
            if attrs.get("output_padding"):
                window["output_padding"] = attrs["output_padding"]
            kind = "ConvTranspose" if op.kind == "conv2d_transpose" else "Conv"
            return op.layer(kind, x, "Filter", "Bias", **window)
        case "batch_norm":
            slots = ("Scale", "Bias", "Mean", "Variance")
            return op.layer("BatchNormalization", x, *slots, epsilon=attrs["epsilon"])
        case "group_norm":
            settings = {"epsilon": attrs["epsilon"], "num_groups": attrs["groups"]}
            return op.layer("GroupNormalization", x, "Scale", "Bias", **settings)
        case "mul" if attrs.get("x_num_col_dims", 1) == 1:
            return op.layer("MatMul", op.node("Flatten", x), "Y")
        case "matmul" | "matmul_v2" if attrs.get("alpha", 1) == 1 and not any(map(attrs.get, _TRANSPOSES)):
            return op.layer("MatMul", x, "Y")
    return None


def _arithmetic(op: OldOp, x: str) -> str | None:
    attrs = op.attrs
    match op.kind:
        case kind if kind in _PLAIN:
            return op.node(_PLAIN[kind], x)
        case kind if kind in _ELEMENTWISE:
            y, axis = op.input("Y"), attrs.get("axis", -1)  # where Y's axes start among X's
            if axis >= 0 and (missing := len(op.declared("X").dims) - len(op.declared("Y").dims) - axis) > 0:
                y = op.node("Unsqueeze", y, np.arange(-missing, 0))
            return op.node(_ELEMENTWISE[kind], x, y)
        case "relu6":
            return op.node("Clip", x, np.float32(0), np.float32(attrs.get("threshold", 6)))
        case "hard_sigmoid":
            return op.node("HardSigmoid", x, alpha=attrs["slope"], beta=attrs["offset"])
        case "swish" | "silu" if attrs.get("beta", 1) == 1:
            return op.node("Mul", x, op.node("Sigmoid", x))
        case "softmax":
            return op.node("Softmax", x, axis=attrs.get("axis", -1))
        case "scale" if "ScaleTensor" not in op.slots:
            scale, bias = attrs["scale"], attrs["bias"]
            return _scaled(op, x, scale, bias if attrs.get("bias_after_scale", True) else bias * scale)
        case "dropout":
            keeps_scale = attrs.get("dropout_implementation") == "upscale_in_train"
            return _scaled(op, x, 1 if keeps_scale else 1 - attrs["dropout_prob"], 0)
    return None


def _scaled(op: OldOp, x: str, scale: float, bias: float) -> str:
    own_type = TYPES.get(op.declared("X").data_type, TensorProto.FLOAT)
    for kind, number, neutral in (("Mul", scale, 1), ("Add", bias, 0)):
        if number != neutral:
            x = op.node(kind, x, op.node("Cast", np.array(number), to=own_type))
    return x


def _resampling(op: OldOp, x: str) -> str | None:
    attrs = op.attrs
    match op.kind:
        case "pool2d" if attrs.get("global_pooling") or attrs.get("adaptive"):
            bins = (1, 1) if attrs.get("global_pooling") else attrs["ksize"]
            return op.node("AdaptivePool", x, bins=bins) if attrs["pooling_type"] == "avg" else None
        case "pool2d":
            window = _window(op) | {"kernel_shape": attrs["ksize"], "ceil_mode": attrs.get("ceil_mode", 0)}
            if attrs["pooling_type"] == "max":
                return op.node("MaxPool", x, **window)
            return op.node("AveragePool", x, count_include_pad=not attrs.get("exclusive", True), **window)
        case "reduce_mean" if not attrs.get("reduce_all"):
            return op.node("ReduceMean", x, np.array(attrs["dim"]), keepdims=attrs["keep_dim"])
        case "bilinear_interp" | "bilinear_interp_v2" | "nearest_interp" | "nearest_interp_v2":
            return op.node("Resize", x, "", *_scales_and_size(op), **_sampling(op))
    return None


def _window(op: OldOp) -> dict[str, Any]:
    strides, pads = op.attrs["strides"], op.attrs["paddings"]
    if (algorithm := op.attrs.get("padding_algorithm")) in ("SAME", "VALID"):
        return {"strides": strides, "auto_pad": algorithm}
    top, bottom, left, right = pads if len(pads) == 4 else (pads[0], pads[0], pads[1], pads[1])
    return {"strides": strides, "pads": (top, left, bottom, right)}


def _sampling(op: OldOp) -> dict[str, str]:
    mode = "nearest" if op.kind.startswith("nearest") else "linear"
    coordinates, rounding = "asymmetric", "floor"
    if op.attrs.get("align_corners", True):
        coordinates, rounding = "align_corners", "round_prefer_ceil"
    elif mode == "linear" and op.attrs.get("align_mode", 1) == 0:
        coordinates = "half_pixel"
    return {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}


def _scales_and_size(op: OldOp) -> tuple[str, str | np.ndarray]:
    if size := _vector(op, "SizeTensor") or _vector(op, "OutSize"):
        return "", size
    scale = np.array(op.attrs.get("scale", 0), np.float32)
    if "Scale" in op.slots or (scale > 0).any():
        return op.node("Expand", op.input("Scale") or scale, np.array([2])), ""
    return "", np.array([op.attrs["out_h"], op.attrs["out_w"]])


def _shaping(op: OldOp, x: str) -> str | None:
    attrs = op.attrs
    match op.kind:
        case "concat" if "AxisTensor" not in op.slots:
            return op.node("Concat", *op.inputs("X"), axis=attrs["axis"])
        case "transpose2":
            return op.node("Transpose", x, perm=attrs["axis"])
        case "reshape2":
            given = _vector(op, "ShapeTensor") or _vector(op, "Shape")
            return op.node("Reshape", x, given or np.array(attrs["shape"]))
        case "flatten2":
            return op.node("Flatten", x, axis=attrs["axis"])
        case "flatten_contiguous_range" if attrs["stop_axis"] in (-1, len(op.declared("X").dims) - 1):
            return op.node("Reshape", x, np.array([0] * attrs["start_axis"] + [-1]))
        case "squeeze2" | "unsqueeze2" if attrs["axes"]:
            return op.node(op.kind[:-1].capitalize(), x, np.array(attrs["axes"]))
        case "shape":
            return op.node("Shape", x)
        case "slice" if len(op.slots) == 1:
            return op.node("Slice", x, *(np.array(attrs[name]) for name in ("starts", "ends", "axes")))
        case "cast" if attrs["out_dtype"] in TYPES:
            return op.node("Cast", x, to=TYPES[attrs["out_dtype"]])
        case "fill_constant" if not op.slots and attrs["dtype"] in TYPES:
            value = np.full(attrs["shape"], float(attrs.get("str_value") or attrs["value"]))
            return op.node("Cast", value, to=TYPES[attrs["dtype"]])
    return None


def _vector(op: OldOp, slot: str) -> str | None:
    """The integers of all the tensors in a slot, if it has any."""
    parts = [op.node("Cast", part, to=TensorProto.INT64) for part in op.inputs(slot)]
    flat = [op.node("Reshape", part, np.array([-1])) for part in parts]
    return op.node("Concat", *flat, axis=0) if flat else None
