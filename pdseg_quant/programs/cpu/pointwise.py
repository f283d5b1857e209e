"""Activations, rounding, sums and products, which pass over memory in the order in which it is stored."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from pdseg_quant.paddle_api import new_array
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Layout, Then, layout, new_images, primitive

# By Paddle's name: the algorithm, that of the gradient, and the two numbers that both take.
ACTIVATIONS = {
    "relu": (Algorithm.RELU, Algorithm.RELU_BY_RESULT, (0.0, 0.0)),
    "relu6": (Algorithm.CLIP, Algorithm.CLIP_BY_RESULT, (0.0, 6.0)),
    "hardswish": (Algorithm.HARD_SWISH, Algorithm.HARD_SWISH, (1 / 6, 0.5)),
}


def channels_last(x: np.ndarray) -> np.ndarray:
    return onednn.copy(x, new_images(x.shape))


def channels_first(x: np.ndarray) -> np.ndarray:
    return onednn.copy(x, new_array(x.shape))


def activation(x: np.ndarray, *, name: str) -> np.ndarray:
    y, (algorithm, _, numbers), flat = _new_like(x), ACTIVATIONS[name], Layout((x.size,), (4,))
    primitive("eltwise_forward", onednn.TRAINING, algorithm, flat, flat, *numbers)({Arg.SRC: x, Arg.DST: y})
    return y


def activation_gradient(kept: np.ndarray, dy: np.ndarray, *, name: str) -> np.ndarray:
    """`kept` is what Paddle keeps for it: a hard-swish's input, or another's result."""
    dx, (_, algorithm, numbers), flat = _new_like(dy), ACTIVATIONS[name], Layout((dy.size,), (4,))
    forward = primitive("eltwise_forward", onednn.TRAINING, algorithm, flat, flat, *numbers)
    backward = primitive("eltwise_backward", algorithm, flat, flat, flat, *numbers, forward)
    backward({Arg.SRC if name == "hardswish" else Arg.DST: kept, Arg.DIFF_DST: dy, Arg.DIFF_SRC: dx})
    return dx


def largest(x: np.ndarray, *, magnitude: bool) -> np.ndarray:
    return np.asarray(np.maximum(x.max(), -x.min()) if magnitude else x.max())


def round_to_grid(x: np.ndarray, peak: np.ndarray, *, bits: int) -> np.ndarray:
    return _rounded(x, (1, 1, x.size), peak, bits)


def round_channels(weight: np.ndarray, *, bits: int, axis: int) -> np.ndarray:
    rows = weight.reshape(math.prod(weight.shape[:axis]), weight.shape[axis], -1)
    return _rounded(weight, rows.shape, np.maximum(rows.max((0, 2)), -rows.min((0, 2))), bits)


def add(*terms: np.ndarray) -> np.ndarray:
    total = new_images(np.broadcast_shapes(*(term.shape for term in terms)))
    return reduce(lambda so_far, term: np.add(so_far, term, out=total), terms)


def multiply(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.multiply(x, y, out=new_images(np.broadcast_shapes(x.shape, y.shape)))


def broadcast_gradient(*factors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The product of `factors`, summed over the axes along which a tensor of `shape` was repeated."""
    padded = (1,) * (4 - len(shape)) + shape
    kept = [axis for axis, length in enumerate(padded) if length != 1]
    operands = [each for factor in factors for each in (factor, range(4 - factor.ndim, 4))]
    return np.einsum(*operands, kept).reshape(shape)


def concat(*parts: np.ndarray) -> np.ndarray:
    batch, _, height, width = parts[0].shape
    return np.concatenate(parts, 1, out=new_images((batch, sum(x.shape[1] for x in parts), height, width)))


def take_channels(x: np.ndarray, *, start: int, stop: int) -> np.ndarray:
    return channels_last(x[:, start:stop])


def _new_like(x: np.ndarray) -> np.ndarray:
    return new_array(x.shape) if x.flags.c_contiguous else new_images(x.shape)


def _rounded(x: np.ndarray, shape: tuple[int, ...], peaks: np.ndarray, bits: int) -> np.ndarray:
    """`peaks` run along the middle axis of `shape`. The steps are Paddle's own, so the result is too."""
    y, high = _new_like(x), 2.0 ** (bits - 1) - 1
    shape = (
        shape[:2] if shape[2] == 1 else shape
    )  # oneDNN mistakes the channels when a last axis has length 1
    rows, peaks = layout(y.ravel("K").reshape(shape)), peaks.reshape((1, -1, 1)[: len(shape)])
    gains, highs = (
        high * (1 / np.where(peaks <= 1e-30, peaks + 1e-6, peaks)),
        np.full([1] * len(shape), high, np.float32),
    )
    then = (
        Then(Algorithm.ROUND),
        Then(Algorithm.CLIP, (-high - 1, high)),
        Then(Algorithm.MULTIPLY, operand=layout(peaks)),
        Then(Algorithm.DIVIDE, operand=layout(highs)),
    )
    rounding = primitive("binary", Algorithm.MULTIPLY, rows, layout(gains), rows, then=then)
    rounding(
        {Arg.SRC: x, Arg.SRC_1: gains, Arg.DST: y, onednn.operand_of(2): peaks, onednn.operand_of(3): highs}
    )
    return y
