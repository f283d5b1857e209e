"""Activations, sums, products and copies, which pass over memory in the order in which it is stored."""

from __future__ import annotations

from functools import reduce

import numpy as np

from pdseg_quant.paddle_api.running import new_array
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Layout, new_images, primitive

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
    """A ReLU makes 0 of a NaN, so one shows in the gradients of the layers before it, not in the loss."""
    y, (algorithm, _, numbers), flat = new_images(x.shape), ACTIVATIONS[name], Layout((x.size,), (4,))
    primitive("eltwise_forward", onednn.TRAINING, algorithm, flat, flat, *numbers)({Arg.SRC: x, Arg.DST: y})
    return y


def activation_gradient(kept: np.ndarray, dy: np.ndarray, *, name: str) -> np.ndarray:
    """`kept` is what Paddle keeps for it: a hard-swish's input, or another's result."""
    dx, (_, algorithm, numbers), flat = new_images(dy.shape), ACTIVATIONS[name], Layout((dy.size,), (4,))
    forward = primitive("eltwise_forward", onednn.TRAINING, algorithm, flat, flat, *numbers)
    backward = primitive("eltwise_backward", algorithm, flat, flat, flat, *numbers, forward)
    backward({Arg.SRC if name == "hardswish" else Arg.DST: kept, Arg.DIFF_DST: dy, Arg.DIFF_SRC: dx})
    return dx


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
