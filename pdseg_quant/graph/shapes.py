"""The shape of every tensor, for a given input size."""

from __future__ import annotations

import math

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Node

Shape = tuple[int, ...]


def infer_shapes(graph: Graph, size: tuple[int, int], batch: int = 1) -> dict[str, Shape]:
    """Shapes for images of `size` (width, height). Refuses a size that the network cannot take."""
    width, height = size
    shapes: dict[str, Shape] = {INPUT: (batch, graph.channels, height, width)}
    for node in graph.nodes:
        try:
            shapes[node.name] = node_shape(graph, node, shapes)
        except ValueError as problem:
            raise UserError(
                f"The network cannot take {width}x{height} images: at '{node.name}', {problem}. "
                "Choose a larger size, or one that is a multiple of the network's stride."
            ) from None
    return shapes


def node_shape(graph: Graph, node: Node, shapes: dict[str, Shape]) -> Shape:
    shape = _result(graph, node, shapes)
    if min(shape) < 1:
        raise ValueError("no pixels are left")
    return shape


def _result(graph: Graph, node: Node, shapes: dict[str, Shape]) -> Shape:
    inputs = [shapes[name] for name in node.inputs]
    x, attrs = inputs[0], node.attrs
    match node.op:
        case "conv":
            filters, _, *kernel = graph.param(node, "weight").shape
            return (x[0], filters, *_windows(x, tuple(kernel), node))
        case "conv_transpose":
            _, filters, *kernel = graph.param(node, "weight").shape
            return (x[0], filters, *(_spread(x[2 + axis], kernel[axis], node, axis) for axis in (0, 1)))
        case "linear":
            features, results = graph.param(node, "weight").shape
            if x[-1] != features:
                raise ValueError(f"{x[-1]} features arrive where {features} are expected")
            return (*x[:-1], results)
        case "max_pool" | "avg_pool":
            return (*x[:2], *_windows(x, attrs["kernel"], node))
        case "adaptive_avg_pool":
            return (*x[:2], *attrs["bins"])
        case "resize":
            if node.like:
                return (*x[:2], *shapes[node.like][2:])
            if "size" in attrs:
                return (*x[:2], *attrs["size"])
            return (
                *x[:2],
                *(int(side * factor) for side, factor in zip(x[2:], attrs["factor"], strict=True)),
            )
        case "reshape":
            return _reshaped(x, (*attrs["shape"], *(shapes[node.like][2:] if node.like else ())))
        case "transpose":
            return tuple(x[axis] for axis in attrs["perm"])
        case "add" | "mul":
            return np.broadcast_shapes(*inputs)
        case "matmul":
            return (*x[:-1], inputs[1][-1])
        case "concat":
            axis = attrs["axis"]
            if len({shape[:axis] + shape[axis + 1 :] for shape in inputs}) > 1:
                raise ValueError(f"tensors of shapes {inputs} cannot be joined")
            return (*x[:axis], sum(shape[axis] for shape in inputs), *x[axis + 1 :])
    return x


def _windows(x: Shape, kernel: Shape, node: Node) -> Shape:
    attrs = node.attrs
    whole = math.ceil if attrs.get("ceil_mode") else math.floor
    counts = []
    for axis in (0, 1):
        reach = attrs.get("dilations", (1, 1))[axis] * (kernel[axis] - 1) + 1
        padded = x[2 + axis] + attrs["pads"][axis] + attrs["pads"][axis + 2]
        counts.append(whole((padded - reach) / attrs["strides"][axis]) + 1)
    return tuple(counts)


def _spread(side: int, kernel: int, node: Node, axis: int) -> int:
    attrs = node.attrs
    reach = attrs["dilations"][axis] * (kernel - 1) + 1
    trimmed = attrs["pads"][axis] + attrs["pads"][axis + 2]
    return (side - 1) * attrs["strides"][axis] + reach - trimmed + attrs["output_padding"][axis]


def _reshaped(x: Shape, target: Shape) -> Shape:
    sides = [x[axis] if side == 0 else side for axis, side in enumerate(target)]
    if -1 in sides:
        sides[sides.index(-1)] = math.prod(x) // -math.prod(sides)
    if math.prod(sides) != math.prod(x):
        raise ValueError(f"a tensor of shape {x} cannot be reshaped to {target}")
    return tuple(sides)
