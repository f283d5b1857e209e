"""Convolution, batch norm and pooling with their gradients, on images that have their channels last."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdseg_quant.paddle_api import new_array
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Chosen, Layout, layout, new_images, primitive

Pair = tuple[int, int]
_FIXED_STATISTICS, _SCALE_AND_SHIFT = 1, 6


class Window(NamedTuple):
    """In the order in which oneDNN takes it."""

    strides: Pair
    gaps: Pair  # dilation less one
    before: Pair  # padding
    after: Pair


def conv(x: np.ndarray, weight: np.ndarray, *, window: Window, groups: int, size: Pair) -> np.ndarray:
    y, weight = new_images((len(x), len(weight), *size)), _grouped(weight, groups)
    forward = _conv_forward(x, weight, y, window)
    forward({Arg.SRC: x, Arg.WEIGHTS: _packed(weight, forward), Arg.DST: y})
    return y


def conv_input_gradient(
    weight: np.ndarray, dy: np.ndarray, *, window: Window, groups: int, size: Pair
) -> np.ndarray:
    dx, weight = new_images((len(dy), weight.shape[1] * groups, *size)), _grouped(weight, groups)
    layouts = layout(dx), Layout(weight.shape), layout(dy)
    forward = _conv_forward(dx, weight, dy, window)
    backward = primitive(
        "convolution_backward_data", Algorithm.DIRECT_CONVOLUTION, *layouts, *window, forward
    )
    backward({Arg.DIFF_SRC: dx, Arg.WEIGHTS: _packed(weight, backward), Arg.DIFF_DST: dy})
    return dx


def conv_weight_gradient(
    x: np.ndarray, dy: np.ndarray, *, window: Window, groups: int, shape: tuple[int, ...]
) -> np.ndarray:
    gradient = _grouped(new_array(shape), groups)
    layouts = layout(x), Layout(gradient.shape), None, layout(dy)
    forward = _conv_forward(x, gradient, dy, window)
    backward = primitive(
        "convolution_backward_weights", Algorithm.DIRECT_CONVOLUTION, *layouts, *window, forward
    )
    packed = new_array([backward.floats(Arg.DIFF_WEIGHTS)])
    backward({Arg.SRC: x, Arg.DIFF_WEIGHTS: packed, Arg.DIFF_DST: dy})
    unpack = primitive("reorder", Chosen(backward, Arg.DIFF_WEIGHTS), layout(gradient))
    unpack({Arg.SRC: packed, Arg.DST: gradient})
    return gradient.reshape(shape)


def batch_norm(
    x: np.ndarray, *params: np.ndarray, epsilon: float, momentum: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result, and the mean and variance used. With a momentum, the running ones are moved in place."""
    *running, scale, offset = params
    y, (mean, variance) = new_images(x.shape), (each.copy() for each in running)
    statistics = {Arg.MEAN: mean, Arg.VARIANCE: variance, Arg.SCALE: scale, Arg.SHIFT: offset}
    _norm_forward(x, epsilon, momentum is None)({Arg.SRC: x, Arg.DST: y, **statistics})
    if momentum is not None:
        for average, batch in zip(running, (mean, variance), strict=True):
            average[:] = average * momentum + batch * (1 - momentum)
    return y, mean, variance


def batch_norm_gradients(
    x: np.ndarray,
    scale: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    dy: np.ndarray,
    *,
    epsilon: float,
    fixed: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    dx, dscale, doffset = new_images(x.shape), new_array(scale.shape), new_array(scale.shape)
    options = epsilon, _SCALE_AND_SHIFT | fixed * _FIXED_STATISTICS, _norm_forward(x, epsilon, fixed)
    backward = primitive("batch_normalization_backward", onednn.BACKWARD, *[layout(x)] * 3, *options)
    given = {Arg.SRC: x, Arg.MEAN: mean, Arg.VARIANCE: variance, Arg.SCALE: scale, Arg.DIFF_DST: dy}
    backward({**given, Arg.DIFF_SRC: dx, Arg.DIFF_SCALE: dscale, Arg.DIFF_SHIFT: doffset})
    return dx, dscale, doffset


def max_pool(x: np.ndarray, *, window: Window, sides: Pair, size: Pair) -> tuple[np.ndarray, np.ndarray]:
    """The result, and oneDNN's record of where each maximum was."""
    y = new_images((*x.shape[:2], *size))
    forward = _pool_forward(x, y, window, sides)
    places = new_array([forward.floats(Arg.WORKSPACE)])
    forward({Arg.SRC: x, Arg.DST: y, Arg.WORKSPACE: places})
    return y, places


def max_pool_gradient(
    places: np.ndarray, dy: np.ndarray, *, window: Window, sides: Pair, size: Pair
) -> np.ndarray:
    dx = new_images((*dy.shape[:2], *size))
    options = window.strides, sides, *window[1:], _pool_forward(dx, dy, window, sides)
    backward = primitive("pooling_backward", Algorithm.MAX_POOL, layout(dx), layout(dy), *options)
    backward({Arg.DIFF_SRC: dx, Arg.DIFF_DST: dy, Arg.WORKSPACE: places})
    return dx


def global_pool(x: np.ndarray) -> np.ndarray:
    return x.mean((2, 3), keepdims=True)


def global_pool_gradient(dy: np.ndarray, *, size: Pair) -> np.ndarray:
    dx = new_images((*dy.shape[:2], *size))
    dx[:] = dy / (size[0] * size[1])
    return dx


def _grouped(weight: np.ndarray, groups: int) -> np.ndarray:
    return weight if groups == 1 else weight.reshape(groups, -1, *weight.shape[1:])


def _packed(weight: np.ndarray, reader: onednn.Primitive) -> np.ndarray:
    packed = new_array([reader.floats(Arg.WEIGHTS)])
    primitive("reorder", layout(weight), Chosen(reader, Arg.WEIGHTS))({Arg.SRC: weight, Arg.DST: packed})
    return packed


def _conv_forward(x: np.ndarray, weight: np.ndarray, y: np.ndarray, window: Window) -> onednn.Primitive:
    layouts = layout(x), Layout(weight.shape), None, layout(y)
    return primitive("convolution_forward", onednn.TRAINING, Algorithm.DIRECT_CONVOLUTION, *layouts, *window)


def _norm_forward(x: np.ndarray, epsilon: float, fixed: bool) -> onednn.Primitive:
    flags = _SCALE_AND_SHIFT | fixed * _FIXED_STATISTICS
    return primitive("batch_normalization_forward", onednn.TRAINING, layout(x), layout(x), epsilon, flags)


def _pool_forward(x: np.ndarray, y: np.ndarray, window: Window, sides: Pair) -> onednn.Primitive:
    options = window.strides, sides, *window[1:]
    return primitive("pooling_forward", onednn.TRAINING, Algorithm.MAX_POOL, layout(x), layout(y), *options)
