"""Batch norm and pooling with their gradients, on images that have their channels last."""

from __future__ import annotations

import numpy as np

from pdseg_quant.paddle_api.running import new_array
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.programs.cpu.convolution import Sides, Window
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Arrays, layout, new_images, primitive

_FIXED_STATISTICS, _SCALE_AND_SHIFT = 1, 6


def batch_norm(
    x: np.ndarray, *params: np.ndarray, epsilon: float, momentum: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result, and the mean and variance used. With a momentum, the running ones are moved in place."""
    *running, scale, offset = params
    y, (mean, variance) = new_images(x.shape), (each.copy() for each in running)
    statistics: Arrays = {Arg.MEAN: mean, Arg.VARIANCE: variance, Arg.SCALE: scale, Arg.SHIFT: offset}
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
    given: Arrays = {Arg.SRC: x, Arg.MEAN: mean, Arg.VARIANCE: variance, Arg.SCALE: scale, Arg.DIFF_DST: dy}
    backward({**given, Arg.DIFF_SRC: dx, Arg.DIFF_SCALE: dscale, Arg.DIFF_SHIFT: doffset})
    return dx, dscale, doffset


def max_pool(x: np.ndarray, *, window: Window, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    """The result, and oneDNN's record of where each maximum was."""
    y = new_images((*x.shape[:2], *window.places(x.shape[2:], sides)))
    forward = _pool_forward(x, y, window, sides)
    places = new_array([forward.floats(Arg.WORKSPACE)])
    forward({Arg.SRC: x, Arg.DST: y, Arg.WORKSPACE: places})
    return y, places


def max_pool_gradient(
    places: np.ndarray, dy: np.ndarray, *, window: Window, sides: Sides, size: Sides
) -> np.ndarray:
    dx = new_images((*dy.shape[:2], *size))
    options = window.strides, sides, *window[1:], _pool_forward(dx, dy, window, sides)
    backward = primitive("pooling_backward", Algorithm.MAX_POOL, layout(dx), layout(dy), *options)
    backward({Arg.DIFF_SRC: dx, Arg.DIFF_DST: dy, Arg.WORKSPACE: places})
    return dx


def global_pool(x: np.ndarray) -> np.ndarray:
    return x.mean((2, 3), keepdims=True)


def global_pool_gradient(dy: np.ndarray, *, size: Sides) -> np.ndarray:
    dx = new_images((*dy.shape[:2], *size))
    dx[:] = dy / (size[0] * size[1])
    return dx


def _norm_forward(x: np.ndarray, epsilon: float, fixed: bool) -> onednn.Primitive:
    flags = _SCALE_AND_SHIFT | fixed * _FIXED_STATISTICS
    return primitive("batch_normalization_forward", onednn.TRAINING, layout(x), layout(x), epsilon, flags)


def _pool_forward(x: np.ndarray, y: np.ndarray, window: Window, sides: Sides) -> onednn.Primitive:
    options = window.strides, sides, *window[1:]
    return primitive("pooling_forward", onednn.TRAINING, Algorithm.MAX_POOL, layout(x), layout(y), *options)
