"""From a Graph as a reader wrote it, one node for each of the source's, to the layers that it stands for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdseg_quant.graph import patterns
from pdseg_quant.graph.core import WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.draft import Draft, Rule, plain_target
from pdseg_quant.graph.grids import FLOAT_MAX
from pdseg_quant.graph.layout import sink_transpose

_EPSILON = 1e-5


def simplify(draft: Draft, outputs: Sequence[str]) -> Graph:
    for rule in RULES:
        outputs = draft.rewrite(rule, outputs)
    return draft.graph(outputs)


def join_moves(draft: Draft, node: Node) -> Node | str | None:
    """Two transposes or two reshapes are one. A node that changes nothing is none."""
    source, changed = draft.nodes.get(node.inputs[0]) if node.inputs else None, None
    if source and source.op == node.op == "transpose":
        perm = tuple(source.attrs["perm"][axis] for axis in node.attrs["perm"])
        node = changed = replace(node, inputs=source.inputs, attrs={"perm": perm})
    elif source and source.op == node.op == "reshape":
        target = plain_target(draft.shapes[source.inputs[0]], draft.shapes[node.name])
        node = changed = replace(node, inputs=source.inputs, attrs={"shape": target})
    return node.inputs[0] if _changes_nothing(draft, node) else changed


def _changes_nothing(draft: Draft, node: Node) -> bool:
    match node.op:
        case "transpose":
            return list(node.attrs["perm"]) == sorted(node.attrs["perm"])
        case "reshape" | "slice" | "expand" | "pad" | "concat":
            return draft.shapes[node.name] == draft.shapes[node.inputs[0]]
    return False


def fold_bias(draft: Draft, node: Node) -> str | None:
    """A constant for each channel, added to a layer that nothing else reads, is that layer's bias."""
    if node.op != "add" or not (operands := _tensor_and_constant(draft, node)):
        return None
    x, term, key = operands
    layer = draft.nodes.get(x)
    if not layer or layer.op not in WEIGHTED_OPS or "bias" in layer.params or not draft.only_read_once(x):
        return None
    vector = _along(term, draft.shapes[x], -1 if layer.op == "linear" else 1)
    if vector is None or (key in draft.parameters and draft.weights[key].shape != vector.shape):
        return None
    if key in draft.parameters:
        layer = replace(layer, params={**layer.params, "bias": key})
    else:
        layer = draft.with_weights(layer, {"bias": vector})
    return draft.put(replace(layer, origin=node.origin))


def inline_numbers(draft: Draft, node: Node) -> Node | None:
    """Arithmetic with one number is a scale or a clip."""
    operands = _tensor_and_constant(draft, node)
    if not operands or operands[1].size > 1 or operands[2] in draft.parameters:
        return None
    x, number = operands[0], float(operands[1].item())
    if node.op in ("maximum", "minimum"):
        limits = (number, FLOAT_MAX) if node.op == "maximum" else (-FLOAT_MAX, number)
        return replace(node, op="clip", inputs=(x,), attrs=dict(zip(("low", "high"), limits, strict=True)))
    affine = _as_affine(node, x, number)
    return affine and replace(node, op="scale", inputs=(x,), attrs={"scale": affine[0], "bias": affine[1]})


def join_scales(draft: Draft, node: Node) -> Node | str | None:
    if node.op != "scale":
        return None
    source = draft.nodes.get(node.inputs[0])
    if source and source.op == "scale" and draft.only_read_once(source.name):
        scale, bias = (source.attrs[name] * node.attrs["scale"] for name in ("scale", "bias"))
        node = replace(node, inputs=source.inputs, attrs={"scale": scale, "bias": bias + node.attrs["bias"]})
    return node.inputs[0] if node.attrs == {"scale": 1, "bias": 0} else node


def fold_affine(draft: Draft, node: Node) -> Node | str | None:
    """Arithmetic with a constant for each channel joins the norm or the linear layer before it.

    Failing that it becomes a batch norm with fixed statistics, which freezing folds into a convolution.
    """
    operands = _tensor_and_constant(draft, node)
    if not operands or operands[2] in draft.parameters:
        return None
    x, shape, source = operands[0], draft.shapes[node.name], draft.nodes.get(operands[0])
    if source and draft.only_read_once(x) and not any(k in draft.parameters for k in source.params.values()):
        axis = -1 if source.op in ("linear", "layer_norm") else 1
        roles = (
            _AFFINE_ROLES.get(source.op)
            if source.attrs.get("axis", len(shape) - 1) == len(shape) - 1
            else None
        )
        vector = _along(operands[1], shape, axis) if roles else None
        if roles and vector is not None and (affine := _as_affine(node, x, vector)):
            gain, shift = (draft.weights[source.params[r]] if r in source.params else 0 for r in roles)
            arrays = gain * affine[0], shift * affine[0] + affine[1] + np.zeros_like(vector)
            source = draft.with_weights(source, dict(zip(roles, arrays, strict=True)))
            return draft.put(replace(source, origin=node.origin))
    vector = _along(operands[1], shape, 1) if len(shape) in (2, 4) else None
    if vector is None or not np.isfinite(vector).all() or not (affine := _as_affine(node, x, vector)):
        return None
    values = *affine, 0, 1 - _EPSILON
    weights = {
        role: np.broadcast_to(value, vector.shape)
        for role, value in zip(("scale", "offset", "mean", "variance"), values, strict=True)
    }
    norm = replace(node, op="batch_norm", inputs=(x,), attrs={"epsilon": _EPSILON, "momentum": None})
    return draft.with_weights(norm, weights)


_AFFINE_ROLES = {"linear": ("weight", "bias")} | dict.fromkeys(
    ("batch_norm", "group_norm", "layer_norm"), ("scale", "offset")
)


def fold_pad(draft: Draft, node: Node) -> Node | None:
    """Zeros around an image are the padding of the convolution that reads it."""
    pad = draft.nodes.get(node.inputs[0]) if node.op == "conv" else None
    if not pad or pad.op != "pad" or pad.attrs["mode"] != "zeros":
        return None
    before, after = pad.attrs["before"], pad.attrs["after"]
    if before[:2] + after[:2] != (0,) * 4 or not all(isinstance(side, int) for side in before + after):
        return None
    pads = tuple(map(sum, zip(node.attrs["pads"], before[2:] + after[2:], strict=True)))
    return replace(node, inputs=pad.inputs, attrs={**node.attrs, "pads": pads})


def fold_scale(draft: Draft, node: Node) -> Node | None:
    """A scale between a hard-swish and a conv without padding joins the conv, so that both are integers."""
    scale = draft.nodes.get(node.inputs[0]) if node.op == "conv" and not any(node.attrs["pads"]) else None
    if not scale or scale.op != "scale" or any(key in draft.parameters for key in node.params.values()):
        return None
    source = draft.nodes.get(scale.inputs[0])
    if not source or source.op != "hard_swish" or not draft.only_read_once(scale.name):
        return None
    weight = draft.weights[node.params["weight"]].astype(float)
    bias = draft.weights[node.params["bias"]] if "bias" in node.params else 0
    arrays = {
        "weight": weight * scale.attrs["scale"],
        "bias": bias + scale.attrs["bias"] * weight.sum((1, 2, 3)),
    }
    return draft.with_weights(replace(node, inputs=scale.inputs), arrays)


def find_global_pool(draft: Draft, node: Node) -> Node | None:
    if node.op == "reduce_mean" and node.attrs["axes"] == (2, 3) and len(draft.shapes[node.name]) == 4:
        return replace(node, op="adaptive_avg_pool", attrs={"bins": (1, 1)})
    return None


def _tensor_and_constant(draft: Draft, node: Node) -> tuple[str, np.ndarray, str] | None:
    """Of a binary operator whose result has the tensor's shape: that tensor, the constant, and its key."""
    if not node.operator.formula or len(node.inputs) != 2:
        return None
    for x, name in (node.inputs, node.inputs[::-1]):
        other = draft.nodes.get(name)
        if other and other.op == "reshape":
            other = draft.nodes.get(other.inputs[0])
        if other and other.op == "constant" and draft.shapes[x] == draft.shapes[node.name]:
            key = other.params["value"]
            return x, draft.weights[key].reshape(draft.shapes[name]), key
    return None


def _along(constant: np.ndarray, shape: Sequence[Any], axis: int) -> np.ndarray | None:
    """The constant as a vector over that axis of the tensor, if it varies along no other."""
    sides = (1,) * (len(shape) - constant.ndim) + constant.shape
    if not isinstance(shape[axis], int) or sides[axis] != math.prod(sides):
        return None
    return np.broadcast_to(constant.ravel(), shape[axis])


def _as_affine(node: Node, x: str, constant: Any) -> tuple[Any, Any] | None:
    """(scale, bias), if the node is scale * x + bias."""
    match node.op, node.inputs[0] == x:
        case "add", _:
            return 1.0, constant
        case "mul", _:
            return constant, 0.0
        case "sub", first:
            return (1.0, -constant) if first else (-1.0, constant)
        case "div", True if np.all(constant):
            return 1 / constant, 0.0
    return None


RULES: tuple[Rule, ...] = (
    join_moves,
    fold_bias,
    inline_numbers,
    patterns.find_activation,
    patterns.find_layer_norm,
    patterns.find_group_norm,
    patterns.find_resize,
    sink_transpose,
    join_moves,
    fold_bias,
    join_scales,
    fold_affine,
    fold_pad,
    fold_scale,
    find_global_pool,
)
