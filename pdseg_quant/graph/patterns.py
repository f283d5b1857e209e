"""Rules that find an activation, a norm or a resize which an exporter has spelt out in simpler operators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pdseg_quant.graph.core import Node
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.graph.operators import OPERATORS

_ACTIVATIONS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("relu", {}),
    ("relu6", {}),
    ("hard_swish", {}),
    ("hard_sigmoid", {"slope": 1 / 6, "offset": 0.5}),
    ("hard_sigmoid", {"slope": 0.2, "offset": 0.5}),
    ("hard_sigmoid", {"slope": 1.0, "offset": 0.0}),
    ("gelu", {"approximate": False}),
    ("gelu", {"approximate": True}),
)
_MOST_NODES = 9  # GELU by tanh, with its cube as two products
_POINTS = np.concatenate([np.linspace(-8, 8, 97), *(sign * np.geomspace(1e-3, 1e30, 34) for sign in (1, -1))])


def find_activation(draft: Draft, node: Node) -> Node | None:
    """Exporters order the arithmetic of GELU or hard-swish in many ways, so its values identify it."""
    if node.op not in ("mul", "scale", "clip"):
        return None
    for x in reversed([*dict.fromkeys(_ancestors(draft, node, _MOST_NODES))]):
        with np.errstate(all="ignore"):
            found = _as_function_of(draft, node, x, _MOST_NODES)
        for index, (op, attrs) in enumerate(_ACTIVATIONS if found is not None else ()):
            if _alike(found, _values(index), 0.0 if (node.op, node.inputs) == ("clip", (x,)) else 2e-5):
                return replace(node, op=op, inputs=(x,), attrs=attrs)
    return None


def _alike(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """A small floor, as before a division, is no rounding error. So zero has to stay zero."""
    keeps_zero = not found[(_POINTS == 0) & (expected == 0)].any()
    return keeps_zero and np.allclose(found, expected, tolerance, tolerance)


@cache
def _values(index: int) -> np.ndarray:
    op, attrs = _ACTIVATIONS[index]
    formula = OPERATORS[op].formula
    assert formula
    return formula(_POINTS, **attrs)


def _ancestors(draft: Draft, node: Node, depth: int) -> Iterator[str]:
    """The tensors that reach `node` through elementwise operators alone."""
    for name in dict.fromkeys(node.inputs):
        yield name
        if depth and (source := draft.nodes.get(name)) and _is_arithmetic(source):
            yield from _ancestors(draft, source, depth - 1)


def _as_function_of(draft: Draft, node: Node | None, x: str, depth: int) -> Any:
    """The node's values when `x` is `_POINTS`. None if it also depends on something else."""
    if not depth or not node or not node.operator.formula or not _is_arithmetic(node):
        return None
    inputs = []
    for name in node.inputs:
        inputs.append(_POINTS if name == x else _as_function_of(draft, draft.nodes.get(name), x, depth - 1))
        if inputs[-1] is None:
            return None
    return node.operator.formula(*inputs, **node.attrs)


def _is_arithmetic(node: Node) -> bool:
    """An activation that is whole already ends the search: two ReLUs in a row stay two."""
    return node.operator.formula is not None and node.op not in ("relu", "hard_swish", "gelu")


def find_layer_norm(draft: Draft, node: Node) -> Node | None:
    """(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), over the last axes or an image's channels."""

    def source(of: Node | None, op: str, index: int = 0) -> Node | None:
        found = draft.nodes.get(of.inputs[index]) if of else None
        return found if found and found.op == op else None

    if node.op != "div":
        return None
    centred, shifted = source(node, "sub"), source(source(node, "sqrt", 1), "scale")
    mean, variance = source(centred, "reduce_mean", 1), source(shifted, "reduce_mean")
    square = source(variance, "power") or source(variance, "mul")
    if not (centred and mean and shifted and variance and square):
        return None
    squared = [source(square, "sub", index) for index in range(len(square.inputs))]
    axes, shape = mean.attrs["axes"], draft.shapes[node.name]
    if not (
        all(each and each.inputs == centred.inputs for each in squared)
        and (square.attrs.get("exponent", 2), shifted.attrs["scale"]) == (2, 1)
        and mean.inputs[0] == centred.inputs[0]
        and axes == variance.attrs["axes"]
        and all(isinstance(shape[axis], int) for axis in axes)
    ):
        return None
    sides, epsilon = [shape[axis] for axis in axes], shifted.attrs["bias"]
    affine = {"scale": np.ones(sides), "offset": np.zeros(sides)}
    if axes == tuple(range(axes[0], len(shape))):
        attrs = {"epsilon": epsilon, "axis": axes[0]}
        return draft.with_weights(replace(node, op="layer_norm", inputs=mean.inputs, attrs=attrs), affine)
    if (axes, len(shape)) != ((1,), 4):
        return None
    pixels = draft.add(f"{node.name}.pixels", "transpose", mean.inputs, perm=CHANNELS_LAST)
    norm = draft.add(f"{node.name}.norm", "layer_norm", [pixels], affine, epsilon=epsilon, axis=3)
    return replace(node, op="transpose", inputs=(norm,), attrs={"perm": CHANNELS_FIRST})


def find_group_norm(draft: Draft, node: Node) -> Node | None:
    """An instance norm between a reshape to [N, groups, rest] and a reshape back."""
    norm = draft.nodes.get(node.inputs[0]) if node.op == "reshape" else None
    grouped = draft.nodes.get(norm.inputs[0]) if norm and norm.op == "group_norm" else None
    if not norm or not grouped or grouped.op != "reshape":
        return None
    shape, groups = draft.shapes[node.name], norm.attrs["groups"]
    if (
        draft.shapes[grouped.inputs[0]] != shape
        or draft.shapes[norm.name][:2] != (shape[0], groups)
        or not isinstance(shape[1], int)
        or shape[1] % groups
        or any(key in draft.parameters for key in norm.params.values())
    ):
        return None
    weights = {role: draft.weights[key].repeat(shape[1] // groups) for role, key in norm.params.items()}
    return draft.with_weights(
        replace(node, op="group_norm", inputs=grouped.inputs, attrs=norm.attrs), weights
    )


def find_resize(draft: Draft, node: Node) -> Node | None:
    """Our own ONNX files resize the scores one axis at a time."""
    chain: list[Node] = []
    link: Node | None = node
    for op in ("reshape", "transpose", "resize", "transpose", "reshape", "resize", "reshape"):
        if link is None or link.op != op:
            return None
        chain.append(link)
        link = draft.nodes.get(link.inputs[0])
    before, after = draft.shapes[chain[-1].inputs[0]], draft.shapes[node.name]
    if len(before) != 4 or draft.shapes[chain[-1].name] != (1, math.prod(before[:3]), 1, before[3]):
        return None
    return replace(node, op="resize", inputs=chain[-1].inputs, attrs={**chain[2].attrs, "size": after[2:]})
