"""ONNX's convolutions, pools, matrix products and norms as Graph nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import Expr, Shape, UnknownSize, largest
from pdseg_quant.importing.onnx.constants import Unknown, example_of
from pdseg_quant.importing.onnx.freeing import operands
from pdseg_quant.importing.onnx.step import Step, Tensor, follows_size
from pdseg_quant.importing.refusals import Unsupported

_EPSILON = 1e-5


def _same_padding(side: Any, stride: int, reach: int) -> Any:
    """On one axis. `largest` is left out where it cannot matter, as it nests from layer to layer."""
    total = (side - 1) // stride * stride + reach - side
    return total if reach >= stride else 0 if reach == 1 else largest(total, 0)


class _Window:
    """The geometry of a convolution or a pool. One on a line is read as one on an image of a single row."""

    def __init__(self, step: Step, kernel: Sequence[int]) -> None:
        rank, attrs = len(step.shape) - 2, step.attrs
        if rank not in (1, 2) or batch_axis(step.shape) not in (0, None):
            raise Unsupported("it does not slide over images or lines")
        self._step, self._row = step, (1,) * (2 - rank)
        self.x = step.reshape(step.x, (*step.shape[:2], *self._row, *step.shape[2:]))
        self.kernel = (*self._row, *kernel)
        self.strides, self.dilations = (
            (*self._row, *attrs.get(n, [1] * rank)) for n in ("strides", "dilations")
        )
        self.pads = self.flat(attrs.get("pads", [0] * 2 * rank)[:rank]) + self.flat(
            attrs.get("pads", [0] * 2 * rank)[rank:]
        )
        self.sides = step.draft.shapes[self.x][2:]
        self.reach = [
            dilation * (side - 1) + 1 for side, dilation in zip(self.kernel, self.dilations, strict=True)
        ]
        self.same = attrs.get("auto_pad", "").startswith("SAME")
        if self.same and step.kind != "ConvTranspose":
            self.spread([*map(_same_padding, self.sides, self.strides, self.reach)])

    def flat(self, sides: Sequence[int]) -> Shape:
        return (0,) * len(self._row) + tuple(sides)

    def spread(self, totals: Sequence[Any]) -> None:
        """Share each axis's padding between its ends."""
        halves = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
        self.pads = sum(halves if self._step.attrs.get("auto_pad") == "SAME_UPPER" else halves[::-1], ())

    def pad_first(self, mode: str) -> None:
        """Make the padding a node of its own."""
        if follows_size(self.pads) and self._step.reading.one_size and not self._step.reading.may_guess:
            raise UnknownSize("its padding is constant at the one size that the file takes")
        self.x = self._step.helper(
            "pad", self.x, before=(0, 0, *self.pads[:2]), after=(0, 0, *self.pads[2:]), mode=mode
        )
        self.pads = (0, 0, 0, 0)

    def add(self, op: str, **attrs: Any) -> str:
        result = self._step.add(op, self.x, strides=self.strides, pads=self.pads, **attrs)
        shape = self._step.draft.shapes[result]
        return self._step.reshape(result, shape[:2] + shape[2 + len(self._row) :])


def conv(step: Step) -> str:
    weights = step.weights("weight", "bias")
    window = _Window(step, weights["weight"].shape[2:])
    weights["weight"] = weights["weight"].reshape(*weights["weight"].shape[:2], *window.kernel)
    if follows_size(window.pads):
        window.pad_first("zeros")
    return window.add("conv", weights=weights, dilations=window.dilations, groups=step.attrs.get("group", 1))


def conv_transpose(step: Step) -> str:
    weights, groups = step.weights("weight", "bias"), step.attrs.get("group", 1)
    window = _Window(step, weights["weight"].shape[2:])
    weights["weight"] = weights["weight"].reshape(*weights["weight"].shape[:2], *window.kernel)
    extra = window.flat(step.attrs.get("output_padding", [0] * (len(step.shape) - 2)))
    if window.same or "output_shape" in step.attrs:
        wanted = [side * stride for side, stride in zip(window.sides, window.strides, strict=True)]
        given = step.attrs.get("output_shape", [])[2 - len(step.shape) :]
        wanted[2 - len(given) :] = given
        sides = zip(window.sides, window.strides, window.reach, extra, wanted, strict=True)
        window.spread(
            [(side - 1) * stride + reach + more - size for side, stride, reach, more, size in sides]
        )
    if min(window.pads) < 0 or any(
        more >= stride for more, stride in zip(extra, window.strides, strict=True)
    ):
        raise Unsupported("its output is larger than its strides make it")
    attrs = {"weights": weights, "dilations": window.dilations, "output_padding": extra}
    return (
        window.add("grouped_conv_transpose", groups=groups, **attrs)
        if groups > 1
        else window.add("conv_transpose", **attrs)
    )


def pool(step: Step) -> str:
    window, ceil_mode = _Window(step, step.attrs["kernel_shape"]), bool(step.attrs.get("ceil_mode"))
    exclusive = not step.attrs.get("count_include_pad")
    if window.dilations != (1, 1):
        raise Unsupported("it is dilated")
    if (
        step.reading.one_size
        and follows_size(window.sides)
        and step.reading.at_example(window.sides) == window.kernel
        and not any(window.pads)
    ):
        step.assumes_size()
        return (global_average if step.kind == "AveragePool" else global_max)(step)
    if step.kind == "AveragePool" and not exclusive and window.pads[:2] != window.pads[2:]:
        window.pad_first("zeros")  # Paddle 3.3 miscounts such windows
    elif follows_size(window.pads):
        if step.kind == "AveragePool":
            raise UnknownSize("its padding follows the image's size")
        window.pad_first("edge")
    # Runtimes differ on a last window that would start in the padding.
    ends = zip(window.pads[2:], window.strides, window.kernel, strict=True)
    if ceil_mode and any(pad + stride > kernel for pad, stride, kernel in ends):
        raise Unsupported("with ceil_mode, its last window may lie in the padding")
    if step.kind == "MaxPool":
        return window.add("max_pool", kernel=window.kernel, ceil_mode=ceil_mode)
    return window.add(
        "avg_pool", kernel=window.kernel, ceil_mode=ceil_mode, exclusive=exclusive or not any(window.pads)
    )


def global_average(step: Step) -> str:
    return step.add("reduce_mean", axes=tuple(map(step.axis, range(2, len(step.shape)))))


def global_max(step: Step) -> str:
    return step.add("reduce_max", axes=tuple(map(step.axis, range(2, len(step.shape)))))


def gemm(step: Step) -> str:
    attrs = step.attrs
    x = step.helper("transpose", perm=(1, 0)) if attrs.get("transA") else step.x
    step.axis(1, x)
    weights = step.weights("weight", "bias")
    weights["weight"] = attrs.get("alpha", 1) * (
        weights["weight"].T if attrs.get("transB") else weights["weight"]
    )
    if "bias" in weights:
        if weights["bias"].size != np.atleast_1d(weights["bias"]).shape[-1]:
            raise Unsupported("its bias differs from row to row")
        weights["bias"] = attrs.get("beta", 1) * np.broadcast_to(
            weights["bias"].ravel(), weights["weight"].shape[1]
        )
    return step.add("linear", x, weights=weights)


def matmul(step: Step) -> str:
    if bins := _bins_of_our_pool(step):
        return step.add("adaptive_avg_pool", bins[0], bins=bins[1])
    step.axis(-1)
    if not step.is_tensor(1) and step.constant(1).ndim == 2 and len(step.shape) > 1:
        return step.add("linear", weights=step.weights("weight"))
    if min(len(step.draft.shapes[step.tensor(index)]) for index in (0, 1)) < 2:
        raise Unsupported("it multiplies a vector")
    step.axis(-2, step.tensor(1))
    return step.add("matmul", *operands(step, keep_last=2))


def _bins_of_our_pool(step: Step) -> tuple[str, Shape] | None:
    """Our own writer pools into several bins as rows @ (x @ columns), both computed from the image's size."""
    reading = step.reading
    inner = reading.producers.get(step.node.input[1])
    if inner is None or inner.name != f"{step.node.name}:MatMul":
        return None
    x, rows, columns = (reading.values[name] for name in (inner.input[0], step.node.input[0], inner.input[1]))
    if not isinstance(x, Tensor) or isinstance(rows, Tensor) or isinstance(columns, Tensor):
        return None
    down, across = (example_of(each, reading.example).shape for each in (rows, columns))
    return x.name, (down[-2], across[-1])


def is_half_of_our_pool(step: Step) -> bool:
    return (
        step.kind == "MatMul" and step.node.name.endswith(":MatMul") and isinstance(step.inputs[1], Unknown)
    )


def einsum(step: Step) -> str:
    """Of two operands, as a matrix product between transposes."""
    terms, _, wanted = step.attrs["equation"].replace(" ", "").partition("->")
    if terms.count(",") != 1 or "." in terms or not wanted:
        raise Unsupported("it must have two operands, a stated result and no ellipsis")
    left, right = terms.split(",")
    shared = [letter for letter in left if letter in right]
    stacked, summed = ([each for each in shared if (each in wanted) == kept] for kept in (True, False))
    rows, columns = ([each for each in term if each not in shared] for term in (left, right))
    if any(len(set(term)) < len(term) for term in (left, right)) or {*stacked, *rows, *columns} != {*wanted}:
        raise Unsupported("it takes a diagonal, or sums one operand alone")
    matrices, sides = [], dict[str, Any]()
    for index, (term, groups) in enumerate(((left, (rows, summed)), (right, (summed, columns)))):
        x = step.tensor(index)
        own = dict(zip(term, step.draft.shapes[x], strict=True))
        for letter in summed:
            step.axis(term.index(letter), x)
        sides |= {letter: side for letter, side in own.items() if sides.get(letter, 1) == 1}
        x = step.helper("transpose", x, perm=tuple(map(term.index, [*stacked, *groups[0], *groups[1]])))
        joined = (math.prod(own[letter] for letter in group) for group in groups)
        matrices.append(step.reshape(x, (*(own[letter] for letter in stacked), *joined)))
    order = [*stacked, *rows, *columns]
    product = step.reshape(step.add("matmul", *matrices), tuple(sides[letter] for letter in order))
    return step.helper("transpose", product, perm=tuple(map(order.index, wanted)))


def batch_norm(step: Step) -> str:
    if step.attrs.get("training_mode"):
        raise Unsupported("it takes its statistics from the batch")
    if step.is_tensor(3):
        return _norm_by_given_statistics(step)
    step.axis(1)
    weights = step.weights("scale", "offset", "mean", "variance")
    return step.add("batch_norm", weights=weights, epsilon=step.attrs.get("epsilon", _EPSILON), momentum=None)


def _norm_by_given_statistics(step: Step) -> str:
    """tf2onnx writes a layer norm so, with a channel for each token."""
    shape, vectors = step.shape, []
    for vector in map(step.tensor, range(1, 5)):
        sides = (1, shape[1]) if step.draft.shapes[vector] == shape[1:2] else shape[:2]
        vectors.append(step.reshape(vector, sides + (1,) * (len(shape) - 2)))
    scale, offset, mean, variance = vectors
    deviation = step.helper(
        "sqrt", step.helper("scale", variance, scale=1.0, bias=step.attrs.get("epsilon", _EPSILON))
    )
    gain = step.helper("div", scale, deviation)
    return step.add("add", step.helper("mul", step.helper("sub", step.x, mean), gain), offset)


def group_norm(step: Step) -> str:
    channels, given = step.shape[1], step.weights("scale", "offset")
    if batch_axis(step.shape) or isinstance(channels, Expr):
        raise Unsupported("its channels are not axis 1")
    given = {"scale": np.ones(1), "offset": np.zeros(1)} | given
    # Before opset 21 there was a value for each group.
    weights = {role: vector.repeat(channels // len(vector)) for role, vector in given.items()}
    epsilon, groups = step.attrs.get("epsilon", _EPSILON), step.attrs.get("num_groups", channels)
    return step.add("group_norm", weights=weights, epsilon=epsilon, groups=groups)


def layer_norm(step: Step) -> str:
    axis = step.attrs.get("axis", -1) % len(step.shape)
    sides = [step.shape[step.axis(each)] for each in range(axis, len(step.shape))]
    given = {"scale": np.ones(()), "offset": np.zeros(())} | step.weights("scale", "offset")
    if not axis:
        raise Unsupported("it spans every axis")
    if follows_size((*sides,)):
        raise UnknownSize("it normalizes over the image's sides")
    if any(array.ndim > len(sides) for array in given.values()):
        raise Unsupported("its scale varies along other axes")
    weights = {role: np.broadcast_to(array, sides) for role, array in given.items()}
    return step.add("layer_norm", weights=weights, epsilon=step.attrs.get("epsilon", _EPSILON), axis=axis)


LAYERS: dict[str, Callable[[Step], str]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "MaxPool": pool,
    "AveragePool": pool,
    "GlobalAveragePool": global_average,
    "GlobalMaxPool": global_max,
    "AdaptivePool": lambda step: step.add("adaptive_avg_pool", bins=tuple(step.attrs["bins"])),  # Paddle's
    "Gemm": gemm,
    "MatMul": matmul,
    "Einsum": einsum,
    "BatchNormalization": batch_norm,
    "InstanceNormalization": group_norm,
    "GroupNormalization": group_norm,
    "LayerNormalization": layer_norm,
}
